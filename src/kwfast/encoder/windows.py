"""Cuts the chosen frames of a recording into windows of one length, and computes each window's features."""

import math

import numpy as np

from kwfast.encoder.metadata import FILTERS, Metadata
from kwfast.frontend.fbank import log_fbank
from kwfast.frontend.spectrum import FRAME_RATE, resample

# Frames. The mean embedding of such windows is as accurate as one of the whole recording, and needs bounded memory.
WINDOW_FRAMES = 400
FEWEST_FRAMES = 200  # CAM++ pools its context over so many, and some exports of it cannot take fewer

_LEVEL = 0.01  # RMS, of full scale. The filterbank's floor is fixed, so at another gain a voice would move
_STEPS = 32768  # of 16-bit audio
_WIDEST_EDGE = 25  # frames of a pause that may be encoded with the speech beside it
_MARGIN = 5  # frames resampled on each side of a stretch: they hold its last frame's end, and the filter's ringing
_LONGEST_GAP = 50  # frames; resampling across a shorter gap costs less than starting again


def speech_and_edges(speech: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """A mask of the speech, and of as many `allowed` frames next to it as fit in the same number of windows.

    Leaving out the pauses saves a fifth of the work. But voice activity detection also misses weak sounds at the edges
    of words, which a short utterance cannot spare.
    """
    chosen = speech.copy() if allowed is None else speech & allowed
    room = -np.count_nonzero(chosen) % WINDOW_FRAMES
    for _ in range(_WIDEST_EDGE):
        near = np.concatenate([[False], chosen, [False]])
        edges = (near[:-2] | near[2:]) & ~chosen
        added = np.flatnonzero(edges if allowed is None else edges & allowed)[:room]
        chosen[added] = True
        room -= len(added)
    return chosen


def cut_windows(frames: np.ndarray, length: int = WINDOW_FRAMES, step: int | None = None) -> list[np.ndarray]:
    """The fewest windows that hold all these frame numbers, evenly spread and at most a `step` apart.

    Too few frames for one are repeated.
    """
    if len(frames) <= length:
        return [np.resize(frames, length)] if len(frames) else []
    count = 1 + math.ceil((len(frames) - length) / (step or length))
    firsts = np.linspace(0, len(frames) - length, count).round().astype(np.intp)
    return [frames[first : first + length] for first in firsts]


def window_features(samples: np.ndarray, rate: int, window: np.ndarray, metadata: Metadata) -> np.ndarray:
    """(frames, filters) log energies less their mean, for the frame numbers in `window`."""
    frames, order = np.unique(window, return_inverse=True)
    hop = metadata.rate // FRAME_RATE
    stretches = np.split(frames, np.flatnonzero(np.diff(frames) > _LONGEST_GAP) + 1)
    pieces = [_resampled(samples, rate, stretch, metadata.rate) for stretch in stretches]
    audio, chosen = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    level = audio.reshape(-1, hop)[chosen].std(dtype=np.float64) or 1.0
    # Rounding to 16 bits fills the empty band of upsampled audio with faint noise, as in the encoder's training data.
    audio = np.rint(audio * (_LEVEL * _STEPS / level)) * (metadata.full_scale / _STEPS)
    whole_frames = chosen[:-2]  # a frame is 2.5 hops long
    features = log_fbank(audio, metadata.rate, filters=FILTERS, window=metadata.window, mask=whole_frames)[order]
    return features - features.mean(axis=0)


def _resampled(samples: np.ndarray, rate: int, frames: np.ndarray, to: int) -> tuple[np.ndarray, np.ndarray]:
    """The audio around these frames, a whole number of hops long, and which of its hops start one of them."""
    first, end = max(int(frames[0]) - _MARGIN, 0), int(frames[-1]) + 1 + _MARGIN
    found = resample(samples[first * rate // FRAME_RATE : end * rate // FRAME_RATE], rate, to)
    audio = np.zeros((end - first) * to // FRAME_RATE, np.float32)
    audio[: len(found)] = found[: len(audio)]
    chosen = np.zeros(end - first, bool)
    chosen[frames - first] = True
    return audio, chosen
