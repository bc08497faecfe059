"""Vectors whose values lie on a few levels. In memory they are plain floats, and in a file a few bits each."""

from functools import cache
from typing import NamedTuple

import numpy as np

_FEWEST_BYTES = 2**20
_MOST_LEVEL = 127
_BITS_OF_A_STEP = 12  # so that a level times a step is exact


class Packed(NamedTuple):
    """A value is its row's step times a level from -most to most. A byte holds as many levels as fit."""

    codes: np.ndarray  # (n, bytes)
    steps: np.ndarray  # (n,)
    most: int
    width: int

    def unpacked(self) -> np.ndarray:
        table = _levels(self.most)
        if self.codes.ndim != 2 or self.codes.dtype != np.uint8 or self.width > self.codes.shape[1] * table.shape[1]:
            raise ValueError("packed rows claim more values than they hold")
        rows = np.empty((len(self.codes), self.width), np.float32)
        for row, codes, step in zip(rows, self.codes, self.steps, strict=True):
            np.multiply(table.take(codes, axis=0).ravel()[: self.width], step, out=row)
        return rows


def round_rows(rows: np.ndarray, most: int, step: float) -> None:
    """Round (n, D) float32 rows in place, to levels from -most to most that lie `step` times their RMS apart.

    Each is then scaled so that its product with the row that it was stays the same, and so do others on average.
    """
    for row in rows:
        if square := row @ row:
            levels = np.rint(row / (step * np.sqrt(square / np.count_nonzero(row)))).clip(-most, most)
            mantissa, exponent = np.frexp(square / (levels @ row))
            row[:] = levels * np.ldexp(np.rint(mantissa * 2**_BITS_OF_A_STEP), exponent - _BITS_OF_A_STEP) + 0  # no -0


def packed(rows: np.ndarray) -> Packed | None:
    """None unless the array is rows that `round_rows` could have made, so nothing is ever lost."""
    if not _is_large(rows):
        return None
    levels, steps = np.empty(rows.shape, np.int8), np.ones(len(rows), np.float32)
    for number, row in enumerate(rows):
        if row.any():
            steps[number] = np.where(row, abs(row), np.inf).min()
        if not abs(row).max() <= _MOST_LEVEL * steps[number]:
            return None
        levels[number] = np.rint(row / steps[number])
        if (levels[number] * steps[number]).tobytes() != row.tobytes():
            return None
    most = max(int(levels.max()), -int(levels.min()), 1)
    places = _levels(most).shape[1]
    codes = np.zeros((len(rows), -(-rows.shape[1] // places)), np.uint8)
    for place in range(places):
        digits = levels[:, place::places].view(np.uint8) + np.uint8(most)
        codes[:, : digits.shape[1]] += digits * np.uint8((2 * most + 1) ** place)
    return Packed(codes, steps, most, rows.shape[1])


def halved(rows: np.ndarray) -> np.ndarray | None:
    """As float16, if that loses nothing."""
    with np.errstate(over="ignore"):
        fits = _is_large(rows) and all(np.array_equal(part.astype(np.float16), part) for part in (rows[0], rows))
    return rows.astype(np.float16) if fits else None


def _is_large(rows: np.ndarray) -> bool:
    return rows.dtype == np.float32 and rows.ndim == 2 and rows.nbytes > _FEWEST_BYTES


@cache
def _levels(most: int) -> np.ndarray:
    """(256, levels in a byte): each byte's digits, in the base of the number of levels."""
    if not 0 < most <= _MOST_LEVEL:
        raise ValueError(f"rows cannot have levels up to {most}")
    base = 2 * most + 1
    places = base ** np.arange(int(np.log(256) / np.log(base)))
    return (np.arange(256)[:, None] // places % base - most).astype(np.float32)
