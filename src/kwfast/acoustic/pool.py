"""A pool of HMM states with diagonal Gaussian mixtures, and the kernels that run over it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kwfast._ext import hmm as kernels
from kwfast.acoustic.arrays import checked_frames, frozen, numbers
from kwfast.acoustic.threads import instruction_set, thread_count
from kwfast.acoustic.tokens import Tokens
from kwfast.errors import InputError, suggestion
from kwfast.store import schema

# All paths by their posteriors; the best path; or a state for each frame as `viterbi` returns them, -1 for none.
Alignment = Literal["baum-welch", "viterbi"] | NDArray[np.integer]

PADDING = 16  # spare floats after an array, so that the widest SIMD load stays in bounds
NEVER = -1e200  # the kernels' log of zero
LARGEST_VALUE = 1e15  # its square is still a float32


@dataclass(frozen=True, eq=False)
class Statistics:
    """Sums over frames, weighted by each Gaussian's posterior. Posteriors below 1e-5 may be left out."""

    occupancy: NDArray[np.float64]  # (P, M)
    first_order: NDArray[np.float64]  # (P, M, D), not centred
    second_order: NDArray[np.float64] | None  # (P, M, D), not centred
    exits: NDArray[np.int64]  # (P,) how often each state was left
    log_likelihood: float  # of all the tokens with a path
    skipped: int  # tokens with no path

    @property
    def stays(self) -> NDArray[np.float64]:
        """(P,) how often each state's self-loop was taken."""
        return np.maximum(self.occupancy.sum(1) - self.exits, 0)


class Packed(NamedTuple):
    """A weighted log-density is constant - sum((scale * (frame - centre) + shift) ** 2)."""

    scales: NDArray[np.float32]
    shifts: NDArray[np.float32]
    constants: NDArray[np.float32]
    centre: NDArray[np.float32]
    stay: NDArray[np.float64]
    leave: NDArray[np.float64]

    def call(
        self, frames: ArrayLike, tokens: Tokens | None, n_threads: int | None, alignment: Alignment = "baum-welch"
    ) -> kernels.Call:
        """A kernel call, once the frames and tokens are known to fit this pool and each other."""
        states, _, dim = self.scales.shape
        frames = checked_frames(frames, dim)
        if tokens is not None:
            tokens.check_fit(len(frames), states if isinstance(alignment, str) else None)
        instruction_set()  # refuses a misspelt setting
        return kernels.Call(self, frames, thread_count(n_threads))


