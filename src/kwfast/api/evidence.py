"""Where in the test recording an llr comes from: along time, by word and by sound."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kwfast.acoustic.units import word_frames
from kwfast.extractors.statistics import word_marks
from kwfast.extractors.utterance import Utterance
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.frontend.speech import moving_average, runs
from kwfast.segmentation.aligner import Aligner

OUTSIDE_WORDS, UNSHARED = "frames outside words", "systems that have no share for each frame"

_STRETCH = 50  # frames
_NORMAL_95 = 1.96


class WordShare(NamedTuple):
    """A word's part of the llr: positive speaks for the same speaker. Times are seconds into the recording."""

    word: str  # "" for a stretch of speech whose words are unknown
    start: float
    end: float
    share: float


class Stretch(NamedTuple):
    """The part of the llr of up to half a second of speech."""

    start: float
    end: float
    share: float


class Total(NamedTuple):
    """The part of the llr of every token of one word or sound."""

    name: str
    tokens: int
    seconds: float
    share: float
    margin: float  # on either side, for 95%; it follows from how much all the recording's tokens differ


@dataclass(frozen=True)
class Evidence:
    llr: float
    shares: np.ndarray  # (T,) as from `frame_shares`
    utterance: Utterance
    enrolled_words: np.ndarray  # as from `word_marks`
    aligner: Aligner | None
    smoothing: int  # frames

    @cached_property
    def _smoothed(self) -> np.ndarray:
        used, smoothed = ~np.isnan(self.shares), np.zeros(len(self.shares))
        smoothed[used] = moving_average(moving_average(self.shares[used], self.smoothing), self.smoothing)
        return smoothed

    def timeline(self) -> list[Stretch]:
        spans = [
            (first, min(first + _STRETCH, end))
            for start, end in zip(*runs(~np.isnan(self.shares)), strict=True)
            for first in range(start, end, _STRETCH)
        ]
        frames = np.array(spans, np.int64).reshape(-1, 2)
        return list(map(Stretch, *self._times(frames / FRAME_RATE), _sums(self._smoothed, frames).tolist()))

    def words(self) -> list[WordShare]:
        if (words := self.utterance.words) is None:
            return [WordShare("", *stretch) for stretch in self.timeline()]
        shares = _sums(self._smoothed, word_frames(words, len(self.shares))).tolist()
        return list(map(WordShare, words.text, *self._times(np.stack([words.start, words.end], axis=1)), shares))

    def remainder(self) -> dict[str, float]:
        rest = self.llr - sum(word.share for word in self.words())
        return {UNSHARED if np.isnan(self.shares).all() else OUTSIDE_WORDS: rest}

    def shared_words(self) -> list[str]:
        said = sorted(set(self.utterance.words.text)) if self.utterance.words else []
        return [word for word, held in zip(said, np.isin(word_marks(said), self.enrolled_words), strict=True) if held]

    def word_totals(self) -> list[Total]:
        words = self.utterance.words
        return _totals(self.shares, words.text, word_frames(words, len(self.shares))) if words else []

    def sound_totals(self) -> list[Total]:
        if self.aligner is None or not (words := self.utterance.words):
            return []
        speech, spans = self.utterance.for_alignment(self.aligner.frontend), word_frames(words, len(self.shares))
        return _totals(self.shares, *self.aligner.sounds.sounds(speech, words.text, spans))

    def _times(self, seconds: np.ndarray) -> list[list[float]]:
        return (seconds + self.utterance.side.start).round(6).T.tolist()


def _sums(values: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Over each of (n, 2) spans of frames. A frame in several belongs to the last."""
    owners = np.full(len(values), len(spans))
    for number, (start, end) in enumerate(spans.tolist()):
        owners[start:end] = number
    return np.bincount(owners, values, len(spans) + 1)[:-1]


def _totals(shares: np.ndarray, names: Sequence[str], spans: np.ndarray) -> list[Total]:
    """In alphabetical order, for each name that has several tokens with a share."""
    sums, frames = _sums(np.nan_to_num(shares), spans), _sums(~np.isnan(shares), spans)
    if (kept := np.flatnonzero(frames)).size < 2:
        return []
    sums, frames, (distinct, owners) = sums[kept], frames[kept], np.unique(np.array(names)[kept], return_inverse=True)
    variance = np.sum((sums - frames * sums.sum() / frames.sum()) ** 2) / frames.sum()  # that each frame adds
    counts, lengths, totals = (np.bincount(owners, each) for each in (None, frames, sums))
    margins = _NORMAL_95 * np.sqrt(variance * lengths)
    columns = distinct, counts, lengths / FRAME_RATE, totals, margins
    return [total for total in map(Total, *(column.tolist() for column in columns)) if total.tokens > 1]
