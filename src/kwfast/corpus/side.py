"""One speaker's part in one recording."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kwfast.corpus.digests import content_digest, joint_digest
from kwfast.corpus.information import check_not_misspelt, normalise_information
from kwfast.corpus.side_audio import SideAudio, check_rate_is_named, held_audio
from kwfast.corpus.side_words import SideWords, is_found_talker
from kwfast.corpus.spans import checked_spans, common_spans, covers, turns
from kwfast.corpus.words import Words, select_words, split_text
from kwfast.errors import InputError
from kwfast.formats.audio import OVERRUN_SECONDS, channel_index, excerpt
from kwfast.formats.features import FRAME_RATE, finite_features, open_features
from kwfast.formats.plain_text import MAX_TEXT_BYTES, Cue, names_text_file, read_cues
from kwfast.formats.slf import Lattice, read_slf
from kwfast.formats.text import PathLike, plain_name, plain_suffix
from kwfast.formats.transcript import EVERYBODY, Transcript
from kwfast.formats.word_times import holds_words

INPUTS = ("audio", "features", "words", "lattice", "text")
ARGUMENTS = (*INPUTS, "rate", "channel", "segments", "talker", "start", "end")
_LONG_WORD = 2.0  # seconds


class Side:
    """A recording, or one channel or excerpt of it, with its words. Nothing is read until it is needed.

    `audio`, `words` and `features` may also be functions without arguments that give such a value, or `(samples,
    rate)`. If the function has a `digest` attribute, it is not called just to identify its content.

    Parameters
    ----------
    audio : path, open file, bytes or array
        An array is (samples,), (1, samples) or (samples, channels).
    rate : int
        An array's sample rate.
    channel : "A", "B" or int
        Numbers start at 1. A recording whose channels differ needs it.
    words : path or list
        A CTM, TextGrid, MLF or RTTM file, a recogniser's JSON, or a list of `(word, start, end)`.
    text : str or path
        What is said, without times: a string, or a .txt, .lab, .srt or .vtt file.
    segments : list or path
        The `(start, end)` stretches to keep, or an RTTM file with the `talker`'s turns.
    features : path or array
        An HTK or .npy file, or (frames, dimensions), at 100 frames a second.
    lattice : path
        An HTK SLF phone lattice of this side alone.
    talker : str or int
        A name in the RTTM file or in a diarised transcript; otherwise a number from `Model.talkers`, or "all" if all
        speech is one person's.
    start, end : float
        The excerpt to use. These times, and those of words and segments, are seconds into the recording.
    **information
        `gender`, `channel_type` (tel or mic), `language`, `session` and the like.

    Examples
    --------
    >>> side = Side("call.sph", channel="B", words="call.ctm", gender="f")
    """

    def __init__(
        self,
        audio: PathLike | BinaryIO | bytes | np.ndarray | Callable[[], Any] | None = None,
        *,
        rate: int | None = None,
        channel: str | int | None = None,
        words: PathLike | Iterable[tuple[str, float, float]] | Words | Transcript | Callable[[], Any] | None = None,
        text: PathLike | Sequence[str] | None = None,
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
        given = zip(INPUTS, (audio, features, words, lattice, text or None), strict=True)
        self._inputs = {kind: _held(kind, value) for kind, value in given if value is not None}
        self.rate = rate
        self.channel = None if channel is None else channel_index(channel)  # from 0
        self.talker = None if talker is None else plain_name(str(talker))
        self.segments = None if segments is None else self._spans(segments)
        if isinstance(words, str | os.PathLike) and plain_suffix(words) == ".rttm" and not holds_words(words):
            within = [self._spans(self._inputs.pop("words")), *([] if self.segments is None else [self.segments])]
            self.segments = checked_spans(common_spans(within, np.empty((0, 2))))
        self.start, self.end = _checked_excerpt(start, end)
        check_not_misspelt(information, ARGUMENTS)
        self.information: Mapping[str, str] = normalise_information(information)
        if isinstance(self._inputs.get("audio"), np.ndarray):
            self._audio()  # a missing rate or a wrong shape is best refused here
        self._check_talker()

    def __repr__(self) -> str:
        return f"Side({self.name!r})"

    @property
    def path(self) -> Path | None:
        """The file of the audio, or else of the features."""
        recording = self._inputs.get("audio", self._inputs.get("features"))
        return recording if isinstance(recording, Path) else None

    @property
    def lattice_path(self) -> Path | None:
        """The file of the phone lattice, if there is one."""
        return self._inputs.get("lattice")

    @property
    def name(self) -> str:
        """What messages call the side."""
        channel = "" if self.channel is None else f" (channel {self.channel + 1})"
        return f"{self.path or ('the given audio' if self.has_audio else 'the given features')}{channel}"

    @property
    def has_audio(self) -> bool:
        """Whether `audio` was given."""
        return "audio" in self._inputs

    @property
    def has_features(self) -> bool:
        """Whether `features` were given."""
        return "features" in self._inputs

    @property
    def has_words(self) -> bool:
        """Whether timed `words` were given."""
        return "words" in self._inputs

    @property
    def has_text(self) -> bool:
        """Whether plain `text` was given."""
        return "text" in self._inputs

    @property
    def has_transcript(self) -> bool:
        """Whether either `words` or `text` was given."""
        return self.has_words or self.has_text

    @property
    def has_lattice(self) -> bool:
        """Whether a `lattice` was given."""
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
        """The side's seconds, from headers if they tell. Raises if the recording lacks the channel or the excerpt."""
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
        """The phone lattice, if there is one."""
        return read_slf(self._input("lattice")) if self.has_lattice else None

    def read_words(self, duration: float) -> Words | None:
        """Read the timed words. A slight overrun is clipped, and an impossible word is skipped.

        Parameters
        ----------
        duration : float
            The side's seconds.

        Returns
        -------
        Words or None
            With times from the side's start. None if it has no `words`.
        """
        if (transcript := self.transcript()) is None:
            return None
        duration = min(duration, (self.end or math.inf) - self.start)
        shift = self.start if transcript.from_side_start else 0.0
        own = self._choice().of_talker(transcript)
        if self.talker == EVERYBODY:
            transcript = replace(transcript, talker=None)
        wanted = np.ones(len(transcript.text), bool) if own is None else own
        if self.segments is not None:
            wanted = wanted & covers(self.segments, transcript.start / 2 + transcript.end / 2 + shift)
        is_excerpt = self.end is not None and not transcript.from_side_start
        offset = self.start - shift
        return select_words(transcript, wanted, duration, offset=offset, excerpt=is_excerpt, name=self.name)

    def read_text(self) -> list[str]:
        """The normalised words of its `text`; of subtitles, those of the cues inside its excerpt and its segments."""
        text = self._inputs.get("text", "")
        cues = read_cues(text) if isinstance(text, Path) else [Cue(text)]
        if cues[0].middle is not None:
            middles = np.array([cue.middle for cue in cues])
            inside = (middles >= self.start) & (middles < (self.end or math.inf))
            cues = list(compress(cues, inside if self.segments is None else inside & covers(self.segments, middles)))
        return split_text("\n".join(cue.text for cue in cues))

    def kept_spans(self) -> np.ndarray | None:
        """The (n, 2) seconds from the side's start that are in `segments` and the talker's alone; None for all."""
        within, others = [] if self.segments is None else [self.segments], np.empty((0, 2))
        if (words := self._talkers_words()) is not None and (transcript := self.transcript()) is not None:
            shift = self.start if transcript.from_side_start else 0.0
            # Only a long word with an impossible end would cost any turns, so the audio is seldom opened here.
            is_doubtful = self.end is None and (transcript.end - transcript.start > _LONG_WORD).any()
            last = self.start - shift + self.duration() + OVERRUN_SECONDS if is_doubtful else math.inf
            own, others = (spans + shift for spans in turns(transcript, words, last))
            within.append(own)
        if not within:
            return None
        return common_spans([*within, np.array([[self.start, self.end or np.inf]])], others) - self.start

    def transcript(self) -> Transcript | None:
        """The words as written: those of this recording and channel, where their file holds several."""
        self._check_talker()
        return self._choice().transcript(self._input("words")) if self.has_words else None

    def _choice(self) -> SideWords:
        return SideWords(self.path, self.name, self.channel, self.talker, self.has_other_channels)

    def _talkers_words(self) -> np.ndarray | None:
        transcript = None if self.talker in (None, EVERYBODY) else self.transcript()
        return None if transcript is None else self._choice().of_talker(transcript)

    def _check_talker(self) -> None:
        if self.talker is not None and not self.has_words and not is_found_talker(self.talker):
            raise InputError(
                f"the talker {self.talker!r} is no number from `kwfast talkers`, and this side has no diarised "
                "transcript or RTTM file to look the name up in"
            )

    def _spans(self, segments: Iterable[tuple[float, float]] | PathLike) -> np.ndarray:
        """Once the talker's turns are taken from an RTTM file, all that is left is one person's."""
        if isinstance(segments, str | os.PathLike):
            segments, self.talker = self._choice().turns_in(segments).tolist(), EVERYBODY
        return checked_spans(segments)

    def has_other_channels(self) -> bool:
        """Whether the recording holds more than this channel."""
        return self._audio().has_several_channels() if self.has_audio else self.channel is not None

    def with_words(self, words: Transcript) -> "Side":
        """Give the side a transcript.

        Parameters
        ----------
        words : Transcript
            It replaces any other.

        Returns
        -------
        Side
            A copy.
        """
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
        text = [self._digest("text")] if self.has_text else []  # lists hold the digests of sides that have none
        return joint_digest(self.recording_digest(), words, chosen_by, segments, self.talker, lattice, *text)

    def sha256(self) -> dict[str, str]:
        """The SHA-256 of each input; for a file, that of its bytes."""
        return {kind: content_digest(self._input(kind), "sha256") for kind in self._inputs}

    def source(self) -> dict[str, Any] | None:
        """What `from_source` needs, fit for JSON. None if an input is an array, bytes or a function."""
        source: dict[str, Any] = {}
        for kind, value in self._inputs.items():
            if isinstance(value, Path):
                source[kind] = str(value)
            elif isinstance(value, str):
                source[kind] = [value]
            elif isinstance(value, Transcript):
                times = np.stack([value.start, value.end], axis=1) + (self.start if value.from_side_start else 0)
                pairs = np.where(np.isnan(times), np.array(None), times).tolist()
                source[kind] = [[row[0], *pair, *row[3:]] for row, pair in zip(value.rows(), pairs, strict=True)]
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
        """Make a side again from its description.

        Parameters
        ----------
        source : dict
            From `source`.

        Returns
        -------
        Side
            It reads the same files.
        """
        options = {name: value for name, value in source.items() if name != "information"}
        if "words" in options or "segments" in options or "talker" not in options:
            side = cls(**options)
        else:  # the transcript that names the talker may follow, from the corpus's CTM
            side = cls(**options | {"talker": None})
            side.talker = plain_name(str(options["talker"]))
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


def _held(kind: str, value: Any) -> Any:
    """An input in the form in which a side holds it."""
    if isinstance(value, os.PathLike) or (isinstance(value, str) and (kind != "text" or names_text_file(value))):
        return Path(value).absolute()
    if kind == "text":
        parts = list(value) if isinstance(value, list | tuple) else [value]
        if not all(isinstance(part, str) for part in parts) or sum(map(len, parts)) > MAX_TEXT_BYTES:
            raise InputError(f"a side's text must be a file, or a string of at most {MAX_TEXT_BYTES:,} characters")
        return " ".join(parts)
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
