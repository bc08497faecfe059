"""From a side to a recording: its frames, its speech and its words, ready to be measured."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from kwfast.acoustic.units import word_frames
from kwfast.corpus.side import Side
from kwfast.corpus.words import Words
from kwfast.errors import InputError
from kwfast.frontend.features import Analysis, FrontEnd, analyse, span_mask
from kwfast.frontend.fingerprint import FingerprintIndex
from kwfast.frontend.frame_hashes import FrameIndex, frame_hashes
from kwfast.frontend.normalise import normalise
from kwfast.frontend.profile import channel_profile
from kwfast.frontend.quality import words_fit
from kwfast.frontend.spectrum import FRAME_RATE, WINDOW, resample
from kwfast.frontend.speech import covered
from kwfast.store.cache import Cache
from kwfast.store.records import identity

Index = FingerprintIndex | FrameIndex
Note = TypeVar("Note")


@dataclass(frozen=True, eq=False)
class Recording:
    """A side as it is scored. Only the frames in `speech`, and the words in `words`, count."""

    side: Side
    id: str
    source: Analysis | np.ndarray  # of the audio; or the side's own features
    speech: np.ndarray
    find_words: Callable[[], tuple[Words | None, bool]]  # called only if needed: a fingerprint takes no words
    warp: float = 1.0
    whole: bool = True
    notes: dict[Any, Any] = field(default_factory=dict)  # work that its warped copies can reuse

    @property
    def words(self) -> Words | None:
        return self._noted("words", self.find_words)[0]

    @property
    def words_refused(self) -> bool:
        """Whether it has word times that do not fit its speech."""
        return self._noted("words", self.find_words)[1]

    @property
    def fingerprint(self) -> np.ndarray:
        return self.source.fingerprint if isinstance(self.source, Analysis) else frame_hashes(self.source, self.speech)

    @property
    def profile(self) -> dict[str, np.ndarray]:
        return (
            self._noted("profile", partial(channel_profile, self.source, self.speech))
            if isinstance(self.source, Analysis)
            else {}
        )

    def frames(self, frontend: FrontEnd) -> np.ndarray:
        if isinstance(self.source, Analysis):
            return self._noted((frontend, self.warp), partial(self.source.frames, frontend, self.speech, self.warp))
        return self._noted(frontend.normalise, partial(normalise, self.source, self.speech, frontend.normalise))

    def _noted(self, key: Hashable, compute: Callable[[], Note]) -> Note:
        if key not in self.notes:
            self.notes[key] = compute()
        return self.notes[key]

    def warped(self, warp: float) -> Self:
        """The same words from a shorter or longer vocal tract: a made-up speaker for the background."""
        return replace(self, warp=warp)

    def keeping(self, frames: np.ndarray) -> Self:
        """Only the speech, and the whole words, inside a mask."""

        def find_words() -> tuple[Words | None, bool]:
            return None if self.words is None else _words_inside(self.words, frames), self.words_refused

        return replace(self, speech=self.speech & frames, find_words=find_words, whole=False, notes={})

    def shortened(self, seconds: float) -> Self:
        """The last so many seconds of speech. Greetings come first."""
        return self.keeping(np.cumsum(self.speech[::-1])[::-1] <= seconds * FRAME_RATE)


@dataclass(frozen=True)
class Listener:
    """How a model takes sides in: as audio at `rate`, or as features of so many `dimensions`."""

    rate: int | None
    dimensions: int | None
    frontends: tuple[FrontEnd, ...]
    pitch: bool

    @property
    def settings(self) -> tuple:
        """All that an analysis depends on."""
        return self.rate, sorted({frontend.spectrum for frontend in self.frontends}), self.pitch

    @property
    def index(self) -> type[Index]:
        """What finds the frames that its recordings' fingerprints share."""
        return FingerprintIndex if self.rate else FrameIndex

    def cache_key(self, side: Side) -> str:
        return identity(side.recording_digest(), side.kept_spans(), self.settings)

    def check(self, side: Side) -> None:
        """Refuse a side that this model cannot take, without decoding it."""
        if not isinstance(side, Side):
            raise InputError(f"expected a kwfast.Side, not {type(side).__name__}")
        if self.rate is None and not side.has_features:
            raise InputError(f"{side.name} has no features, and this model takes features in place of audio")
        if self.rate is not None and not side.has_audio:
            raise InputError(f"{side.name} has no audio; give every side audio, or every side features")
        if self.rate is not None and side.sample_rate() < self.rate:
            raise InputError(
                f"{side.name} is sampled at {side.sample_rate()} Hz, below the model's {self.rate} Hz; "
                "a recipe's `rate` trains a model for less"
            )

    def hear(self, side: Side, id: str = "", cache: Cache | None = None) -> Recording:
        if self.rate is None:
            return self._hear_features(side, id)
        if cache is None:
            analysis = self._analyse(side, self.rate)
        else:
            analysis = cache.kept(self.cache_key(side), Analysis, lambda: self._analyse(side, self.rate or 0))
        return Recording(side, id, analysis, analysis.speech, partial(_fitting_words, side, analysis.speech))

    def _analyse(self, side: Side, rate: int) -> Analysis:
        self.check(side)
        samples = resample(*side.read_audio(), rate)
        return analyse(samples, rate, self.frontends, pitch=self.pitch, kept=side.kept_spans())

    def _hear_features(self, side: Side, id: str) -> Recording:
        self.check(side)
        features = side.read_features()
        frames, dimensions = features.shape
        if dimensions != self.dimensions:
            raise InputError(f"{side.name} has features of {dimensions} dimensions; the model takes {self.dimensions}")
        words, spans = _kept_words(side, frames), side.kept_spans()
        speech = np.ones(frames, bool) if spans is None else span_mask(spans, frames)
        if words is not None:
            starts, ends = word_frames(words, frames).T
            speech &= covered(starts, ends, frames)
        return Recording(side, id, features, speech, lambda: (words, False))


def _fitting_words(side: Side, speech: np.ndarray) -> tuple[Words | None, bool]:
    words = _kept_words(side, len(speech))
    refused = words is not None and not words_fit(word_frames(words, len(speech)), speech)
    return None if refused else words, refused


def _kept_words(side: Side, frames: int) -> Words | None:
    words, spans = side.read_words(frames / FRAME_RATE + WINDOW), side.kept_spans()
    if words is not None and spans is not None:
        words = _words_inside(words, span_mask(spans, frames))
    return words if words is not None and len(words) else None


def _words_inside(words: Words, mask: np.ndarray) -> Words:
    outside_before = np.concatenate([[0], np.cumsum(~mask)])
    starts, ends = word_frames(words, len(mask)).T
    kept = np.flatnonzero(outside_before[ends] == outside_before[starts])
    follows = words.follows[kept] & (np.diff(kept, prepend=-2) == 1)
    return Words(tuple(words.text[i] for i in kept), words.start[kept], words.end[kept], follows, words.skipped)
