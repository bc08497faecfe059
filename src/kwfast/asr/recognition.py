"""Passing recordings of any length through a speech recogniser that takes 30 s at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from kwfast.frontend.spectrum import FRAME_RATE, power_spectrum, resample
from kwfast.frontend.speech import covered, detect_speech, moving_average, runs

RATE = 16_000
Word = tuple[str, float, float]  # its text, start and end in seconds
# From pieces of audio at RATE, each of 30 s at most, to the words of each, or None where it got stuck.
Recogniser = Callable[[Sequence[np.ndarray]], Sequence[list[Word] | None]]

_HOP = RATE // FRAME_RATE
_LONGEST_PIECE, _SHORTEST_RETRY = 30 * FRAME_RATE, 4 * FRAME_RATE
_MARGIN = 25  # frames of each pause that are kept on either side of speech
_DETECTION_FRAMES = 600 * FRAME_RATE  # at a time, so that the spectra of a long recording are never all in memory


@dataclass
class _Recording:
    """A side on its way through the recogniser. A piece of it is an array of frame numbers."""

    name: str
    frames: np.ndarray  # (T, _HOP) samples
    speech: np.ndarray  # (T,)
    words: list[Word] = field(default_factory=list)
    waiting: int = 0  # pieces

    def pieces(self) -> Iterator[np.ndarray]:
        """The speech without its long pauses, in which recognisers waste time and invent words."""
        starts, ends = runs(self.speech)
        rest = np.flatnonzero(covered(starts - _MARGIN, ends + _MARGIN, len(self.speech)))
        while len(rest) > _LONGEST_PIECE:
            # Cut as late as a pause allows, yet leave the last piece enough to make sense of.
            cut = self.quietest(rest, _LONGEST_PIECE * 3 // 4, min(_LONGEST_PIECE, len(rest) - _SHORTEST_RETRY))
            yield rest[:cut]
            rest = rest[cut:]
        if len(rest):
            yield rest

    def quietest(self, piece: np.ndarray, first: int, end: int) -> int:
        """The best place to cut a piece, between two places in it."""
        energy = np.square(self.frames[piece[first:end]]).sum(axis=1)
        return first + int(moving_average(energy, _MARGIN).argmin())

    def add(self, piece: np.ndarray, words: list[Word]) -> None:
        """Keep the longest stretch of speech in each word: recognisers let a word run on through a pause."""
        for text, start, end in words:
            frames = piece[max(0, round(start * FRAME_RATE)) : round(end * FRAME_RATE)]
            frames = frames[self.speech[frames]]
            if len(frames):
                stretch = max(np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1), key=len)
                self.words.append((text, int(stretch[0]) / FRAME_RATE, int(stretch[-1] + 1) / FRAME_RATE))


def _recording(name: str, samples: np.ndarray, rate: int) -> _Recording:
    samples = resample(samples, rate, RATE)
    frames = samples[: len(samples) // _HOP * _HOP].reshape(-1, _HOP)
    blocks = np.array_split(frames, 1 + len(frames) // _DETECTION_FRAMES)
    spectra = (power_spectrum(np.pad(block.ravel(), _HOP, "reflect"), RATE) for block in blocks if len(block))
    return _Recording(name, frames, np.concatenate([np.zeros(0, bool), *map(detect_speech, spectra)]))


def recognise(
    audio: Iterable[tuple[str, np.ndarray, int]], recogniser: Recogniser, *, batch: int = 8
) -> Iterator[tuple[str, list[Word]]]:
    """The words of each (name, mono samples, rate), as soon as it is finished. Recordings share batches."""
    queue: deque[tuple[_Recording, np.ndarray]] = deque()

    def enqueue(recording: _Recording, pieces: list[np.ndarray]) -> None:
        queue.extend((recording, piece) for piece in pieces)
        recording.waiting += len(pieces)

    def next_batch() -> Iterator[tuple[str, list[Word]]]:
        taken = [queue.popleft() for _ in range(min(batch, len(queue)))]
        heard = recogniser([recording.frames[piece].ravel() for recording, piece in taken])
        for (recording, piece), words in zip(taken, heard, strict=True):
            if words is not None:
                recording.add(piece, words)
            elif len(piece) >= _SHORTEST_RETRY:
                enqueue(recording, np.split(piece, [recording.quietest(piece, len(piece) // 3, len(piece) * 2 // 3)]))
            recording.waiting -= 1
            if not recording.waiting:
                yield recording.name, sorted(recording.words, key=lambda word: word[1])

    for name, samples, rate in audio:
        recording = _recording(name, samples, rate)
        enqueue(recording, list(recording.pieces()))
        if not recording.waiting:
            yield name, []
        while len(queue) >= batch:
            yield from next_batch()
    while queue:
        yield from next_batch()
