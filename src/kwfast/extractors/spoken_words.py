"""A side's words with their times, whether given or found, and which of them were said."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from kwfast.acoustic.units import word_frames
from kwfast.corpus.side import Side
from kwfast.corpus.words import NOT_A_WORD, Words
from kwfast.frontend.spectrum import FRAME_RATE, WINDOW
from kwfast.segmentation.aligner import Aligner, Alignment
from kwfast.segmentation.sound_models import Speech, as_spoken

Judged = Callable[[Callable[[Speech], Alignment]], Alignment]  # applies a judge to the side's speech, or recalls it


@dataclass(frozen=True)
class SpokenWords:
    words: Words
    said: np.ndarray  # (n,) False where the aligner could tell that it was not
    llr: float  # as in `Alignment`
    timed: Words | None = None  # as they were given, if that was with times

    @classmethod
    def of(cls, side: Side, frames: int, aligner: Aligner | None, judged: Judged) -> Self | None:
        """Word times come before plain text. Only the words that the aligner moves lose their own times."""
        if not side.has_words:
            return cls.of_text(side, aligner, judged) if aligner and side.has_text else None
        if not (timed := side.read_words(frames / FRAME_RATE + WINDOW)):
            return None
        if aligner is None or not aligner.checks_times:
            return cls(timed, np.ones(len(timed), bool), math.nan, timed)
        alignment = judged(partial(aligner.check, text=timed.text, spans=(spans := word_frames(timed, frames))))
        moved = (alignment.spans != spans).any(axis=1)
        start, end = np.where(moved, alignment.spans.T / FRAME_RATE, [timed.start, timed.end])
        return cls(replace(timed, start=start, end=end), alignment.said, alignment.llr, timed)

    @classmethod
    def of_text(cls, side: Side, aligner: Aligner, judged: Judged) -> Self:
        text = [part for word in side.read_text() for part in as_spoken(word, aligner.sounds.inventory.lexicon)]
        alignment, real = judged(partial(aligner.align, text=text)), np.array(text, object) != NOT_A_WORD
        start, end = (alignment.spans / FRAME_RATE).T
        return cls(_only(replace(Words.untimed(text), start=start, end=end), real), alignment.said[real], alignment.llr)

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
