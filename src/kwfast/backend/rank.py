"""Rank normalisation: a value becomes its rank among the background's values, over their number."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.rank import rank
from kwfast.acoustic.threads import thread_count
from kwfast.backend.arrays import Floats, as_matrix, require_finite
from kwfast.errors import InputError, suggestion

TIES = ("mid", "below")
_BLOCK = 64  # dimensions transposed and sorted at a time, while they are in cache


@dataclass(frozen=True)
class RankTable:
    """The background's values (D, N), sorted within each dimension.

    With `ties="mid"` equal values count half, which suits supervectors. With "below" they do not count, so the
    zeros of sparse counts stay zero.
    """

    values: Floats
    ties: str = "mid"

    @classmethod
    def fit(cls, background: ArrayLike, ties: str = "mid") -> Self:
        """Sort a copy of `background` (N, D)."""
        if ties not in TIES:
            raise InputError(f"unknown rule for ties {ties!r}{suggestion(str(ties), TIES)}")
        background = as_matrix(background, "the background vectors")
        if len(background) == 0:
            raise InputError("rank normalisation needs at least one background vector")
        values = np.empty(background.shape[::-1], background.dtype)
        for first in range(0, len(values), _BLOCK):
            block = values[first : first + _BLOCK]
            block[:] = background[:, first : first + _BLOCK].copy().T
            block.sort()
        require_finite(values[:, [0, -1]], "the background vectors")  # NaN sorts last
        return cls(values, ties)

    def apply(self, vectors: ArrayLike, *, n_threads: int | None = None, overwrite: bool = False) -> Floats:
        """The ranks (T, D), from 0 to 1, of `vectors` (T, D). `overwrite` lets them reuse the vectors' memory."""
        # Comparing in the background's own precision keeps ties exact.
        table = np.ascontiguousarray(self.values)
        vectors = np.ascontiguousarray(as_matrix(vectors, "the vectors", len(table)), table.dtype)
        require_finite(vectors, "the vectors")
        ranks = vectors if overwrite else np.empty_like(vectors)
        rank(table, vectors, ranks, self.ties == "mid", thread_count(n_threads))
        return ranks
