"""Log-likelihood ratios of many mean-adapted models against their background model."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kwfast.acoustic.arrays import checked_frames, numbers
from kwfast.acoustic.pool import LARGEST_VALUE, Packed, StatePool, padded
from kwfast.acoustic.tokens import Tokens
from kwfast.errors import InputError

BATCH_VALUES = 1 << 17  # how many values of adapted means one call scores, so that they fit in the cache


def top_n_ratios(
    pool: StatePool, frames: ArrayLike, adapted_means: ArrayLike, *, top: int = 5, n_threads: int | None = None
) -> NDArray[np.float64]:
    """The mean log-likelihood ratio a frame for each of K GMMs, whose means are (K, M, D). NaN with no frames.

    Both sides of the ratio sum only the frame's `top` best Gaussians in `pool`, which must have one state.
    """
    states, gaussians, dim = pool.means.shape
    if states != 1:
        raise InputError(f"top-N scoring needs a GMM, and this model has {states} states")
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    frames = checked_frames(frames, dim)
    adapted = np.ascontiguousarray(numbers("adapted_means", adapted_means, ("models", gaussians, dim)), np.float32)
    if not len(frames):
        return np.full(len(adapted), np.nan)
    means = padded(pool.means.shape)
    means[:] = pool.means
    return pool.packed.call(frames, None, n_threads).score_top_n(means, adapted, min(top, gaussians)) / len(frames)


def likelihood_ratios(
    pool: StatePool, frames: ArrayLike, tokens: Tokens, adapted_means: ArrayLike, *, n_threads: int | None = None
) -> NDArray[np.float64]:
    """The log-likelihood ratio a frame, over all paths, for each of K models whose means are (K, P, M, D).

    Tokens with no path are left out, and the result is NaN if that leaves none.
    """
    adapted = numbers("adapted_means", adapted_means, ("models", *pool.means.shape))
    background = pool.log_likelihood(frames, tokens, n_threads=n_threads)
    has_path = background > -np.inf
    if not has_path.any():
        return np.full(len(adapted), np.nan)
    tokens = tokens.take(has_path)
    used, chains = np.unique(tokens.chains, return_inverse=True)
    batch = max(1, BATCH_VALUES // (len(used) * pool.means[0].size))
    totals = np.empty(len(adapted))
    for first in range(0, len(adapted), batch):
        means = adapted[first : first + batch].take(used, axis=1)
        if first == 0 or len(means) < batch:
            stacked, repeated = _stack(pool.packed, used, len(means)), _repeat(tokens, chains, len(means), len(used))
        if not -LARGEST_VALUE < means.min() <= means.max() < LARGEST_VALUE:
            raise InputError("adapted_means must be finite and within 1e15 of zero")
        np.subtract(stacked.centre[: means.shape[3]], means.reshape(stacked.shifts.shape), out=stacked.shifts)
        np.multiply(stacked.shifts, stacked.scales, out=stacked.shifts)
        likelihoods = stacked.call(frames, repeated, n_threads).follow_chains(repeated)
        totals[first : first + batch] = (likelihoods.reshape(len(means), -1) - background[has_path]).sum(1)
    return totals / tokens.lengths.sum()


def _stack(packed: Packed, states: NDArray[np.int32], copies: int) -> Packed:
    """One pool that holds `copies` of these states."""
    rows = np.tile(states, copies)
    scales, shifts, constants, centre, stay, leave = packed
    return Packed(scales[rows], shifts[rows], constants[rows], centre, stay[rows], leave[rows])


def _repeat(tokens: Tokens, chains: NDArray[np.intp], copies: int, states: int) -> Tokens:
    """The tokens once for each copy in such a pool."""
    each = np.arange(copies)[:, None]
    return Tokens(
        np.tile(tokens.starts, copies),
        np.tile(tokens.lengths, copies),
        np.append(0, tokens.chain_offsets[1:] + each * len(chains)),
        (chains + each * states).ravel().astype(np.int32),
    )
