"""A side's words with their times, whether given or found, and which of them were said."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kwfast.acoustic.units import word_frames
from kwfast.corpus.words import NOT_A_WORD, Words
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.segmentation.aligner import Alignment


@dataclass(frozen=True)
class SpokenWords:
    words: Words
    said: np.ndarray  # (n,) False where the aligner could tell that it was not
    llr: float  # as in `Alignment`
    timed: Words | None = None  # as they were given, if that was with times

    @classmethod
    def checked(cls, timed: Words, frames: int, alignment: Alignment | None) -> Self:
        """Only the words that the aligner moved lose their own times."""
        if alignment is None:
            return cls(timed, np.ones(len(timed), bool), math.nan, timed)
        moved = (alignment.spans != word_frames(timed, frames)).any(axis=1)
        start, end = np.where(moved, alignment.spans.T / FRAME_RATE, [timed.start, timed.end])
        return cls(replace(timed, start=start, end=end), alignment.said, alignment.llr, timed)

    @classmethod
    def found(cls, text: Sequence[str], alignment: Alignment) -> Self:
        start, end = (alignment.spans / FRAME_RATE).T
        words, real = replace(Words.untimed(text), start=start, end=end), np.array(text, object) != NOT_A_WORD
        return cls(_only(words, real), alignment.said[real], alignment.llr)

    @property
    def unsaid_share(self) -> float:
        return np.count_nonzero(~self.said) / max(len(self.said), 1)

    def inside(self, mask: np.ndarray | None) -> Words | None:
        """Those that were said, wholly inside a mask of frames."""
        return words_inside(_only(self.words, self.said), mask) or None


def words_inside(words: Words, mask: np.ndarray | None) -> Words:
    if mask is None:
        return words
    outside_before = np.concatenate([[0], np.cumsum(~mask)])
    starts, ends = word_frames(words, len(mask)).T
    return _only(words, outside_before[ends] == outside_before[starts])


def _only(words: Words, wanted: np.ndarray) -> Words:
    if wanted.all():
        return words
    kept = np.flatnonzero(wanted)
    text, follows = tuple(words.text[i] for i in kept), words.follows[kept] & (np.diff(kept, prepend=-2) == 1)
    return replace(words, text=text, start=words.start[kept], end=words.end[kept], follows=follows)
