"""Faults in a user's files, which a reader either raises at once or hands to a collector."""

from collections.abc import Callable
from dataclasses import dataclass

from kwfast.errors import InputError
from kwfast.formats.text import PathLike


@dataclass(frozen=True)
class Problem:
    """One fault. If `side` is set, leaving that side out cures it."""

    message: str
    path: PathLike | None = None
    line: int | None = None
    side: str | None = None

    def __str__(self) -> str:
        return str(InputError(self.message, self.path, self.line))


Report = Callable[[Problem], None]


def refuse(problem: Problem) -> None:
    """The report that stops at the first problem."""
    raise InputError(problem.message, problem.path, problem.line)
