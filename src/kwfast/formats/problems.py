"""Faults in a user's files, which a reader either raises at once or hands to a collector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.text import PathLike

MAX_REPORTED = 1000  # rows with one kind of fault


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


def report_rows(rows: np.ndarray, problem_of: Callable[[int], Problem], report: Report) -> None:
    """Report rows that share a fault: the first of them one by one, and the rest as a count."""
    for row in rows[:MAX_REPORTED].tolist():
        report(problem := problem_of(row))
    if len(rows) > MAX_REPORTED:
        report(Problem(f"{len(rows) - MAX_REPORTED:,} more rows have the same fault", problem.path))