@schema.stored(schema.STATE_POOL, eq=False)
class StatePool:
    """P states of M Gaussians in D dimensions, which tokens string into left-to-right chains.

    A path starts in its chain's first state and leaves from the last, paying 1 - self_loop each time it moves on.
    Frames are (T, D). Results are the same to the bit on any number of threads.
    """

    weights: NDArray[np.float32]  # (P, M), each row summing to 1; zeros are allowed
    means: NDArray[np.float32]  # (P, M, D)
    variances: NDArray[np.float32]  # (P, M, D)
    self_loops: NDArray[np.float32]  # (P,) in [0, 1)

    def __post_init__(self) -> None:
        shape = numbers("means", self.means, ("states", "Gaussians", "dimensions")).shape
        if 0 in shape:
            raise InputError(f"a model needs at least one state, Gaussian and dimension, not {shape}")
        for name, axes in (("weights", 2), ("means", 3), ("variances", 3), ("self_loops", 1)):
            object.__setattr__(self, name, frozen(numbers(name, getattr(self, name), shape[:axes]), np.float32))
        if not (self.weights.min() >= 0 and abs(self.weights.sum(1, dtype=float) - 1).max() < 1e-2):
            raise InputError("each state's weights must sum to 1, and none may be negative")
        if not -LARGEST_VALUE < self.means.min() <= self.means.max() < LARGEST_VALUE:
            raise InputError("means must be finite and within 1e15 of zero")
        if not LARGEST_VALUE**-2 < self.variances.min() <= self.variances.max() < LARGEST_VALUE**2:
            raise InputError("variances must be positive and finite, between 1e-30 and 1e30")
        if not 0 <= self.self_loops.min() <= self.self_loops.max() < 1:
            raise InputError("self_loops must lie in [0, 1)")

    def __reduce__(self) -> tuple[type[Self], tuple[NDArray[np.float32], ...]]:
        return type(self), (self.weights, self.means, self.variances, self.self_loops)

    @cached_property
    def packed(self) -> Packed:
        dim = self.means.shape[2]
        scales, shifts, centre = padded(self.means.shape), padded(self.means.shape), np.zeros(dim + PADDING, np.float32)
        np.sqrt(0.5 / self.variances, out=scales)
        # Weighted by precision, so that the Gaussians which rounding would hurt most lie near the centre.
        pull = scales * self.weights[..., None]
        centre[:dim] = np.einsum("pmd,pmd->d", pull, self.means) / np.einsum("pmd->d", pull)
        np.multiply(centre[:dim] - self.means, scales, out=shifts)
        loops = self.self_loops.astype(float)
        with np.errstate(divide="ignore"):
            constants = np.log(self.weights) + np.einsum("pmd->pm", np.log(scales)) - dim / 2 * np.log(np.pi)
            stay = np.maximum(np.log(loops), NEVER)
        return Packed(scales, shifts, constants.astype(np.float32), centre, stay, np.log1p(-loops))

    def emissions(self, frames: ArrayLike, *, n_threads: int | None = None) -> NDArray[np.float32]:
        """(T, P) log-densities of every frame in every state."""
        frames = checked_frames(frames, self.means.shape[2])
        densities = np.empty((len(frames), len(self.means)), np.float32)
        self.packed.call(frames, None, n_threads).emit(densities)
        return densities

    def log_likelihood(self, frames: ArrayLike, tokens: Tokens, *, n_threads: int | None = None) -> NDArray[np.float64]:
        """Each token's log-likelihood over all paths, -inf if it has none."""
        return self.packed.call(frames, tokens, n_threads).follow_chains(tokens)

    def viterbi(
        self, frames: ArrayLike, tokens: Tokens, *, n_threads: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """Each token's best path: its log-likelihood, and a state of the pool for each frame (-1 with no path)."""
        call = self.packed.call(frames, tokens, n_threads)
        path = np.full(tokens.first_positions[-1], -1, np.int32)
        call.want_path(path)
        return call.follow_chains(tokens), path

    def statistics(
        self,
        frames: ArrayLike,
        tokens: Tokens,
        *,
        alignment: Alignment = "baum-welch",
        second_order: bool = False,
        n_threads: int | None = None,
    ) -> Statistics:
        """Occupancies and sums of frames, with states assigned by `alignment`.

        A given alignment may come from another pool over other features; only its states are then evaluated. If
        a chain repeats a state back to back, such an alignment counts the two visits as one.
        """
        call = self.packed.call(frames, tokens, n_threads, alignment)
        occupancy, first = np.zeros(self.weights.shape), np.zeros(self.means.shape)
        second = np.zeros(self.means.shape) if second_order else None
        call.want_sums(occupancy, first, second)
        states = self._states(frames, tokens, alignment, n_threads)
        if states is None:
            likelihoods = call.follow_chains(tokens)
            has_path = likelihoods > -np.inf
            exits, total, used = self._exits(tokens, has_path), float(likelihoods[has_path].sum()), int(has_path.sum())
        else:
            total, held, exits, used = call.follow_alignment(tokens, states)
            if isinstance(alignment, str) and len(tokens.chains) > used:  # a chain may repeat a state
                has_path = tokens.lengths > 0
                has_path[has_path] = states[tokens.first_positions[:-1][has_path]] >= 0
                exits = self._exits(tokens, has_path)
            total += float((held - exits) @ self.packed.stay + exits @ self.packed.leave)
        total = total if total > NEVER / 2 else -np.inf
        return Statistics(occupancy, first, second, exits, total, len(tokens) - used)

    def frame_terms(
        self,
        frames: ArrayLike,
        tokens: Tokens,
        slopes: ArrayLike,
        offsets: ArrayLike,
        *,
        alignment: Alignment = "baum-welch",
        n_threads: int | None = None,
    ) -> NDArray[np.float64]:
        """For each of the tokens' frames, the sum over Gaussians of posterior * (slope . frame + offset).

        The posteriors are those of `statistics`, so this shares any linear function of them out among the frames.
        """
        call = self.packed.call(frames, tokens, n_threads, alignment)
        slopes = np.ascontiguousarray(numbers("slopes", slopes, self.means.shape), np.float32)
        offsets = numbers("offsets", offsets, self.weights.shape)
        centred = offsets + np.einsum("pmd,d->pm", slopes, self.packed.centre[:-PADDING])
        if not np.isfinite(centred).all():
            raise InputError("slopes and offsets must be finite")
        terms = np.zeros(tokens.first_positions[-1])
        call.want_terms(slopes, np.ascontiguousarray(centred, np.float32), terms)
        states = self._states(frames, tokens, alignment, n_threads)
        if states is None:
            call.follow_chains(tokens)
        else:
            call.follow_alignment(tokens, states)
        return terms

    def adapt(self, statistics: Statistics, tau: float) -> Self:
        """This pool with its means moved towards the data by MAP."""
        return replace(self, means=map_means(self.means, statistics.occupancy, statistics.first_order, tau))

    def _states(
        self, frames: ArrayLike, tokens: Tokens, alignment: Alignment, n_threads: int | None
    ) -> NDArray[np.int32] | None:
        """A state for each frame, or None if Baum-Welch must compute state posteriors."""
        if not isinstance(alignment, str):
            return checked_alignment(alignment, tokens, len(self.means))
        if alignment not in (names := ("baum-welch", "viterbi")):
            raise InputError(f"unknown alignment {alignment!r}{suggestion(alignment, names)}")
        if len(tokens.chains) == len(tokens) and tokens.chain_lengths.all():  # one-state chains need no search
            has_path = (self.self_loops[tokens.chains] > 0) | (tokens.lengths == 1)
            return np.repeat(np.where(has_path, tokens.chains, -1), tokens.lengths)
        return self.viterbi(frames, tokens, n_threads=n_threads)[1] if alignment == "viterbi" else None

    def _exits(self, tokens: Tokens, has_path: NDArray[np.bool_]) -> NDArray[np.int64]:
        chains = tokens.chains if has_path.all() else tokens.chains[np.repeat(has_path, tokens.chain_lengths)]
        return np.bincount(chains, minlength=len(self.means))


def checked_alignment(alignment: ArrayLike, tokens: Tokens, states: int) -> NDArray[np.int32]:
    given = numbers("alignment", alignment, (int(tokens.first_positions[-1]),), whole=True)
    if given.size and not -1 <= int(given.min()) <= int(given.max()) < states:
        raise InputError(f"the alignment's states must lie between -1 and {states - 1}")
    return frozen(given, np.int32)


def padded(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """An array of zeros, followed in memory by PADDING spare floats."""
    return np.zeros(np.prod(shape) + PADDING, np.float32)[:-PADDING].reshape(shape)


def map_means(means: ArrayLike, occupancy: ArrayLike, first_order: ArrayLike, tau: float) -> NDArray[np.float32]:
    """(first_order + tau * means) / (occupancy + tau), for one side or for leading axes of sides.

    Means are (P, M, D), occupancy (..., P, M) and first_order (..., P, M, D). A Gaussian with no data keeps its mean
    to the bit, so that such ties survive rank normalisation.
    """
    means = np.ascontiguousarray(numbers("means", means, ("states", "Gaussians", "dimensions")), np.float32)
    sides = np.shape(occupancy)[:-2]
    occupancy = numbers("occupancy", occupancy, (*sides, *means.shape[:2]))
    first_order = numbers("first_order", first_order, (*sides, *means.shape))
    if not 0 <= tau < np.inf:
        raise InputError(f"tau must be a finite number, zero or more, not {tau}")
    if not occupancy.min(initial=0) >= 0:
        raise InputError("occupancy must not be negative or NaN")
    adapted = np.empty(first_order.shape, np.float32)
    if adapted.size:
        dtype: type[np.floating] = np.float32 if first_order.dtype == np.float32 else np.float64
        rows = means.reshape(-1, means.shape[2])
        kernels.map_means(
            rows,
            np.ascontiguousarray(occupancy, dtype).reshape(-1, len(rows)),
            np.ascontiguousarray(first_order, dtype).reshape(-1, *rows.shape),
            tau,
            adapted.reshape(-1, *rows.shape),
        )
    return adapted
