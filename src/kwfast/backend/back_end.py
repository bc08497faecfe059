"""One back end for vectors: NAP, length normalisation, and an SVM or a cosine for each target."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from kwfast.backend.dual import DualSolution, SharedImpostors
from kwfast.backend.kernels import Kernel, squared_lengths
from kwfast.backend.nap import remove_directions
from kwfast.store import schema
from kwfast.store.ragged import Ragged

Delegate = Callable[..., Any]  # calls a function on arguments, perhaps on another machine

_log = logging.getLogger(__name__)
_SPARSEST_PRODUCT = 30  # scoring all pairs at once is faster than trial by trial if one pair in this many is a trial


def call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def inverse_lengths(squares: np.ndarray) -> np.ndarray:
    """The factors that scale vectors to length 1, from their squared lengths. A near-zero vector stays short."""
    return 1 / np.sqrt(np.maximum(squares, 1e-8))


@schema.stored(schema.SPEAKER_MODELS)
class SpeakerModels:
    """A batch of trained targets.

    A score is the sum of weight x kernel over a target's own rows and over the impostors, plus its bias. A linear
    target needs just one row, its plane's normal, and no impostor weights.
    """

    rows: Ragged  # (rows, D)
    row_weights: Ragged
    impostor_weights: np.ndarray  # (targets, impostors or 0)
    biases: np.ndarray  # NaN for a target that had no examples
    support: Ragged  # the impostors that each target depends on

    @classmethod
    def of_rows(cls, rows: np.ndarray, biases: np.ndarray, support: Ragged | None = None) -> Self:
        each, none = np.ones(len(rows), np.int64), np.zeros(len(rows), np.int64)
        support = support or Ragged.sized(np.zeros(0, np.int32), none)
        weights = Ragged.sized(np.ones(len(rows), np.float32), each)
        return cls(Ragged.sized(rows, each), weights, np.zeros((len(rows), 0), np.float32), biases, support)


@schema.stored(schema.TRAINING_RULE)
class TrainingRule:
    """How targets are trained."""

    kernel: Kernel
    svm: bool
    length_norm: bool
    pooled: bool  # whether a target's examples are averaged into one
    C: float
    cost_factor: float


@schema.stored(schema.BACK_END, nap_directions="directions")
class BackEnd:
    """Trains and scores targets. Its methods take the impostors as an argument, as they were before NAP.

    Back ends with different NAPs can so share one copy. Projecting one vector of a dot product is enough.
    """

    rule: TrainingRule
    directions: np.ndarray  # (corank, D)
    usable: np.ndarray  # which impostors have data here
    scales: np.ndarray  # of each usable impostor after NAP
    products: np.ndarray  # between usable impostors, after NAP and scaling

    @classmethod
    def fit(
        cls, rule: TrainingRule, directions: np.ndarray, impostors: np.ndarray, usable: np.ndarray, gram: np.ndarray
    ) -> Self:
        """`gram` holds the products of all the (N, D) impostors, and `usable` the numbers of those to use."""
        nuisance = (impostors @ directions.T)[usable]
        products = gram[np.ix_(usable, usable)] - nuisance @ nuisance.T
        scales = inverse_lengths(products.diagonal()) if rule.length_norm else np.ones(len(usable), np.float32)
        products *= np.outer(scales, scales)
        return cls(rule, directions, usable, scales, products)

    @cached_property
    def _solver(self) -> SharedImpostors:
        squares = self.products.diagonal()
        return SharedImpostors(self.rule.kernel.from_products(self.products, squares, squares))

    def project(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, D) vectors after NAP and length normalisation, and the (n,) factors of the latter."""
        projected = vectors.copy()
        if len(self.directions):
            remove_directions(projected, self.directions)
        if not self.rule.length_norm:
            return projected, np.ones(len(vectors), np.float32)
        factors = inverse_lengths(squared_lengths(projected))
        projected *= factors[:, None]
        return projected, factors

    def train(
        self, examples: Ragged, impostors: np.ndarray, left_out: Sequence[np.ndarray], delegate: Delegate = call_here
    ) -> SpeakerModels:
        """A target for each member of `examples`, trained without the impostors numbered in its `left_out`."""
        positives = Ragged(self.project(examples.values)[0], examples.offsets)
        if self.rule.pooled or not self.rule.svm:
            positives = self._pool(positives)
        if self.rule.svm:
            return self.collapse(self.solve(positives, impostors, left_out, delegate), impostors)
        means = np.zeros((len(positives), impostors.shape[1]), positives.values.dtype)
        means[positives.sizes > 0] = positives.values
        return SpeakerModels.of_rows(means, np.where(positives.sizes > 0, 0, np.nan))

    def solve(
        self, positives: Ragged, impostors: np.ndarray, left_out: Sequence[np.ndarray], delegate: Delegate
    ) -> SpeakerModels:
        """The SVMs of projected `positives`, as weights of the support vectors. Logs how many liblinear trained."""
        cross = Ragged(self._to_impostors(positives.values, impostors), positives.offsets)
        excluded = [np.flatnonzero(np.isin(self.usable, numbers)) for numbers in left_out]
        trainable = [i for i, size in enumerate(positives.sizes) if size and len(excluded[i]) < len(self.usable)]
        problems = [(cross[i], self._between(positives[i], positives[i]), excluded[i]) for i in trainable]
        solutions = delegate(_solve, self._solver, self.rule, problems) if problems else []
        kept = sum(solution.by_liblinear for solution in solutions)
        _log.debug("SVMs trained: %d by liblinear, %d by the fallback solver", kept, len(solutions) - kept)

        own = Ragged(np.zeros(len(positives.values), impostors.dtype), positives.offsets)
        weights, biases = np.zeros((len(positives), len(impostors)), impostors.dtype), np.full(len(positives), np.nan)
        for i, solution in zip(trainable, solutions, strict=True):
            own[i][:], biases[i] = solution.positive_weights, solution.bias
            weights[i, self.usable[solution.support]] = solution.impostor_weights
        support = Ragged.sized(weights.nonzero()[1].astype(np.int32), np.count_nonzero(weights, axis=1))
        return SpeakerModels(positives, own, weights, biases, support)

    def collapse(self, models: SpeakerModels, impostors: np.ndarray) -> SpeakerModels:
        """What `solve` returned, ready for `score`: each linear SVM's support vectors are summed into its normal."""
        if self.rule.kernel.name != "linear":
            return models
        weights = models.impostor_weights.copy()
        weights[:, self.usable] *= self.scales
        normals = _weighted_sums(weights, models.support, impostors)
        if len(self.directions):
            remove_directions(normals, self.directions)
        for i, normal in enumerate(normals):
            normal += models.row_weights[i] @ models.rows[i]
        return SpeakerModels.of_rows(normals, models.biases, models.support)

    def score(
        self,
        models: SpeakerModels,
        projected: np.ndarray,
        impostors: np.ndarray,
        targets: np.ndarray,
        tests: np.ndarray,
    ) -> np.ndarray:
        """The (T,) scores of `models[targets[t]]` on the test vectors `projected[tests[t]]`."""
        if self.rule.kernel.name == "linear":
            return _paired_products(models.rows.values, projected, targets, tests) + models.biases[targets]
        rows, trials = models.rows.rows(targets)
        values = self._between(models.rows.values, projected)
        own = np.bincount(trials, models.row_weights.values[rows] * values[rows, tests[trials]], len(targets))
        weights, to_impostors = models.impostor_weights[:, self.usable], self._to_impostors(projected, impostors)
        return own + _paired_products(weights, to_impostors, targets, tests) + models.biases[targets]

    def _pool(self, positives: Ragged) -> Ragged:
        present = np.flatnonzero(positives.sizes).tolist()
        means = np.array([positives[i].mean(axis=0) for i in present], np.float32).reshape(
            -1, positives.values.shape[1]
        )
        if self.rule.length_norm:
            means *= inverse_lengths(squared_lengths(means))[:, None]
        return Ragged.sized(means, positives.sizes > 0)

    def _between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.rule.kernel.from_products(a @ b.T, squared_lengths(a), squared_lengths(b))

    def _to_impostors(self, projected: np.ndarray, impostors: np.ndarray) -> np.ndarray:
        products = (projected @ impostors.T)[:, self.usable] * self.scales
        return self.rule.kernel.from_products(products, squared_lengths(projected), self.products.diagonal())


def _solve(solver: SharedImpostors, rule: TrainingRule, problems: list[tuple[np.ndarray, ...]]) -> list[DualSolution]:
    return [
        solver.solve(cross, own, C=rule.C, cost_factor=rule.cost_factor, exclude=out) for cross, own, out in problems
    ]


def _weighted_sums(weights: np.ndarray, support: Ragged, impostors: np.ndarray) -> np.ndarray:
    """`weights @ impostors`, reading only the support vectors when they are few."""
    if len(support.values) >= len(impostors) > 0:
        return weights @ impostors
    sums = np.empty((len(weights), impostors.shape[1]), impostors.dtype)
    for i, row in enumerate(weights):
        sums[i] = row[support[i]] @ impostors[support[i]]
    return sums


def _paired_products(a: np.ndarray, b: np.ndarray, in_a: np.ndarray, in_b: np.ndarray) -> np.ndarray:
    """The product of `a[in_a[t]]` and `b[in_b[t]]` for each t."""
    if len(a) * len(b) <= _SPARSEST_PRODUCT * len(in_a) and len(in_a) >= len(a):
        return (a @ b.T)[in_a, in_b]
    return np.array([a[i] @ b[j] for i, j in zip(in_a.tolist(), in_b.tolist(), strict=True)])
