"""One left-to-right HMM over sequences laid end to end: the kernels on their own."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kwfast.acoustic.arrays import checked_frames, numbers
from kwfast.acoustic.pool import StatePool, Statistics
from kwfast.acoustic.tokens import Tokens
from kwfast.acoustic.training import train_pool
from kwfast.errors import InputError


class HMM:
    """A left-to-right HMM without skips, whose S states are mixtures of M diagonal Gaussians in D dimensions.

    A GMM is the case of one state. A path starts in the first state and leaves from the last, paying
    `1 - self_loops[-1]` as in HTK. Methods take `frames` of shape (sum(lengths), D); without `lengths` they are one
    sequence. A sequence with fewer frames than states keeps its place, with a likelihood of -inf, states of -1 and
    no statistics. Results are the same to the bit for any `n_threads`.

    Args:
        weights: (S, M), each row summing to 1.
        means: (S, M, D).
        variances: (S, M, D), positive.
        self_loops: (S,) probabilities of staying, in [0, 1).

    Example:
        >>> hmm = HMM([[1.0], [1.0]], [[[0.0]], [[5.0]]], [[[1.0]], [[1.0]]], [0.5, 0.5])
        >>> hmm.viterbi([[0.1], [-0.2], [4.9]])[1].tolist()
        [0, 0, 1]
    """

    def __init__(self, weights: ArrayLike, means: ArrayLike, variances: ArrayLike, self_loops: ArrayLike) -> None:
        self._pool = StatePool(weights, means, variances, self_loops)  # type: ignore[arg-type]

    @classmethod
    def fit(
        cls,
        frames: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        states: int,
        gaussians: int,
        iterations: int = 10,
        n_threads: int | None = None,
    ) -> Self:
        """Trains from a flat start, splitting Gaussians, and ends with `iterations` rounds of Baum-Welch."""
        frames, tokens = _sequences(frames, lengths, max(states, 0))
        return cls._of(train_pool(frames, tokens, states, gaussians, iterations=iterations, n_threads=n_threads))

    @classmethod
    def _of(cls, pool: StatePool) -> Self:
        return cls(pool.weights, pool.means, pool.variances, pool.self_loops)

    @property
    def weights(self) -> NDArray[np.float32]:
        return self._pool.weights

    @property
    def means(self) -> NDArray[np.float32]:
        return self._pool.means

    @property
    def variances(self) -> NDArray[np.float32]:
        return self._pool.variances

    @property
    def self_loops(self) -> NDArray[np.float32]:
        return self._pool.self_loops

    def __repr__(self) -> str:
        return "<HMM of {} states, {} Gaussians and {} dimensions>".format(*self.means.shape)

    def log_likelihood(
        self, frames: ArrayLike, lengths: ArrayLike | None = None, *, n_threads: int | None = None
    ) -> NDArray[np.float64]:
        """Each sequence's log-likelihood, over all paths."""
        return self._pool.log_likelihood(*_sequences(frames, lengths, len(self.means)), n_threads=n_threads)

    def viterbi(
        self, frames: ArrayLike, lengths: ArrayLike | None = None, *, n_threads: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """The log-likelihood of each sequence's best path, and the state of each frame."""
        return self._pool.viterbi(*_sequences(frames, lengths, len(self.means)), n_threads=n_threads)

    def statistics(
        self,
        frames: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        alignment: Literal["baum-welch", "viterbi"] = "baum-welch",
        second_order: bool = False,
        n_threads: int | None = None,
    ) -> Statistics:
        """`.occupancy` (S, M) and `.first_order` (S, M, D), not centred, summed over all the sequences."""
        frames, tokens = _sequences(frames, lengths, len(self.means))
        return self._pool.statistics(
            frames, tokens, alignment=alignment, second_order=second_order, n_threads=n_threads
        )

    def adapt(self, statistics: Statistics, tau: float = 16.0) -> Self:
        """A new HMM with means (first_order + tau * means) / (occupancy + tau): MAP adaptation."""
        return self._of(self._pool.adapt(statistics, tau))


def _sequences(frames: ArrayLike, lengths: ArrayLike | None, states: int) -> tuple[NDArray[np.floating], Tokens]:
    frames = checked_frames(frames, "dimensions")
    lengths = numbers("lengths", [len(frames)] if lengths is None else lengths, ("sequences",), whole=True)
    if (total := lengths.sum()) != len(frames):
        raise InputError(f"the lengths add up to {total}, and there are {len(frames)} frames")
    return frames, Tokens.one_chain(lengths.cumsum() - lengths, lengths, states)
