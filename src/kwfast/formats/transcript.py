"""Word times as a file gives them, whatever its format."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.text import MISSING, PathLike, plain_name, read_text, require_memory

MAX_TRANSCRIPT_BYTES = 2**26  # of a TextGrid, JSON or RTTM file
EVERYBODY = "all"  # as a talker: all speech is one person's
NAMELESS = ""  # the recording of a file that names none

_NOBODY = frozenset(["<na>", "unknown", "?", *MISSING])
_CHANNEL = re.compile(r"[a-z]|[0-9]{0,2}", re.IGNORECASE)
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


@dataclass(frozen=True, eq=False)
class Transcript:
    """Words as written. A time is NaN where the file has none."""

    text: np.ndarray  # (n,) references to str
    start: np.ndarray  # (n,) seconds
    end: np.ndarray
    talker: np.ndarray | None = None  # (n,) references to str, in a diarised transcript; "" where unknown
    path: PathLike | None = None
    lines: np.ndarray | None = None  # (n,) for messages
    from_side_start: bool = False  # otherwise times count from the start of the audio file
    talkers_are_tiers: bool = False  # of a TextGrid that does not say which of its tiers hold words

    @classmethod
    def of(cls, words: Iterable, path: PathLike | None = None) -> "Transcript":
        """From `(word, start, end)` or `(word, start, end, talker)`, where a time may be None."""
        try:
            rows = [(str(word), start, end, "".join(talker)) for word, start, end, *talker in words]
            times = np.array([row[1:3] for row in rows], float).reshape(len(rows), 2)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"each word must be (word, start, end), with times in seconds: {error}", path) from error
        text, talker = (np.array([row[column] for row in rows], object) for column in (0, 3))
        return cls(text, times[:, 0], times[:, 1], talker if any(talker) else None, path)

    def rows(self) -> Iterator[tuple]:
        """What `of` takes."""
        talkers = [] if self.talker is None else [self.talker]
        return zip(self.text, self.start.tolist(), self.end.tolist(), *talkers, strict=True)

    def talkers(self, words: np.ndarray | slice = slice(None)) -> list[str]:
        return [] if self.talker is None else sorted(set(self.talker[words]) - {""})


def read_limited(path: PathLike, max_bytes: int, max_lines: int) -> str:
    """The text of a file that is parsed whole, if there is room for the copy that parsing needs."""
    text = read_text(path, limit=max_bytes)
    if len(text) > max_lines and text.count("\n", 0, -1) >= max_lines:
        raise InputError(f"has more than the limit of {max_lines:,} lines", path)
    require_memory(len(text) * (1 if text.isascii() else 4), path)
    return text


def recording_name(name: str) -> str:
    """A name as it can stand in a CTM: composed, and with underscores for spaces."""
    return "_".join(plain_name(name).split())


def talker_name(label: object) -> str:
    """A speaker's label as text, which is empty if it stands for nobody in particular."""
    return "" if str(label).lower() in _NOBODY else plain_name(str(label))


def channel_label(written: str) -> str:
    """A channel's letter in lower case. Anything else stays as it is, since it may be a talker's name."""
    return written.lower() if len(written) == 1 else written


def are_phrases(labels: Sequence[str]) -> bool:
    """Whether these are mostly whole utterances, whose times say nothing of each word's."""
    lengths = [len(words) for label in labels if (words := label.split(maxsplit=2))]
    return 2 * sum(length for length in lengths if length > 1) > sum(lengths) and max(lengths) > 2


def is_unspaced(letter: str) -> bool:
    """Whether a letter's script has no spaces between its words."""
    return unicodedata.name(letter, "").startswith(_UNSPACED_SCRIPTS)


@dataclass(eq=False)
class Transcripts:
    """The transcripts in one file, by recording and channel. Only the names in `exact` keep their letter case."""

    path: PathLike
    exact: Collection[str] = ()
    recordings: dict[str, dict[str, Transcript]] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)  # from `channel_label`; "" where the format has none

    def key(self, name: str) -> str:
        name = recording_name(name)
        return name if name in self.exact else name.casefold()

    def __contains__(self, name: str) -> bool:
        return self.key(name) in self.recordings

    def add(self, name: str, label: str, transcript: Transcript) -> None:
        self.recordings.setdefault(self.key(name), {})[label] = transcript
        self.labels.add(label)

    def choose(
        self, name: str, channel: int | None, may_be_other: Callable[[], bool], talker: str | None = None
    ) -> Transcript | None:
        """The words of one channel (from 0) of a recording, or None if only others have any.

        `may_be_other` says whether a lone transcript that names no clear channel could be another channel's.
        NeMo writes talkers in place of channels. Labels are taken so if they are no channels, or if one is `talker`.
        """
        found = self.recordings[self.key(name)]
        is_asked = channel is None and len(found) > 1 and channel_label(talker or "") in (*found, EVERYBODY)
        if is_asked or not all(map(_CHANNEL.fullmatch, found)):
            found = {"": self._with_labels_as_talkers(found, talker or "")}
            if talker in found[""].talkers():
                return found[""]
        if channel is None:
            if len(found) > 1:
                labels, of = " and ".join(sorted(map(str.upper, found))), f" of {name!r}" if name else ""
                raise InputError(f"has words on channels {labels}{of}: name the channel", self.path)
            return next(iter(found.values()))
        first_number = 0 if "0" in self.labels else 1 if "2" in self.labels else None
        if set(found) == {""} or (set(found) == {"1"} and first_number is None):
            if may_be_other():
                cause = "channel 1 may be the first or the second: write A or B" if "1" in found else "it names none"
                raise InputError(f"does not say which channel of {name!r} its words are on; {cause}", self.path)
            return next(iter(found.values()))
        number = str(channel + (1 if first_number is None else first_number))
        return found.get(chr(ord("a") + channel)) or found.get(number)

    def _with_labels_as_talkers(self, found: dict[str, Transcript], asked: str) -> Transcript:
        """A word that has a speaker of its own keeps it."""
        names = {label: asked if label == channel_label(asked) else talker_name(label) for label in found}
        rows = ((*row, names[label])[:4] for label, words in found.items() for row in words.rows())
        return Transcript.of(rows, self.path)
