"""Trains a pool of states by EM, from a flat start, splitting Gaussians as it goes. Nothing here is random."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kwfast.acoustic.arrays import checked_frames
from kwfast.acoustic.pool import Alignment, StatePool, Statistics, checked_alignment
from kwfast.acoustic.tokens import Tokens, ranges
from kwfast.errors import InputError

VARIANCE_FLOOR = 0.01  # as a share of the variance of all the data
LEAST_VARIANCE = 1e-10  # for a dimension that never varies
LEAST_OCCUPANCY = 3.0  # a Gaussian with fewer frames keeps its mean and variance
WEIGHT_FLOOR = 1e-3  # as a share of 1 / Gaussians
SELF_LOOP_RANGE = (0.01, 0.999)
SPLIT_DEVIATIONS = 0.2  # how far each half of a Gaussian moves, in every dimension

ALIGNING_ROUNDS = 4  # of EM with one Gaussian a state, to improve on the flat start's even alignment
ROUNDS_AFTER_SPLIT = 4
SAMPLE_PER_GAUSSIAN = 100  # frames, while the mixtures grow
LEAST_SAMPLE_PER_STATE = 400
LEAST_SAMPLE = 20_000  # frames over all states; a smaller sample would save little time

_log = logging.getLogger(__name__)


def train_pool(
    frames: ArrayLike,
    tokens: Tokens,
    states: int,
    gaussians: int,
    *,
    alignment: Alignment = "baum-welch",
    iterations: int = 4,
    n_threads: int | None = None,
) -> StatePool:
    """A pool of `states` states with `gaussians` Gaussians each, fitted to the tokens.

    The mixtures grow on a sample of each state's frames, realigned at each size; then come `iterations` rounds of EM
    on all the data. A given alignment stays fixed throughout. A state with no data is left a broad model of it all.
    """
    if states < 1 or gaussians < 1 or iterations < 0:
        raise InputError(f"cannot train {states} states of {gaussians} Gaussians for {iterations} iterations")
    frames = checked_frames(frames, "dimensions")
    gather = partial(StatePool.statistics, second_order=True, n_threads=n_threads)
    tokens.check_fit(len(frames), states if isinstance(alignment, str) else None)
    if isinstance(alignment, str):
        path, realigns = _even_path(tokens), bool(tokens.chain_lengths.max(initial=0) > 1)
    else:
        path, realigns = checked_alignment(alignment, tokens, states), False
    if not (path >= 0).any():
        raise InputError("there is nothing to train on: no token has as many frames as states")

    pool = _broad_pool(frames, tokens, path, states)
    start = gather(pool, frames, tokens, alignment=path)
    pool, floor = _flat_start(start)
    held = start.occupancy[:, 0]
    if realigns:
        sample = _sample_tokens(tokens, held, _sample_size(states, 1))
        for _ in range(ALIGNING_ROUNDS):
            pool = reestimate(pool, gather(pool, frames, sample, alignment=alignment), floor)
    else:
        aligned = _AlignedFrames(tokens, path)

    while (size := pool.weights.shape[1]) < gaussians:
        size = min(2 * size, gaussians)
        if realigns:
            sample = _sample_tokens(tokens, held, _sample_size(states, size))
            aligned = _AlignedFrames(sample, pool.viterbi(frames, sample, n_threads=n_threads)[1])
        single_frames, their_states = aligned.sample(_sample_size(states, size))
        pool, self_loops = split(pool, size), pool.self_loops
        for _ in range(ROUNDS_AFTER_SPLIT):
            pool = reestimate(pool, gather(pool, frames, single_frames, alignment=their_states), floor)
        pool = replace(pool, self_loops=self_loops)  # single frames say nothing of durations

    history = []
    for _ in range(iterations):
        sums = gather(pool, frames, tokens, alignment=alignment)
        history.append(f"{sums.log_likelihood / max(sums.occupancy.sum(), 1):.4f}")
        pool = reestimate(pool, sums, floor)
    _log.info("EM on %d states of %d Gaussians; log-likelihood a frame: %s", states, gaussians, ", ".join(history))
    return pool


def reestimate(pool: StatePool, statistics: Statistics, variance_floor: NDArray[np.float64]) -> StatePool:
    """The M step. Whatever has too little data keeps its parameters."""
    assert statistics.second_order is not None
    occupancy, gaussians = statistics.occupancy, pool.weights.shape[1]
    reciprocal = 1 / np.maximum(occupancy, LEAST_OCCUPANCY)[..., None]
    means, variances = statistics.first_order * reciprocal, statistics.second_order * reciprocal
    variances -= means**2
    np.maximum(variances, variance_floor, out=variances)
    starved = occupancy < LEAST_OCCUPANCY
    means[starved], variances[starved] = pool.means[starved], pool.variances[starved]

    held = occupancy.sum(1)
    is_fed, held = held >= LEAST_OCCUPANCY, np.maximum(held, LEAST_OCCUPANCY)
    weights = np.where(is_fed[:, None], np.maximum(occupancy / held[:, None], WEIGHT_FLOOR / gaussians), pool.weights)
    self_loops = np.where(is_fed, np.clip(statistics.stays / held, *SELF_LOOP_RANGE), pool.self_loops)
    weights /= weights.sum(1, keepdims=True)
    return StatePool(weights, means.astype(np.float32), variances.astype(np.float32), self_loops)


def split(pool: StatePool, gaussians: int) -> StatePool:
    """Splits each state's heaviest Gaussians in two, until it has `gaussians`: at most twice as many.

    The halves stay adjacent, since the kernels skip a frame only if four adjacent Gaussians all find it negligible.
    """
    states, size = pool.weights.shape
    heaviest = np.argsort(-pool.weights, axis=1, kind="stable")[:, : gaussians - size]
    parents = np.sort(np.hstack([np.tile(np.arange(size), (states, 1)), heaviest]))
    signs = np.diff(parents, append=size).clip(0, 1) - np.diff(parents, prepend=-1).clip(0, 1)  # 0 unless split
    chosen = np.arange(states)[:, None], parents
    variances = pool.variances[chosen]
    means = pool.means[chosen] + SPLIT_DEVIATIONS * signs[..., None] * np.sqrt(variances)
    return StatePool(pool.weights[chosen] / (1 + abs(signs)), means, variances, pool.self_loops)


def _even_path(tokens: Tokens) -> NDArray[np.int32]:
    """Each token's frames shared evenly among its states."""
    sizes, lengths = tokens.chain_lengths, tokens.lengths
    has_path = (sizes > 0) & (sizes <= lengths)
    fitting = tokens.take(has_path)
    size, length = (np.repeat(values[has_path], sizes[has_path]) for values in (sizes, lengths))
    rank = ranges(np.zeros(len(fitting), np.int64), fitting.chain_lengths)
    path = np.full(lengths.sum(), -1, np.int32)
    path[np.repeat(has_path, lengths)] = np.repeat(fitting.chains, (rank + 1) * length // size - rank * length // size)
    return path


def _broad_pool(frames: NDArray[np.floating], tokens: Tokens, path: NDArray[np.int32], states: int) -> StatePool:
    """A model for the first pass. The kernels centre frames on its mean, so a real frame is used for precision."""
    position = (path >= 0).argmax()
    token = np.searchsorted(tokens.first_positions, position, side="right") - 1
    frame = np.nan_to_num(frames[tokens.starts[token] + position - tokens.first_positions[token]]).clip(-1e14, 1e14)
    means = np.tile(frame, (states, 1, 1))
    return StatePool(np.ones((states, 1), np.float32), means, np.ones_like(means), np.full(states, 0.5, np.float32))


def _flat_start(statistics: Statistics) -> tuple[StatePool, NDArray[np.float64]]:
    """The first model, from sums with one Gaussian a state, and the variance floor."""
    assert statistics.second_order is not None
    shape, total = statistics.first_order.shape, statistics.occupancy.sum()
    mean = statistics.first_order.sum((0, 1)) / total
    variance = statistics.second_order.sum((0, 1)) / total - mean**2
    floor = np.maximum(VARIANCE_FLOOR * variance, LEAST_VARIANCE * np.maximum(mean**2 / 100, 1))
    self_loop = np.clip(statistics.stays.sum() / total, *SELF_LOOP_RANGE)
    everything = StatePool(
        np.ones(shape[:2], np.float32),
        np.broadcast_to(mean, shape),
        np.broadcast_to(np.maximum(variance, floor), shape),
        np.full(shape[0], self_loop),
    )
    return reestimate(everything, statistics, floor), floor


def _sample_size(states: int, gaussians: int) -> float:
    """How many frames of each state to train on while the mixtures grow."""
    return max(SAMPLE_PER_GAUSSIAN * gaussians, LEAST_SAMPLE_PER_STATE, LEAST_SAMPLE / states)


def _spread(count: int) -> NDArray[np.float32]:
    """A golden-ratio sequence in [0, 1]. Those below any threshold are an evenly spread, aperiodic sample."""
    return (np.arange(count, dtype=np.uint32) * np.uint32(2654435769)).astype(np.float32) / np.float32(2**32)


def _sample_tokens(tokens: Tokens, held: NDArray[np.float64], size: float) -> Tokens:
    """Enough tokens to give each state about `size` of the frames it holds, judging each token by its rarest state."""
    rarest, has_states = np.zeros(len(tokens)), tokens.chain_lengths > 0
    rarest[has_states] = np.minimum.reduceat(held[tokens.chains], tokens.chain_offsets[:-1][has_states])
    return tokens.take(_spread(len(tokens)) * rarest <= size)


class _AlignedFrames:
    """Frames with known states, to draw samples from."""

    def __init__(self, tokens: Tokens, path: NDArray[np.int32]) -> None:
        self.frames, self.states = tokens.frame_indices()[path >= 0], path[path >= 0]
        self.queue_places = _spread(len(self.states)) * np.bincount(self.states).astype(np.float32)[self.states]

    def sample(self, size: float) -> tuple[Tokens, NDArray[np.int32]]:
        """About `size` frames of each state, as tokens of one frame, and their alignment."""
        chosen = np.flatnonzero(self.queue_places <= size)
        states = self.states[chosen]
        return Tokens(self.frames[chosen], np.ones_like(chosen), np.arange(len(chosen) + 1), states), states
