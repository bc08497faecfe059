"""Word times as a file gives them, whatever its format."""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.text import PathLike

MAX_TRANSCRIPT_BYTES = 2**28  # of a TextGrid, JSON or MLF file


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

    @classmethod
    def of(cls, words: Iterable, path: PathLike | None = None, talkers: list[str] | None = None) -> "Transcript":
        """From `(word, start, end)`, where a time may be None."""
        try:
            rows = [(str(word), start, end) for word, start, end in words]
            times = np.array([row[1:] for row in rows], float).reshape(len(rows), 2)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"each word must be (word, start, end), with times in seconds: {error}", path) from error
        talker = np.array(talkers, object) if talkers and any(talkers) else None
        return cls(np.array([row[0] for row in rows], object), times[:, 0], times[:, 1], talker, path)


def recording_name(name: str) -> str:
    """A name as it can stand in a CTM: composed, and with underscores for spaces."""
    return "_".join(unicodedata.normalize("NFC", name).split())


@dataclass(eq=False)
class Transcripts:
    """The transcripts in one file, by recording and channel. Only the names in `exact` keep their letter case."""

    path: PathLike
    exact: Collection[str] = ()
    recordings: dict[str, dict[str, Transcript]] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)  # of the channels, in lower case; "" where the format has none

    def key(self, name: str) -> str:
        name = recording_name(name)
        return name if name in self.exact else name.casefold()

    def __contains__(self, name: str) -> bool:
        return self.key(name) in self.recordings

    def add(self, name: str, label: str, transcript: Transcript) -> None:
        self.recordings.setdefault(self.key(name), {})[label] = transcript
        self.labels.add(label)

    def choose(self, name: str, channel: int | None, may_be_other: Callable[[], bool]) -> Transcript | None:
        """The words of one channel (from 0) of a recording, or None if only others have any.

        `may_be_other` says whether a lone transcript that names no clear channel could be another channel's.
        """
        found = self.recordings[self.key(name)]
        if channel is None:
            if len(found) > 1:
                cause = f"has words on channels {' and '.join(sorted(found)).upper()} of {name!r}: name the channel"
                raise InputError(cause, self.path)
            return next(iter(found.values()))
        first_number = 0 if "0" in self.labels else 1 if "2" in self.labels else None
        if set(found) == {""} or (set(found) == {"1"} and first_number is None):
            if may_be_other():
                cause = "channel 1 may be the first or the second: write A or B" if "1" in found else "it names none"
                raise InputError(f"does not say which channel of {name!r} its words are on; {cause}", self.path)
            return next(iter(found.values()))
        number = str(channel + (1 if first_number is None else first_number))
        return found.get(chr(ord("a") + channel)) or found.get(number)
