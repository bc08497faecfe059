"""The errors that kwfast raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike


class KwfastError(Exception):
    """The root of kwfast's errors. The command line prints these and exits with status 2."""


class InputError(KwfastError, ValueError):
    """A file, array or setting that cannot be used. The message starts with the file and line, where known.

    Parameters
    ----------
    message : str
        What is wrong.
    path, line : optional
        Where.
    """

    def __init__(self, message: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        place = "" if path is None else f"{path}: " if line is None else f"{path}:{line}: "
        super().__init__(place + message)
        self.path = path


class DamagedFileError(InputError):
    """One of kwfast's own files is cut short or fails its checksum."""


def printable(text: str) -> str:
    """With control characters spelt out, but for line breaks, so that a file's name cannot command the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def suggestion(given: str, valid: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the nearest valid one, or a few to choose from."""
    names = list(valid)
    if nearest := get_close_matches(given, names, n=1, cutoff=0.5):
        return f"; did you mean {nearest[0]!r}?"
    return f"; choose from {', '.join(names[:12])}" if names else ""
