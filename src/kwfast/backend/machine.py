"""One back end for vectors: NAP, length normalisation, and an SVM or a cosine for each target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from kwfast.backend.dual import DualSolution, SharedImpostors
from kwfast.backend.kernels import Kernel, squared_lengths
from kwfast.backend.nap import remove_directions
from kwfast.store.ragged import Ragged

Delegate = Callable[..., Any]  # calls a function on arguments, perhaps on another machine

_SPARSEST_PRODUCT = 30  # pairs for each trial, up to which one matrix product beats a dot product for each trial


def call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def inverse_lengths(squares: np.ndarray) -> np.ndarray:
    """What scales vectors to length 1. One that is all but zero is left short."""
    return 1 / np.sqrt(np.maximum(squares, 1e-8))


@dataclass(frozen=True)
class Planes:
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


@dataclass(frozen=True)
class Rule:
    """How targets are trained."""

    kernel: Kernel
    svm: bool
    length_norm: bool
    pooled: bool  # whether a target's examples are averaged into one
    C: float
    cost_factor: float


@dataclass(frozen=True)
class Machine:
    """The impostors are kept outside, before NAP, so that machines with different NAPs share them.

    That works because the product of two vectors is the same whether one or both have been projected.
    """

    rule: Rule
    directions: np.ndarray  # (corank, D)
    usable: np.ndarray  # which impostors have data here
    scales: np.ndarray  # of each usable impostor after NAP
    products: np.ndarray  # between usable impostors, after NAP and scaling

    @classmethod
    def fit(
        cls, rule: Rule, directions: np.ndarray, impostors: np.ndarray, usable: np.ndarray, gram: np.ndarray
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
    ) -> Planes:
        """A target for each member of `examples`, trained without the impostors numbered in its `left_out`."""
        positives = Ragged(self.project(examples.values)[0], examples.offsets)
        if self.rule.pooled or not self.rule.svm:
            positives = self._pool(positives)
        heard = np.flatnonzero(positives.sizes).tolist() if len(self.usable) or not self.rule.svm else []
        own = np.full(len(positives.values), 0 if self.rule.svm else 1, np.float32)
        weights = np.zeros((len(positives), len(impostors) if self.rule.svm else 0), np.float32)
        biases = np.full(len(positives), np.nan)
        biases[heard] = 0
        if self.rule.svm and len(heard):
            cross = Ragged(self._to_impostors(positives.values, impostors), positives.offsets)
            problems = [
                (cross[i], self._between(positives[i]), np.flatnonzero(np.isin(self.usable, left_out[i])))
                for i in heard
            ]
            for i, solution in zip(heard, delegate(_solve, self._solver, self.rule, problems), strict=True):
                if solution is None:
                    biases[i] = np.nan
                    continue
                own[positives.offsets[i] : positives.offsets[i + 1]] = solution.positive_weights
                weights[i, self.usable[solution.support]] = solution.impostor_weights * self.scales[solution.support]
                biases[i] = solution.bias
        supporting = weights != 0
        support = Ragged.sized(supporting.nonzero()[1].astype(np.int32), supporting.sum(axis=1))
        own_weights = Ragged(own, positives.offsets)
        if self.rule.kernel.name != "linear":
            weights[:, self.usable] /= self.scales
            return Planes(positives, own_weights, weights, biases, support)
        normals = _weighted_sums(weights, support, impostors)
        if len(self.directions):
            remove_directions(normals, self.directions)
        for i in heard:
            normals[i] += own_weights[i] @ positives[i]
        return Planes.of_rows(normals, biases, support)

    def score(
        self, planes: Planes, projected: np.ndarray, impostors: np.ndarray, targets: np.ndarray, tests: np.ndarray
    ) -> np.ndarray:
        """The (T,) scores of `planes[targets[t]]` on the test vectors `projected[tests[t]]`."""
        if self.rule.kernel.name == "linear":
            return _paired_products(planes.rows.values, projected, targets, tests) + planes.biases[targets]
        rows, trials = planes.rows.rows(targets)
        values = self.rule.kernel.from_products(
            planes.rows.values @ projected.T, squared_lengths(planes.rows.values), squared_lengths(projected)
        )
        own = np.bincount(trials, planes.row_weights.values[rows] * values[rows, tests[trials]], len(targets))
        weights, to_impostors = planes.impostor_weights[:, self.usable], self._to_impostors(projected, impostors)
        return own + _paired_products(weights, to_impostors, targets, tests) + planes.biases[targets]

    def _pool(self, positives: Ragged) -> Ragged:
        heard = np.flatnonzero(positives.sizes).tolist()
        means = np.array([positives[i].mean(axis=0) for i in heard], np.float32).reshape(-1, positives.values.shape[1])
        if self.rule.length_norm:
            means *= inverse_lengths(squared_lengths(means))[:, None]
        return Ragged.sized(means, positives.sizes > 0)

    def _between(self, vectors: np.ndarray) -> np.ndarray:
        squares = squared_lengths(vectors)
        return self.rule.kernel.from_products(vectors @ vectors.T, squares, squares)

    def _to_impostors(self, projected: np.ndarray, impostors: np.ndarray) -> np.ndarray:
        products = (projected @ impostors.T)[:, self.usable] * self.scales
        return self.rule.kernel.from_products(products, squared_lengths(projected), self.products.diagonal())


def _solve(
    solver: SharedImpostors, rule: Rule, problems: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
) -> list[DualSolution | None]:
    """None for a target that has no impostor left."""
    return [
        solver.solve(cross, own, C=rule.C, cost_factor=rule.cost_factor, exclude=excluded if len(excluded) else None)
        if len(excluded) < cross.shape[1]
        else None
        for cross, own, excluded in problems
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
