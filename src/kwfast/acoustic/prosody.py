"""Prosodic N-grams: sequences of binned mean pitch inside keywords."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.lattice import BREAK, sequence_ngrams
from kwfast.acoustic.ngrams import Counts, Stream, checked_tokens, key_prefixes
from kwfast.errors import InputError

PITCH_BINS = 8
FRAMES_A_STEP = 4  # 40 ms


def pitch_bin_edges(tracks: Iterable[np.ndarray]) -> np.ndarray:
    """The (7,) edges in Hz that share the voiced 40 ms steps of the background's f0 tracks equally among 8 bins."""
    voiced = np.concatenate([np.empty(0), *(means[means > 0] for means in map(_step_means, tracks))])
    if len(voiced) == 0:
        raise InputError("the background has no voiced speech to learn pitch bins from")
    return np.quantile(voiced, np.arange(1, PITCH_BINS) / PITCH_BINS)


def pitch_counts(f0: np.ndarray, edges: np.ndarray, spans: ArrayLike, keywords: ArrayLike) -> Counts:
    """Counts of pitch bins, orders 1 to 3, inside each keyword token.

    `f0` is (T,) Hz at 10 ms, 0 where unvoiced; `spans` is (n, 2) frames [start, end) and `keywords` is (n,). The side
    is cut into steps of 40 ms, and a token holds those whose midpoints lie in it. A wholly unvoiced step breaks an
    N-gram, as does the end of the track.
    """
    spans, keywords = checked_tokens(spans, keywords)
    means = _step_means(f0)
    bins = np.where(means > 0, (means >= np.asarray(edges)[:, None]).sum(0), BREAK)
    steps = (np.minimum(spans, FRAMES_A_STEP * len(means)) + FRAMES_A_STEP // 2 - 1) // FRAMES_A_STEP
    keys = sequence_ngrams(bins, np.ascontiguousarray(steps), key_prefixes(Stream.PITCH, keywords))
    keys, counts = np.unique(keys, return_counts=True)
    return Counts(keys, counts.astype(np.float32))


def _step_means(f0: np.ndarray) -> np.ndarray:
    """The mean over each whole step's voiced frames, or 0 if it has none."""
    if f0.ndim != 1 or not 0 <= f0.min(initial=0) <= f0.max(initial=0) < np.inf:
        raise InputError("a pitch track must hold one finite value a frame, in Hz, with 0 where unvoiced")
    steps = f0[: len(f0) - len(f0) % FRAMES_A_STEP].reshape(-1, FRAMES_A_STEP)
    across = np.ones(FRAMES_A_STEP)  # over so short an axis, a matrix product is faster than sum()
    return (steps @ across) / np.maximum((steps > 0) @ across, 1)
