"""The papers' SVM: each target speaker's few vectors against one large set of impostors."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from kwfast.acoustic.threads import thread_count
from kwfast.backend.arrays import Doubles, Floats, as_matrix, require_finite, require_positive
from kwfast.backend.dual import DualSolution, SharedImpostors
from kwfast.backend.kernels import Kernel, gram, squared_lengths
from kwfast.errors import InputError

_BLOCK = 1024  # targets or tests at a time
_DOUBLE_PRECISION_UP_TO = 1e10  # multiplications for the Gram matrix


class ImpostorSVM:
    """Trains an SVM with hinge loss and a free bias for each target, against a `background` (N, D) that all share.

    An impostor's error costs `C`, and a positive's `C * cost_factor`. `kernel` is "linear", "poly" or "rbf", with
    `degree`, `gamma` and `coef0` as in scikit-learn, except that gamma defaults to the "scale" of the background
    alone. A large float32 background is multiplied in float32, and anything else in float64.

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
        # Only the polynomial kernel depends on the origin. The others keep more digits about the mean.
        origin = np.zeros_like(mean) if kernel.name == "poly" else mean
        vectors = vectors - origin
        self._space = _Space(kernel, origin, vectors, squared_lengths(vectors))
        self._impostors = SharedImpostors(kernel.from_products(gram(vectors), *[self._space.squares] * 2))

    def train(self, targets: Iterable[ArrayLike], *, n_threads: int | None = None) -> "TrainedTargets":
        """One SVM for each target, given as its positive vectors (n, D)."""
        space = self._space
        given = [
            as_matrix(vectors, f"the vectors of target {number}", len(space.origin))
            for number, vectors in enumerate(targets)
        ]
        starts = np.cumsum([0, *map(len, given)])
        stacked = np.empty((starts[-1], len(space.origin)), space.origin.dtype)
        positives = [stacked[start:end] for start, end in pairwise(starts)]
        for number, vectors in enumerate(given):
            if len(vectors) == 0:
                raise InputError(f"target {number} has no vectors")
            require_finite(np.subtract(vectors, space.origin, out=positives[number]), f"the vectors of target {number}")

        def solve(vectors: Floats, cross: Floats) -> DualSolution:
            return self._impostors.solve(cross, space.between(vectors, vectors), C=self.C, cost_factor=self.cost_factor)

        solutions: list[DualSolution] = []
        with ThreadPoolExecutor(thread_count(n_threads)) as pool:
            for first in range(0, len(positives), _BLOCK):
                rows = starts[first : first + _BLOCK + 1]
                crosses = np.split(space.to_impostors(stacked[rows[0] : rows[-1]]), rows[1:-1] - rows[0])
                solutions += pool.map(solve, positives[first : first + _BLOCK], crosses)
        return TrainedTargets(space, positives, solutions)


@dataclass(frozen=True)
class _Space:
    """The kernel, and the impostors as seen from `origin`."""

    kernel: Kernel
    origin: Floats
    impostors: Floats
    squares: Floats

    def between(self, a: Floats, b: Floats) -> Floats:
        return self.kernel.from_products(a @ b.T, squared_lengths(a), squared_lengths(b))

    def to_impostors(self, vectors: Floats) -> Floats:
        return self.kernel.from_products(vectors @ self.impostors.T, squared_lengths(vectors), self.squares)


class TrainedTargets:
    """The SVMs of several targets. `solutions` holds the weights and bias of each."""

    def __init__(self, space: _Space, positives: list[Floats], solutions: list[DualSolution]) -> None:
        self._space, self._positives, self.solutions = space, positives, solutions

    def __len__(self) -> int:
        return len(self.solutions)

    def score(self, tests: ArrayLike) -> Doubles:
        """Decision values (targets, T) of `tests` (T, D), positive on the target's side."""
        space = self._space
        tests = as_matrix(tests, "the test vectors", len(space.origin))
        scores = np.empty((len(self), len(tests)))
        for first in range(0, len(self), _BLOCK):
            rows = slice(first, first + _BLOCK)
            self._score_block(self._positives[rows], self.solutions[rows], tests, scores[rows])
        return scores

    def _score_block(self, positives: list[Floats], solutions: list[DualSolution], tests: Floats, out: Doubles) -> None:
        space = self._space
        weights = np.zeros((len(solutions), len(space.impostors)))
        for row, solution in zip(weights, solutions, strict=True):
            row[solution.support] = solution.impostor_weights
        # Linear SVMs can be summed into one normal each, which pays once there are enough tests.
        normals = None
        if space.kernel.name == "linear" and len(tests) >= len(solutions):
            normals = weights.astype(space.origin.dtype) @ space.impostors
            for normal, vectors, solution in zip(normals, positives, solutions, strict=True):
                normal += solution.positive_weights @ vectors
        stacked = np.concatenate(positives)
        starts = np.cumsum([0] + [len(vectors) for vectors in positives[:-1]])
        own_weights = np.concatenate([solution.positive_weights for solution in solutions])[:, None]
        for first in range(0, len(tests), _BLOCK):
            block = (tests[first : first + _BLOCK] - space.origin).astype(space.origin.dtype, copy=False)
            require_finite(block, "the test vectors")
            if normals is not None:
                out[:, first : first + _BLOCK] = normals @ block.T
            else:
                own = np.add.reduceat(own_weights * space.between(stacked, block), starts)
                out[:, first : first + _BLOCK] = own + weights @ space.to_impostors(block).T
        out += [[solution.bias] for solution in solutions]
