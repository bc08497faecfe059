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
    `1 - self_loops[-1]` as in HTK. A sequence with fewer frames than states keeps its place, with a likelihood of
    -inf, states of -1 and no statistics. Results are the same to the bit for any `n_threads`.

    Parameters
    ----------
    weights : array of (S, M)
        Each row sums to 1.
    means, variances : arrays of (S, M, D)
        The variances are positive.
    self_loops : array of (S,)
        The probability of staying in each state, in [0, 1).

    Examples
    --------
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
        """Train from a flat start, splitting Gaussians as it goes.

        Parameters
        ----------
        frames : array of (sum(lengths), D)
            The sequences, laid end to end.
        lengths : array of int, optional
            The frames of each sequence. By default all are one.
        states, gaussians : int
            S, and M in each state.
        iterations : int
            The rounds of Baum-Welch at the end.
        n_threads : int, optional
            By default OMP_NUM_THREADS, or else every core.

        Returns
        -------
        HMM
            The trained model.
        """
        frames, tokens = _sequences(frames, lengths, max(states, 0))
        return cls._of(train_pool(frames, tokens, states, gaussians, iterations=iterations, n_threads=n_threads))

    @classmethod
    def _of(cls, pool: StatePool) -> Self:
        return cls(pool.weights, pool.means, pool.variances, pool.self_loops)

    @property
    def weights(self) -> NDArray[np.float32]:
        """The mixture weights, (S, M)."""
        return self._pool.weights

    @property
    def means(self) -> NDArray[np.float32]:
        """The means, (S, M, D)."""
        return self._pool.means

    @property
    def variances(self) -> NDArray[np.float32]:
        """The variances, (S, M, D)."""
        return self._pool.variances

    @property
    def self_loops(self) -> NDArray[np.float32]:
        """The probability of staying in each state, (S,)."""
        return self._pool.self_loops

    def __repr__(self) -> str:
        return "<HMM of {} states, {} Gaussians and {} dimensions>".format(*self.means.shape)

    def log_likelihood(
        self, frames: ArrayLike, lengths: ArrayLike | None = None, *, n_threads: int | None = None
    ) -> NDArray[np.float64]:
        """Run the forward algorithm.

        Parameters
        ----------
        frames, lengths, n_threads
            As for `fit`.

        Returns
        -------
        array
            Each sequence's log-likelihood, over all paths.
        """
        return self._pool.log_likelihood(*_sequences(frames, lengths, len(self.means)), n_threads=n_threads)

    def viterbi(
        self, frames: ArrayLike, lengths: ArrayLike | None = None, *, n_threads: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """Find each sequence's best path.

        Parameters
        ----------
        frames, lengths, n_threads
            As for `fit`.

        Returns
        -------
        scores : array
            Each path's log-likelihood.
        states : array of int
            The state of each frame.
        """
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
        """Sum what adaptation and training need, over all the sequences.

        Parameters
        ----------
        frames, lengths, n_threads
            As for `fit`.
        alignment : "baum-welch" or "viterbi"
            Whether a frame is shared among states, or given to the one on the best path.
        second_order : bool
            Also sum the squares.

        Returns
        -------
        Statistics
            `occupancy` (S, M) and `first_order` (S, M, D), not centred.
        """
        frames, tokens = _sequences(frames, lengths, len(self.means))
        return self._pool.statistics(
            frames, tokens, alignment=alignment, second_order=second_order, n_threads=n_threads
        )

    def adapt(self, statistics: Statistics, tau: float = 16.0) -> Self:
        """Adapt the means by MAP.

        Parameters
        ----------
        statistics : Statistics
            From `statistics`.
        tau : float
            How many frames the present means count as.

        Returns
        -------
        HMM
            A new one, with means of (first_order + tau * means) / (occupancy + tau).
        """
        return self._of(self._pool.adapt(statistics, tau))


def _sequences(frames: ArrayLike, lengths: ArrayLike | None, states: int) -> tuple[NDArray[np.floating], Tokens]:
    frames = checked_frames(frames, "dimensions")
    lengths = numbers("lengths", [len(frames)] if lengths is None else lengths, ("sequences",), whole=True)
    if (total := lengths.sum()) != len(frames):
        raise InputError(f"the lengths add up to {total}, and there are {len(frames)} frames")
    return frames, Tokens.one_chain(lengths.cumsum() - lengths, lengths, states)
