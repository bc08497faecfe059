"""HTK's master label files, at the level of words or of phones."""

import re
from collections.abc import Collection
from pathlib import PureWindowsPath

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_lines
from kwfast.formats.transcript import Transcript, Transcripts

MAX_BYTES = 2**28

_UNITS = 10_000_000  # a second
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)")
_PAUSES = ("sil", "sp")

_Label = tuple[float, float, list[str]]  # start, end, and the names on its line, from the lowest level up


def read_mlf(path: PathLike, exact: Collection[str] = ()) -> Transcripts:
    """Each entry, under the stem of its pattern. Of alternatives (`///`), the first is taken."""
    lines = read_lines(path, limit=MAX_BYTES)
    if next(lines, (0, ""))[1] != "#!MLF!#":
        raise InputError("does not start with #!MLF!#", path)
    transcripts = Transcripts(path, exact)
    name, first_branch, number = None, True, 0
    labels: list[_Label] = []
    for number, line in lines:
        if line == "#!MLF!#":
            continue
        if name is None:
            if not (pattern := re.fullmatch(r'"(.+)"', line)):
                raise InputError('an entry must start with a quoted pattern, such as "*/call.lab"', path, number)
            name, labels, first_branch = PureWindowsPath(pattern[1]).stem.lstrip("*"), [], True
            if name in transcripts:
                raise InputError(f"has a second entry for {name!r}", path, number)
        elif line == ".":
            transcripts.add(name, "", Transcript.of(_words(labels), path))
            name = None
        elif line == "///":
            first_branch = False
        elif first_branch:
            fields = line.split()
            if len(fields) < 3 or not all(map(_NUMBER.fullmatch, fields[:2])):
                raise InputError("has no times: kwfast needs `start end label`, as HVite writes", path, number)
            start, end = (round(float(time), 0) / _UNITS for time in fields[:2])
            labels.append((start, end, [fields[2], *(each for each in fields[3:] if not _NUMBER.fullmatch(each))]))
    if name is not None:
        raise InputError(f"is cut short: the entry for {name!r} has no closing full stop", path, number)
    return transcripts


def _words(labels: list[_Label]) -> list[tuple[str, float, float]]:
    """A word stands on its first phone and runs to its last, without the pause that follows."""
    levels = max((len(names) for _, _, names in labels), default=1)
    words: list[tuple[str, float, float]] = []
    for start, end, names in labels:
        if len(names) == levels:
            words.append((unescaped(names[-1].encode()).decode(errors="replace"), start, end))
        elif words and names[0].lower() not in _PAUSES:
            words[-1] = (words[-1][0], words[-1][1], end)
    return words


def unescaped(label: bytes) -> bytes:
    """Undo HTK's escapes: a backslash before a character, or before the three octal digits of a byte."""
    return _ESCAPE.sub(lambda match: bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1], label)
