"""The papers' SVM: each target speaker's few vectors against one large set of impostors."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kwfast.acoustic.threads import thread_count
from kwfast.backend.arrays import Doubles, as_matrix, require_finite, require_positive
from kwfast.backend.back_end import BackEnd, SpeakerModels, TrainingRule
from kwfast.backend.kernels import Kernel, gram
from kwfast.errors import InputError
from kwfast.store.ragged import Ragged

_BLOCK = 1024  # targets or tests at a time
_DOUBLE_PRECISION_UP_TO = 1e10  # multiplications for the Gram matrix


class ImpostorSVM:
    """Trains an SVM with hinge loss and a free bias for each target, against impostors that all targets share.

    Parameters
    ----------
    background : array of (N, D)
        The impostors. A large float32 array is multiplied in float32, and anything else in float64.
    C, cost_factor : float
        An impostor's error costs `C`, and a positive's `C * cost_factor`.
    kernel : "linear", "poly" or "rbf"
        As in scikit-learn.
    degree, gamma, coef0
        As in scikit-learn, except that gamma defaults to the "scale" of the background alone.

    Examples
    --------
    >>> svm = ImpostorSVM([[0.0, 1.0], [0.0, -1.0]])
    >>> svm.train([[[2.0, 0.0]]]).score([[2.0, 0.0], [0.0, 5.0]]).round(3).tolist()
    [[1.0, -1.0]]
    """

    def __init__(
        self,
        background: ArrayLike,
        C: float = 1.0,
        *,
        cost_factor: float = 1.0,
        kernel: str | Kernel = "linear",
        degree: int = 3,
        gamma: float | None = None,
        coef0: float = 0.0,
    ) -> None:
        require_positive(C=C, cost_factor=cost_factor)
        vectors = as_matrix(background, "the background vectors")
        if len(vectors) == 0:
            raise InputError("an SVM needs at least one background vector")
        if vectors.size * len(vectors) <= _DOUBLE_PRECISION_UP_TO:
            vectors = vectors.astype(np.float64, copy=False)
        mean = vectors.mean(axis=0)
        require_finite(mean, "the background vectors")
        if not isinstance(kernel, Kernel):
            if gamma is None:
                gamma = 1.0 if kernel == "linear" else 1 / (vectors.shape[1] * float(vectors.var()) or 1.0)
            kernel = Kernel(kernel, degree, gamma, coef0)
        self.C, self.cost_factor = C, cost_factor
        # Centring preserves precision, and changes no kernel's SVM except the polynomial one's.
        self._origin = np.zeros_like(mean) if kernel.name == "poly" else mean
        self._impostors = vectors - self._origin
        rule = TrainingRule(kernel, svm=True, length_norm=False, pooled=False, C=C, cost_factor=cost_factor)
        no_nap, everyone = np.zeros((0, len(mean)), mean.dtype), np.arange(len(vectors))
        self._back_end = BackEnd(rule, no_nap, everyone, np.ones(len(vectors), mean.dtype), gram(self._impostors))

    def train(self, targets: Iterable[ArrayLike], *, n_threads: int | None = None) -> "TrainedTargets":
        """Train one SVM for each target.

        Parameters
        ----------
        targets : iterable of arrays of (n, D)
            Each target's positive vectors.
        n_threads : int, optional
            By default OMP_NUM_THREADS, or else every core.

        Returns
        -------
        TrainedTargets
            Its `score(tests)` gives decision values of (targets, tests).
        """
        given = [self._centred(vectors, f"the vectors of target {number}") for number, vectors in enumerate(targets)]
        if 0 in (sizes := list(map(len, given))):
            raise InputError(f"target {sizes.index(0)} has no vectors")
        blocks = []
        with ThreadPoolExecutor(thread_count(n_threads)) as pool:

            def in_threads(
                solve: Callable[..., Any], solver: Any, rule: TrainingRule, problems: list[Any]
            ) -> list[Any]:
                return [each for (each,) in pool.map(partial(solve, solver, rule), ([each] for each in problems))]

            for first in range(0, len(given), _BLOCK):
                positives = Ragged.of(given[first : first + _BLOCK])
                blocks.append(
                    self._back_end.solve(positives, self._impostors, [np.zeros(0)] * len(positives), in_threads)
                )
        return TrainedTargets(self, blocks)

    def _centred(self, vectors: ArrayLike, what: str) -> np.ndarray:
        centred = (as_matrix(vectors, what, len(self._origin)) - self._origin).astype(self._origin.dtype, copy=False)
        require_finite(centred, what)
        return centred


class TrainedTargets:
    """The SVMs of several targets."""

    def __init__(self, svm: ImpostorSVM, blocks: list[SpeakerModels]) -> None:
        self._svm, self._blocks = svm, blocks

    def __len__(self) -> int:
        return sum(len(block.biases) for block in self._blocks)

    @cached_property
    def _collapsed(self) -> list[SpeakerModels]:
        return [self._svm._back_end.collapse(block, self._svm._impostors) for block in self._blocks]

    def score(self, tests: ArrayLike) -> Doubles:
        """Decision values (targets, T) of `tests` (T, D), positive on the target's side."""
        svm = self._svm
        tests = as_matrix(tests, "the test vectors", len(svm._origin))
        scores = np.empty((len(self), len(tests)))
        for first in range(0, len(tests), _BLOCK):
            vectors = svm._centred(tests[first : first + _BLOCK], "the test vectors")
            for row, models in zip(range(0, len(self), _BLOCK), self._collapsed, strict=True):
                out = scores[row : row + _BLOCK, first : first + _BLOCK]
                trials = np.indices(out.shape).reshape(2, -1)
                out[:] = svm._back_end.score(models, vectors, svm._impostors, *trials).reshape(out.shape)
        return scores
