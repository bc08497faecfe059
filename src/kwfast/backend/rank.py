"""Rank normalisation: a value becomes its rank among the background's values, over their number."""

from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.rank import rank
from kwfast.acoustic.threads import thread_count
from kwfast.backend.arrays import Floats, Indices, as_matrix, require_finite
from kwfast.errors import InputError, suggestion
from kwfast.store import schema

TIES = ("mid", "below")
_NODE = 16  # values that the kernel compares at once
_BLOCK = 64  # dimensions transposed and sorted at a time, while they are in cache


@schema.stored(schema.RANK_TABLE)
class RankTable:
    """A search tree over the background's `size` values in each dimension.

    A row of `trees` holds the levels from the root down, each padded with infinity to whole nodes. The lowest level
    is the sorted values, and every other one has the last value of each node below it.

    With `ties="mid"` equal values count half, which suits supervectors. With "below" they do not count, so the
    zeros of sparse counts stay zero.
    """

    trees: Floats
    size: int
    ties: str = "mid"

    def __post_init__(self) -> None:
        if self.ties not in TIES:
            raise InputError(f"unknown rule for ties {self.ties!r}{suggestion(str(self.ties), TIES)}")
        if self.size < 1 or self.trees.shape[1:] != (_level_starts(self.size)[-1],):
            raise InputError(f"a rank table of {self.size} vectors cannot have the shape {self.trees.shape}")

    @classmethod
    def fit(cls, background: ArrayLike, ties: str = "mid") -> Self:
        """Sort a copy of `background` (N, D)."""
        background = as_matrix(background, "the background vectors")
        if len(background) == 0:
            raise InputError("rank normalisation needs at least one background vector")
        size, starts = len(background), _level_starts(len(background))
        trees = _on_cache_lines(background.shape[1], int(starts[-1]), background.dtype)
        for first in range(0, len(trees), _BLOCK):
            block = trees[first : first + _BLOCK]
            block.fill(np.inf)
            levels = np.split(block, starts[1:-1], axis=1)
            values = levels[-1][:, :size]
            values[:] = background[:, first : first + _BLOCK].copy().T
            values.sort()
            require_finite(values[:, [0, -1]], "the background vectors")  # NaN sorts last
            for lower, upper in pairwise(reversed(levels)):
                upper[:, : lower.shape[1] // _NODE] = lower[:, _NODE - 1 :: _NODE]
        return cls(trees, size, ties)

    def apply(self, vectors: ArrayLike, *, n_threads: int | None = None, overwrite: bool = False) -> Floats:
        """The ranks (T, D), from 0 to 1, of `vectors` (T, D). `overwrite` lets them reuse the vectors' memory."""
        # Comparing in the background's own precision keeps ties exact.
        trees = np.ascontiguousarray(self.trees)
        vectors = np.ascontiguousarray(as_matrix(vectors, "the vectors", len(trees)), trees.dtype)
        require_finite(vectors, "the vectors")
        ranks = vectors if overwrite else np.empty_like(vectors)
        levels = _level_starts(self.size)[:-1]
        rank(trees, levels, self.size, self.ties == "mid", vectors, ranks, thread_count(n_threads))
        return ranks


def _on_cache_lines(rows: int, columns: int, dtype: np.dtype) -> Floats:
    """An empty matrix that starts on a cache line, so that reading a node touches the fewest lines."""
    memory = np.empty(rows * columns + _NODE, dtype)
    return memory[-memory.ctypes.data % 64 // dtype.itemsize :][: rows * columns].reshape(rows, columns)


def _level_starts(size: int) -> Indices:
    """The column at which each level starts, from the root down, and then the width of a tree."""
    nodes = [size // _NODE + 1]  # at least one infinity, so that every search ends inside a node
    while nodes[0] > 1:
        nodes.insert(0, -(-nodes[0] // _NODE))
    return np.cumsum([0, *nodes], dtype=np.intp) * _NODE
