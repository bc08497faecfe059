"""How good a recording is, and whether a transcript's times belong to it."""

from dataclasses import dataclass

import numpy as np

from kwfast.errors import InputError
from kwfast.frontend.speech import noise_spectrum


@dataclass(frozen=True)
class Quality:
    """All are 0 for a recording with no speech."""

    snr: float  # dB
    low: float  # Hz: the edges of the band that holds speech
    high: float
    variety: float  # dB: how much the spectrum's shape varies; far lower for noise and far higher for tones


def measure_quality(power: np.ndarray, speech: np.ndarray, rate: int) -> Quality:
    """The quality of the `speech` (T,) in a (T, bins) power spectrum."""
    if not speech.any():
        return Quality(0.0, 0.0, 0.0, 0.0)
    noise = noise_spectrum(power, speech) + 1e-30
    mean = speech.astype(np.float32) @ power / speech.sum()
    held = np.flatnonzero((mean > 2 * noise) & (mean > 1e-3 * mean.max())) * rate / 2 / (len(mean) - 1)
    levels = 10 * np.log10(power[speech][::8, 10:106].reshape(-1, 12, 8).sum(axis=2) + 1e-30)
    variety = (levels - levels.mean(axis=1, keepdims=True)).std(axis=0).mean()
    snr = 10 * np.log10(max(mean.sum() / noise.sum() - 1, 0.1))
    return Quality(float(snr), float(held.min(initial=rate / 2)), float(held.max(initial=0)), float(variety))


def words_fit(words: np.ndarray, speech: np.ndarray) -> bool:
    """False if word times clearly belong to other audio than the `speech` (T,) mask's. In doubt, True.

    `words` is (n, 2): each word's first frame and the frame after its last. A mask would not do, because some
    recognisers stretch words over the pauses; but even then, hardly a word lies wholly in a pause.
    """
    if np.ndim(words) != 2:
        raise InputError("words_fit takes the words' (n, 2) first and end frames, not a mask")
    before = np.concatenate([[0], np.cumsum(speech)])
    starts, ends = np.clip(words, 0, len(speech)).T
    return not len(words) or bool(np.mean(before[ends] == before[starts]) < 0.5)
