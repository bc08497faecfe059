"""From a side to an utterance: feature extraction, voice activity detection, and the word times that fit."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from kwfast.augmentation.channels import Channel
from kwfast.corpus.side import Side
from kwfast.corpus.spans import common_spans
from kwfast.errors import InputError
from kwfast.extractors.spoken_words import SpokenWords
from kwfast.extractors.utterance import Utterance
from kwfast.formats.text import PathLike
from kwfast.formats.transcript import EVERYBODY
from kwfast.frontend.features import Analysis, FrontEnd, analyse, span_mask
from kwfast.frontend.fingerprint import FingerprintIndex
from kwfast.frontend.frame_hashes import FrameIndex
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import FRAME_RATE, WINDOW, resample
from kwfast.segmentation.aligner import Aligner, Alignment
from kwfast.segmentation.segmenter import Segmenter
from kwfast.segmentation.sound_models import Speech
from kwfast.segmentation.turns import MAIN, Turns, silenced_outside, spans_of
from kwfast.store import schema
from kwfast.store.cache import Cache
from kwfast.store.records import identity

SharedAudioIndex = FingerprintIndex | FrameIndex

NO_TALKERS = "this model does not look for talkers; that takes audio, and a recipe with `segment = true`"
NO_ALIGNER = "this model cannot place or check a text; that takes one trained on a corpus with text or word times"

_LEAD = 30  # frames before a copy's speech, from which the VAD learns the noise
_MOST_SPAN = 3  # a copy's length over that of its speech, which bounds its cost


@schema.stored(schema.FRONT_ENDS, eq=False)
class FrontEnds:
    """How a model takes sides in: as audio at `rate`, or as features of so many `dimensions`."""

    rate: int | None
    dimensions: int | None
    views: tuple[FrontEnd, ...]
    pitch: bool
    segmenter: Segmenter | None  # a copy, so that no later release changes a model's scores
    aligner: Aligner | None = None

    @property
    def settings(self) -> tuple:
        """All that an analysis depends on, beside `masking`."""
        return self.rate, sorted({view.spectrum for view in self.views}), self.pitch

    @cached_property
    def masking(self) -> str:
        """Identifies what chooses the frames of a side."""
        return identity(self.segmenter)

    @cached_property
    def wording(self) -> str:
        """Identifies what finds and checks its words."""
        return identity(self.aligner)

    @property
    def index_type(self) -> type[SharedAudioIndex]:
        """What searches the fingerprints of its utterances."""
        return FingerprintIndex if self.rate else FrameIndex

    def with_encoder(self, part: PathLike | None) -> "FrontEnds":
        return replace(self, segmenter=replace(self.segmenter, part=part)) if self.segmenter else self

    def cache_keys(self, side: Side) -> list[str]:
        return [self._analysis_key(side), self._alignment_key(side)]

    def _analysis_key(self, side: Side) -> str:
        return identity(side.recording_digest(), side.kept_spans(), side.talker, self.settings, self.masking)

    def _alignment_key(self, side: Side) -> str:
        return identity(side.digest(), self.settings, self.masking, self.wording)

    def check(self, side: Side) -> None:
        """Refuse a side that this model cannot take, without decoding it."""
        if not isinstance(side, Side):
            raise InputError(f"expected a kwfast.Side, not {type(side).__name__}")
        if self.rate is None and not side.has_features:
            raise InputError(f"{side.name} has no features, and this model takes features in place of audio")
        if self.segmenter is None and side.found_talker is not None:
            raise InputError(f"this model does not look for talkers; choose those of {side.name} by their segments")
        if self.rate is not None and not side.has_audio:
            raise InputError(f"{side.name} has no audio; give every side audio, or every side features")
        if self.rate is not None and side.sample_rate() < self.rate:
            raise InputError(
                f"{side.name} is sampled at {side.sample_rate()} Hz, below the model's {self.rate} Hz; "
                "a recipe's `rate` trains a model for less"
            )

    def utterance(self, side: Side, id: str = "", cache: Cache | None = None) -> Utterance:
        bare = self._wordless(side, id, cache)
        judged = partial(self._judged, bare, cache if self.rate else None)
        return bare.with_words(SpokenWords.of(side, len(bare.speech), self.aligner, judged))

    def aligned(self, side: Side) -> SpokenWords:
        """The words of a side's text, where they were found."""
        if self.aligner is None:
            raise InputError(NO_ALIGNER)
        if not isinstance(side, Side) or not side.has_text:
            raise InputError('aligning takes a side with its text, as in Side("call.wav", text="my voice")')
        whole = copy(side)
        whole.talker = side.talker if side.talker and not side.found_talker else EVERYBODY  # saves looking for them
        return SpokenWords.of_text(side, self.aligner, partial(self._judged, self._wordless(whole, "", None), None))

    def text_llr(self, whole: Utterance) -> float | None:
        """That a side says its text, or else its words."""
        spoken = whole.spoken
        if self.aligner and whole.side.has_text and whole.side.has_words:
            spoken = SpokenWords.of_text(whole.side, self.aligner, partial(self._judged, whole, None))
        return None if spoken is None or np.isnan(spoken.llr) else spoken.llr

    def turns(self, side: Side) -> Turns:
        """Who speaks when, without the features."""
        if self.segmenter is None:
            raise InputError(NO_TALKERS)
        self.check(side)
        return self.segmenter.turns(Signal(*side.read_audio()).at(self.rate or 0), side)

    def of_talker(self, whole: Utterance, talker: int) -> Utterance:
        """The same side with this talker chosen."""
        assert whole.turns is not None
        turns = Turns(whole.turns.labels, talker)
        if talker == (whole.turns.chosen or MAIN):
            return replace(whole, turns=turns)
        return self._within(whole, turns).with_words(whole.spoken)

    def of_everybody(self, whole: Utterance) -> Utterance:
        """The same side with all its talkers as one, as a transcript has them. It may lack its words."""
        if whole.turns is None or whole.turns.count < 2:
            return whole
        return self._within(whole, Turns(np.sign(whole.turns.labels)))

    def each_talker(self, whole: Utterance) -> list[Utterance]:
        """Everybody who could be meant, the main talker first."""
        tries = whole.turns.tries if whole.turns else 1
        return [self.of_talker(whole, number + 1) for number in range(tries)] if tries > 1 else [whole]

    def copies(self, whole: Utterance, wanted: Sequence[tuple[Channel, float]]) -> Iterator[Utterance]:
        """For each channel and duration, an utterance's first so many seconds of speech, through that channel.

        A copy keeps the side's times: what comes before it is silence.
        """
        from kwfast.augmentation.families import damage  # SciPy is slow to import, and `verify` has no use for this

        spoken, rate = np.flatnonzero(whole.speech), self.rate or 0
        first = max(spoken[0] - _LEAD, 0) if len(spoken) else 0
        ends = []
        for _, seconds in wanted:
            frames = round(seconds * FRAME_RATE)
            end = spoken[frames] if frames < len(spoken) else len(whole.speech) + 1
            ends.append(min(end, first + _MOST_SPAN * frames) / FRAME_RATE + WINDOW)
        source, source_rate = whole.first_samples(max(ends))
        for (channel, _), end in zip(wanted, ends, strict=True):
            samples = resample(source[: int(end * source_rate)], source_rate, rate)
            lead = first * rate // FRAME_RATE
            samples = np.pad(damage(samples[lead:], rate, channel.chain, channel.seed), (lead, 0))
            analysis = self._analyse(Signal(samples, rate), whole.side, whole.turns)
            kept = whole.masked(np.arange(len(whole.speech)) < len(analysis.speech))
            mask = np.asarray(kept.mask)[: len(analysis.speech)]
            yield replace(kept, source=analysis, speech=analysis.speech, mask=mask, audio=(samples, rate))

    def _analyse(self, signal: Signal, side: Side, turns: Turns | None) -> Analysis:
        if turns and not turns.mask.all():
            signal.power.cache_clear()  # an hour's takes 190 MB
            signal = silenced_outside(turns.mask, signal)
        analysis = analyse(signal, self.views, pitch=self.pitch, kept=_kept_spans(side, turns))
        return replace(analysis, talkers=turns.labels if turns else None)

    def _wordless(self, side: Side, id: str, cache: Cache | None) -> Utterance:
        if self.rate is None:
            return self._from_features(side, id)
        decoded = []

        def compute() -> Analysis:
            self.check(side)
            decoded.append(side.read_audio())
            signal = Signal(*decoded[0]).at(self.rate or 0)
            return self._analyse(signal, side, self.segmenter.turns(signal, side) if self.segmenter else None)

        analysis = compute() if cache is None else cache.kept(self._analysis_key(side), Analysis, compute)
        turns = None if analysis.talkers is None else Turns.of(analysis.talkers, side)
        mask, audio = _mask(side, turns, len(analysis.speech)), decoded[0] if decoded else None
        return Utterance(side, id, analysis, analysis.speech, None, mask=mask, audio=audio, turns=turns)

    def _within(self, whole: Utterance, turns: Turns) -> Utterance:
        side, audio = whole.side, whole.samples()
        analysis = self._analyse(Signal(*audio).at(self.rate or 0), side, turns)
        mask = _mask(side, turns, len(analysis.speech))
        return Utterance(side, whole.id, analysis, analysis.speech, None, mask=mask, audio=audio, turns=turns)

    def _from_features(self, side: Side, id: str) -> Utterance:
        self.check(side)
        features = side.read_features()
        frames, dimensions = features.shape
        if dimensions != self.dimensions:
            raise InputError(f"{side.name} has features of {dimensions} dimensions; the model takes {self.dimensions}")
        mask = _mask(side, None, frames)
        return Utterance(side, id, features, np.ones(frames, bool) if mask is None else mask, None, mask=mask)

    def _judged(self, bare: Utterance, cache: Cache | None, judge: Callable[[Speech], Alignment]) -> Alignment:
        def compute() -> Alignment:
            assert self.aligner is not None
            return judge(self.of_everybody(bare).for_alignment(self.aligner.frontend))

        return compute() if cache is None else cache.kept(self._alignment_key(bare.side), Alignment, compute)


def _kept_spans(side: Side, turns: Turns | None) -> np.ndarray | None:
    spans = side.kept_spans()
    if turns is None or turns.mask.all():
        return spans
    return common_spans([spans_of(turns.mask), *([] if spans is None else [spans])], np.empty((0, 2)))


def _mask(side: Side, turns: Turns | None, frames: int) -> np.ndarray | None:
    """Of the side's segments and talker."""
    return None if (spans := _kept_spans(side, turns)) is None else span_mask(spans, frames)
