"""Sparse N-gram counts inside keywords, and the vocabulary that turns them into vectors."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.lattice import ORDER_SHIFT, SYMBOL_BITS, Tally
from kwfast.errors import InputError
from kwfast.store import schema

MAX_SYMBOLS = 1 << SYMBOL_BITS
MAX_KEYWORDS = 1 << 16
DEFAULT_BEAM = 1e-3
_LEAST_TOTAL = 1e-9  # an N-gram's least background count: vectors are divided by the root of its frequency

# From its high bits down, a key holds the stream, the keyword, the order, and the symbols in time order.
_KEYWORD_SHIFT = ORDER_SHIFT + 2


class Stream(IntEnum):
    PHONE = 0
    PITCH = 1


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each N-gram occurs in each keyword, or is expected to."""

    keys: np.ndarray  # (k,) int64, sorted and unique
    values: np.ndarray  # (k,) float32

    @classmethod
    def join(cls, several: Iterable["Counts"]) -> Self:
        """The sum of several counts. Memory follows the number of distinct N-grams, so a generator will do."""
        tally = Tally()
        for counts in several:
            tally.add_all(counts.keys, counts.values)
        return cls(*tally.totals())


def key_prefixes(stream: Stream, keywords: np.ndarray) -> np.ndarray:
    """The part of a key that stands above the order and the symbols."""
    return (stream * MAX_KEYWORDS + keywords) << _KEYWORD_SHIFT


@schema.stored(schema.VOCABULARY, eq=False)
class Vocabulary:
    """The N-grams that make up a vector. A group is those of one stream, keyword and order."""

    keys: np.ndarray  # (V,) int64, sorted and unique
    frequencies: np.ndarray  # (V,) float32, each one's share of its group in the background

    @classmethod
    def fit(cls, background: Iterable[Counts], *, size: int = 20_000) -> Self:
        """Keeps the `size` N-grams with the greatest total counts, or all of them if there are fewer."""
        if size < 1:
            raise InputError(f"the size of an N-gram vocabulary must be at least 1, not {size}")
        total = Counts.join(background)
        size = min(size, int(np.count_nonzero(total.values > _LEAST_TOTAL)))
        kept = np.sort(np.argsort(-total.values, kind="stable")[:size])
        if len(kept) == 0:
            raise InputError("the background holds no N-gram inside any keyword")
        return cls(total.keys[kept], _group_shares(total.keys[kept], total.values[None, kept])[0])

    def __len__(self) -> int:
        return len(self.keys)

    def counts(self, counts: Counts) -> np.ndarray:
        """The (V,) float32 raw counts of the vocabulary's N-grams. Those of several sides can be added up."""
        places = np.searchsorted(self.keys[:-1], counts.keys)
        known = self.keys[places] == counts.keys
        raw = np.zeros(len(self), np.float32)
        raw[places[known]] = counts.values[known]
        return raw

    def vectors(self, raw: np.ndarray) -> np.ndarray:
        """(n, V) raw counts as shares of their groups, over the square root of the background's. No counts give 0."""
        if raw.ndim != 2 or raw.shape[1] != len(self):
            raise InputError(f"expected N-gram counts of shape (n, {len(self)}), not {raw.shape}")
        vectors = _group_shares(self.keys, raw.astype(np.float32, copy=False))
        vectors /= np.sqrt(self.frequencies)
        return vectors


def _group_shares(keys: np.ndarray, raw: np.ndarray) -> np.ndarray:
    _, starts, sizes = np.unique(keys >> ORDER_SHIFT, return_index=True, return_counts=True)
    totals = np.add.reduceat(raw, starts, axis=1)
    divisors = np.repeat(np.where(totals > 0, totals, 1), sizes, axis=1)
    return np.divide(raw, divisors, out=divisors)


def checked_tokens(spans: ArrayLike, keywords: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Keyword tokens as int64 arrays: their (n, 2) frames [start, end), and their (n,) keyword indices."""
    spans, keywords = np.asarray(spans), np.asarray(keywords)
    if spans.size == keywords.size == 0:
        return np.empty((0, 2), np.int64), np.empty(0, np.int64)
    if keywords.ndim != 1 or spans.shape != (len(keywords), 2) or {spans.dtype.kind, keywords.dtype.kind} - set("iu"):
        raise InputError("keyword tokens need (n, 2) whole frame numbers and (n,) keyword indices")
    spans, keywords = spans.astype(np.int64), keywords.astype(np.int64)
    if spans.min() < 0 or (spans[:, 1] < spans[:, 0]).any():
        raise InputError("a keyword token starts before frame 0, or ends before it starts")
    if keywords.min() < 0 or keywords.max() >= MAX_KEYWORDS:
        raise InputError(f"keyword indices must lie between 0 and {MAX_KEYWORDS - 1:,}")
    return spans, keywords


def check_beam(beam: float) -> None:
    if not 0 <= beam < 1:
        raise InputError(f"the beam is a posterior probability, at least 0 and under 1, not {beam}")
