"""One speaker's part in one recording."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kwfast.corpus.digests import content_digest, joint_digest
from kwfast.corpus.information import check_not_misspelt, normalise_information
from kwfast.corpus.side_audio import SideAudio, check_rate_is_named, held_audio
from kwfast.corpus.spans import checked_spans, common_spans, covers, turns
from kwfast.corpus.words import Words, select_words, talkers_words
from kwfast.errors import InputError
from kwfast.formats.audio import channel_index, excerpt
from kwfast.formats.features import FRAME_RATE, finite_features, open_features
from kwfast.formats.rttm import read_rttm
from kwfast.formats.slf import Lattice, read_slf
from kwfast.formats.text import PathLike
from kwfast.formats.transcript import Transcript, Transcripts
from kwfast.formats.word_times import read_word_times

INPUTS = ("audio", "features", "words", "lattice")
EVERYBODY = "all"  # as a talker: all speech is one person's
ARGUMENTS = (*INPUTS, "rate", "channel", "segments", "talker", "start", "end")


class Side:
    """A recording, or one channel or excerpt of it, with its word times. Nothing is read until it is needed.

    Parameters
    ----------
    audio : a path, an open file, a file's bytes, or an array of (samples,), (1, samples) or (samples, channels) with
        its `rate`.
    channel : A or B, or a number from 1. A recording whose channels differ needs it.
    words : a CTM, TextGrid, Whisper JSON or MLF file, or a list of `(word, start, end)`.
    segments : the `(start, end)` stretches to keep, or an RTTM file with the `talker`'s turns.
    features : an HTK or .npy file, or a (frames, dimensions) array, at 100 frames a second.
    lattice : an HTK SLF phone lattice of this side alone.
    talker : a name in the RTTM file or in a diarised transcript; otherwise a number from `Model.talkers`, or "all" if
        all speech is one person's.
    start, end : the excerpt to use. These times, and those of words and segments, are seconds into the recording.
    information : `gender`, `channel_type` (tel or mic), `language`, `session` and the like.

    `audio`, `words` and `features` may also be functions without arguments that give one of the above, or
    `(samples, rate)`. If such a function has a `digest` attribute, it is not called just to identify its content.

    >>> side = Side("call.sph", channel="B", words="call.ctm", gender="f")
    """

    def __init__(
        self,
        audio: PathLike | BinaryIO | bytes | np.ndarray | Callable[[], Any] | None = None,
        *,
        rate: int | None = None,
        channel: str | int | None = None,
        words: PathLike | Iterable[tuple[str, float, float]] | Words | Transcript | Callable[[], Any] | None = None,
        segments: Iterable[tuple[float, float]] | PathLike | None = None,
        features: PathLike | np.ndarray | Callable[[], Any] | None = None,
        lattice: PathLike | None = None,
        talker: str | int | None = None,
        start: float | None = None,
        end: float | None = None,
        **information: object,
    ) -> None:
        if audio is None and features is None:
            raise InputError("a side needs audio or features")
        check_rate_is_named(information)
        given = zip(INPUTS, (audio, features, words, lattice), strict=True)
        self._inputs = {kind: _held(kind, value) for kind, value in given if value is not None}
        self.rate = rate
        self.channel = None if channel is None else channel_index(channel)  # from 0
        self.talker = None if talker is None else str(talker)
        if isinstance(segments, str | os.PathLike):
            segments, self.talker = self._turns_in(segments).tolist(), EVERYBODY
        self.segments = None if segments is None else checked_spans(segments)
        self.start, self.end = _checked_excerpt(start, end)
        check_not_misspelt(information, ARGUMENTS)
        self.information: Mapping[str, str] = normalise_information(information)
        if isinstance(self._inputs.get("audio"), np.ndarray):
            self._audio()  # a missing rate or a wrong shape is best refused here
        if self.talker is not None and words is None and not _is_found_talker(self.talker):
            raise InputError(
                f"the talker {self.talker!r} is no number from `kwfast talkers`, and this side has no diarised "
                "transcript or RTTM file to look the name up in"
            )

    def __repr__(self) -> str:
        return f"Side({self.name!r})"

    @property
    def path(self) -> Path | None:
        """The file of the audio, or else of the features."""
        recording = self._inputs.get("audio", self._inputs.get("features"))
        return recording if isinstance(recording, Path) else None

    @property
    def lattice_path(self) -> Path | None:
        return self._inputs.get("lattice")

    @property
    def name(self) -> str:
        channel = "" if self.channel is None else f" (channel {self.channel + 1})"
        return f"{self.path or ('the given audio' if self.has_audio else 'the given features')}{channel}"

    @property
    def has_audio(self) -> bool:
        return "audio" in self._inputs

    @property
    def has_features(self) -> bool:
        return "features" in self._inputs

    @property
    def has_words(self) -> bool:
        return "words" in self._inputs

    @property
    def has_lattice(self) -> bool:
        return "lattice" in self._inputs

    @property
    def is_lazy(self) -> bool:
        """Whether any input comes from a function."""
        return any(map(callable, self._inputs.values()))

    @property
    def found_talker(self) -> int | None:
        """The number of the chosen talker, if it is one that kwfast is to find."""
        return int(self.talker) if self.talker and self.talker.isdecimal() and self._talkers_words() is None else None

    def sample_rate(self) -> int:
        """The rate at which the audio was saved."""
        return int(self.rate) if self.rate and callable(self._inputs.get("audio")) else self._audio().sample_rate()

    def duration(self) -> float:
        """The side's seconds, from headers where they tell. Raises if the recording lacks the channel or the excerpt."""
        if not self.has_audio:
            return len(self.open_features()) / FRAME_RATE
        return self._audio().duration(self.channel, self.start, self.end)

    def read_audio(self) -> tuple[np.ndarray, int]:
        """Mono float32 samples, and their rate."""
        return self._audio().read(self.channel, self.start, self.end)

    def open_features(self) -> np.ndarray:
        """The side's frames, with their shape checked but not their values."""
        source = self._input("features")
        frames = open_features(source)
        name = source if isinstance(source, Path) else self.name
        return frames[slice(*excerpt(len(frames), FRAME_RATE, self.start, self.end, name))]

    def read_features(self) -> np.ndarray:
        """Finite float32 features, of shape (frames, dimensions)."""
        return finite_features(self.open_features(), self.name)

    def read_lattice(self) -> Lattice | None:
        return read_slf(self._input("lattice")) if self.has_lattice else None

    def read_words(self, duration: float) -> Words | None:
        """The words of a side of `duration` seconds. A slight overrun is clipped, and a real one is an error."""
        if (transcript := self.transcript()) is None:
            return None
        duration = min(duration, (self.end or math.inf) - self.start)
        shift = self.start if transcript.from_side_start else 0.0
        own = self._talkers_words()
        wanted = np.ones(len(transcript.text), bool) if own is None else own
        if self.segments is not None:
            wanted = wanted & covers(self.segments, transcript.start / 2 + transcript.end / 2 + shift)
        is_excerpt = self.end is not None and not transcript.from_side_start
        offset = self.start - shift
        return select_words(transcript, wanted, duration, offset=offset, excerpt=is_excerpt, name=self.name)

    def kept_spans(self) -> np.ndarray | None:
        """The (n, 2) seconds from the side's start that are in `segments` and the talker's alone; None for all."""
        within, others = [] if self.segments is None else [self.segments], np.empty((0, 2))
        if (words := self._talkers_words()) is not None and (transcript := self.transcript()) is not None:
            own, others = turns(transcript, words)
            within.append(own)
        if not within:
            return None
        return common_spans([*within, np.array([[self.start, self.end or np.inf]])], others) - self.start

    def transcript(self) -> Transcript | None:
        """The words as written: those of this recording and channel, where their file holds several."""
        if not self.has_words:
            return None
        words = self._input("words")
        found = read_word_times(words) if isinstance(words, Path) else words
        if not isinstance(found, Transcripts):
            return found
        return self._own_in(found, "words") if found.recordings else Transcript.of([], words)

    def _talkers_words(self) -> np.ndarray | None:
        """Which words of a diarised transcript are the chosen talker's."""
        if self.talker in (None, EVERYBODY) or (transcript := self.transcript()) is None:
            return None
        is_found = transcript.talker is None and _is_found_talker(str(self.talker))
        return None if is_found else talkers_words(transcript, str(self.talker))

    def _turns_in(self, rttm: PathLike) -> np.ndarray:
        """Where the talker speaks alone."""
        listed = self._own_in(read_rttm(rttm), "turns")
        if self.talker is None and len(names := sorted(set(np.asarray(listed.talker)))) > 1:
            raise InputError(f"has several talkers; choose one of {', '.join(names)}", rttm)
        own = np.ones(len(listed.text), bool) if self.talker is None else talkers_words(listed, self.talker)
        spans = np.stack([listed.start, listed.end], axis=1)
        if not len(alone := common_spans([spans[own]], spans[~own])):
            raise InputError(f"has no time in which {self.talker or 'its talker'} speaks alone", rttm)
        return alone

    def _own_in(self, found: Transcripts, what: str) -> Transcript:
        names = [self.path.stem, self.path.name] if self.path else []
        if named := [name for name in names if name in found]:
            name = named[0]
        elif len(found.recordings) == 1:
            (name,) = found.recordings
        else:
            raise InputError(f"holds the {what} of several recordings, and none is named as {self.name} is", found.path)
        transcript = found.choose(name, self.channel, lambda: bool(named) and self.has_other_channels())
        if transcript is None:
            raise InputError(f"has no {what} for {self.name}, only for another channel", found.path)
        return transcript

    def has_other_channels(self) -> bool:
        return self._audio().has_several_channels() if self.has_audio else self.channel is not None

    def with_words(self, words: Transcript) -> "Side":
        side = object.__new__(Side)
        vars(side).update(vars(self), _inputs={**self._inputs, "words": words})
        return side

    def recording_digest(self) -> str:
        """Identifies the content of the audio and features, the channel and the excerpt. Nothing is decoded."""
        return joint_digest(self._digest("audio"), self._digest("features"), self.channel or 0, self.start, self.end)

    def digest(self) -> str:
        """Identifies everything that the side's statistics depend on."""
        chosen_by = self.path.name if self.path and isinstance(self._inputs.get("words"), Path) else None
        segments = None if self.segments is None else self.segments.tolist()
        words, lattice = self._digest("words"), self._digest("lattice")
        return joint_digest(self.recording_digest(), words, chosen_by, segments, self.talker, lattice)

    def sha256(self) -> dict[str, str]:
        """The SHA-256 of each input; for a file, that of its bytes."""
        return {kind: content_digest(self._input(kind), "sha256") for kind in self._inputs}

    def source(self) -> dict[str, Any] | None:
        """What `from_source` needs, fit for JSON. None if an input is an array, bytes or a function."""
        source: dict[str, Any] = {}
        for kind, value in self._inputs.items():
            if isinstance(value, Path):
                source[kind] = str(value)
            elif isinstance(value, Transcript) and value.talker is None:
                times = np.stack([value.start, value.end], axis=1) + (self.start if value.from_side_start else 0)
                pairs = np.where(np.isnan(times), np.array(None), times).tolist()
                source[kind] = [[word, *pair] for word, pair in zip(value.text, pairs, strict=True)]
            else:
                return None
        channel = None if self.channel is None else self.channel + 1
        segments = None if self.segments is None else self.segments.tolist()
        options = {
            "channel": channel,
            "segments": segments,
            "talker": self.talker,
            "start": self.start,
            "end": self.end,
        }
        return (
            source | {name: value for name, value in options.items() if value} | {"information": {**self.information}}
        )

    @classmethod
    def from_source(cls, source: Mapping[str, Any]) -> "Side":
        side = cls(**{name: value for name, value in source.items() if name != "information"})
        side.information = normalise_information(source.get("information", {}))
        return side

    def _input(self, kind: str) -> Any:
        if kind not in self._inputs:
            raise InputError(f"has no {kind}", self.name)
        value = self._inputs[kind]
        return _held(kind, value()) if callable(value) else value

    def _audio(self) -> SideAudio:
        return SideAudio(self._input("audio"), self.rate, self.name)

    def _digest(self, kind: str) -> object:
        if kind not in self._inputs:
            return None
        if (stated := getattr(self._inputs[kind], "digest", None)) is not None:
            return str(stated), self.rate
        content = self._input(kind)
        return content_digest(content), self.rate if kind == "audio" and isinstance(content, np.ndarray) else None


def _is_found_talker(talker: str) -> bool:
    return talker == EVERYBODY or (talker.isdecimal() and len(talker) < 4)


def _held(kind: str, value: Any) -> Any:
    """An input in the form in which a side holds it."""
    if isinstance(value, str | os.PathLike):
        return Path(value).absolute()
    if callable(value) or isinstance(value, Transcript):
        return value
    if kind == "words":
        return value.as_transcript() if isinstance(value, Words) else Transcript.of(value)
    if kind == "audio":
        return held_audio(value)
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    if kind == "lattice" or array.dtype.kind not in "fiu":
        raise InputError(f"a side's {kind} cannot be given as {type(value).__name__}")
    return array


def _checked_excerpt(start: Any, end: Any) -> tuple[float, float | None]:
    try:
        first, last = float(start or 0), None if end is None else float(end)
    except (TypeError, ValueError, OverflowError):
        first, last = math.nan, None
    if not 0 <= first < (1e9 if last is None else last) <= 1e9:
        raise InputError(f"an excerpt needs seconds with 0 <= start < end, not {start!r} and {end!r}")
    return first, last
