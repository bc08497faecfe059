"""A side as extractors see it: its features, its words, and a mask of the frames that count."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from kwfast.acoustic.units import word_frames
from kwfast.corpus.side import Side
from kwfast.corpus.words import Words
from kwfast.extractors.spoken_words import SpokenWords, words_inside
from kwfast.frontend.features import Analysis, FrontEnd
from kwfast.frontend.fingerprint import within_speech
from kwfast.frontend.frame_hashes import frame_hashes
from kwfast.frontend.normalise import normalise
from kwfast.frontend.quality import words_fit
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.frontend.speech import covered
from kwfast.segmentation.sound_models import Speech
from kwfast.segmentation.turns import Turns

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Utterance:
    """Choosing a talker, cutting a greeting and taking an excerpt are all masks. Damage makes another utterance."""

    side: Side
    id: str  # in its corpus, if any
    source: Analysis | np.ndarray  # of the audio; or the side's own features
    speech: np.ndarray  # (T,) the frames that the VAD found, inside the mask
    words: Words | None  # those that were said, wholly inside the mask
    words_misfit: bool = False  # its word times do not fit its speech, so `words` is None
    mask: np.ndarray | None = None  # (T,) the frames that are kept, pauses included; None for all
    whole: bool = True  # whether the mask is still the side's own choice of segments and talker
    warp: float = 1.0
    audio: tuple[np.ndarray, int] | None = None  # its samples and their rate, where they are at hand
    turns: Turns | None = None  # where the model looks for them
    spoken: SpokenWords | None = None  # all the side's words, also those outside the mask
    context: np.ndarray | None = None  # (T,) the speech that features are normalised over, if more than `speech`
    _results: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def analysis(self) -> Analysis | None:
        return self.source if isinstance(self.source, Analysis) else None

    @property
    def fingerprint(self) -> np.ndarray:
        """A code for each frame, by which speech that another recording shares is found."""
        if isinstance(self.source, Analysis):
            return within_speech(self.source.fingerprint, self.speech)
        return frame_hashes(self.source, self.speech)

    def samples(self) -> tuple[np.ndarray, int]:
        """Its audio and the rate, aligned with its frames and not masked. A damaged copy's is at the model's rate."""
        return self.audio or self.once("samples", self.side.read_audio)

    def frames(self, frontend: FrontEnd) -> np.ndarray:
        """(T, D) features of every frame, normalised over the speech."""
        speech = self.speech if self.context is None else self.context
        if isinstance(self.source, Analysis):
            return self.once((frontend, self.warp), partial(self.source.frames, frontend, speech, self.warp))
        return self.once(frontend.normalise, partial(normalise, self.source, speech, frontend.normalise))

    def for_alignment(self, frontend: FrontEnd) -> Speech:
        if isinstance(self.source, Analysis):
            return Speech(self.source.frames(frontend, self.speech), self.speech)
        unknown = np.zeros(len(self.source), bool)
        return Speech(normalise(self.source, unknown, frontend.normalise), unknown)

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """A result that is computed once for this utterance and its warped copies."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def first_samples(self, seconds: float) -> tuple[np.ndarray, int]:
        """The start of `samples()`, without decoding the rest."""
        if not (self.audio or "samples" in self._results) and seconds < len(self.speech) / FRAME_RATE:
            start = copy(self.side)
            start.end = start.start + seconds + 1 / FRAME_RATE
            samples, rate = start.read_audio()
        else:
            samples, rate = self.samples()
        return samples[: int(seconds * rate)], rate

    def with_words(self, spoken: SpokenWords | None) -> Self:
        if spoken is None:
            return self
        frames, words = len(self.speech), spoken.inside(self.mask)
        if self.analysis is None:  # no VAD can be run on unknown features, so the words mark the speech
            starts, ends = word_frames(words, frames).T if words else np.array([[0], [frames]])
            speech = self.speech & covered(starts, ends, frames)
            return replace(self, speech=speech, words=words, spoken=spoken, _results={})
        given = spoken.timed and words_inside(spoken.timed, self.mask)
        misfit = given is not None and not words_fit(word_frames(given, frames), self.speech)
        return replace(self, words=None if misfit else words, words_misfit=misfit, spoken=spoken)

    def warped(self, warp: float) -> Self:
        """The same words from a shorter or longer vocal tract (VTLP): a made-up speaker for the background."""
        return replace(self, warp=warp)

    def masked(self, mask: np.ndarray) -> Self:
        """Only the speech, and the whole words, inside a mask of frames."""
        words = None if self.words is None else words_inside(self.words, mask)
        mask = mask if self.mask is None else mask & self.mask
        audio = self.audio or self._results.get("samples")
        return replace(self, speech=self.speech & mask, words=words, mask=mask, whole=False, audio=audio, _results={})

    def part(self, mask: np.ndarray) -> Self:
        """As `masked`, but its features stay as they are, so the statistics of parts add up to those of the whole."""
        return replace(self.masked(mask), context=self.speech)

    def excerpt(self, seconds: float) -> Self:
        """So many seconds of speech, from the end, because a call starts with greetings."""
        return self.masked(np.cumsum(self.speech[::-1])[::-1] <= seconds * FRAME_RATE)
