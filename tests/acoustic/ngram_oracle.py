"""N-gram counts stated the slow way, from a list of every path."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax

from kwfast._ext.lattice import ORDER_SHIFT, SYMBOL_BITS
from kwfast.acoustic.ngrams import MAX_KEYWORDS, MAX_SYMBOLS, Stream


def as_dict(counts):
    """The counts by stream, keyword and symbols."""
    return dict(zip(map(_unpack, counts.keys.tolist()), counts.values.tolist(), strict=True))


def _unpack(key):
    prefix, order = divmod(key >> ORDER_SHIFT, 4)
    stream, keyword = divmod(prefix, MAX_KEYWORDS)
    symbols = tuple((key >> SYMBOL_BITS * place) % MAX_SYMBOLS for place in reversed(range(order)))
    return Stream(stream), keyword, symbols


def ngrams_of(symbols):
    """Every run of 1 to 3 symbols that holds no None."""
    runs = [tuple(symbols[i : i + n]) for n in (1, 2, 3) for i in range(len(symbols) - n + 1)]
    return [run for run in runs if None not in run]


def expected_counts(stream, keyword, paths):
    """`paths` lists (symbols, log weight)."""
    counts = Counter()
    if paths:
        for (symbols, _), posterior in zip(paths, softmax([weight for _, weight in paths]), strict=True):
            for ngram in ngrams_of(symbols):
                counts[stream, keyword, ngram] += posterior
    return counts


def assert_counts(counts, expected, tolerance=1e-5):
    assert (counts.keys.dtype, counts.values.dtype) == (np.int64, np.float32)
    assert (np.diff(counts.keys) > 0).all()
    found = as_dict(counts)
    assert found.keys() <= expected.keys()
    assert {key: found.get(key, 0) for key in expected} == pytest.approx(dict(expected), abs=tolerance)


def assert_pruned(counts, exact, *, least_share):
    """A beam drops N-grams and lowers counts, but keeps most of the total."""
    found, exact = as_dict(counts), as_dict(exact)
    assert len(found) < len(exact) / 2
    assert all(value <= exact[key] * (1 + 1e-5) for key, value in found.items())
    assert sum(found.values()) > least_share * sum(exact.values())
