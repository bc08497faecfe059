"""Many SVMs (hinge loss, free bias) against the same impostors, whose Gram matrix is computed once.

Only a few hundred impostors support any one SVM. A rough solution on a growing working set finds them, liblinear
trains on those, and the Gram matrix then shows whether any other impostor lies inside the margin.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.dual import add_rows, working_gram
from kwfast.backend.arrays import Doubles, Indices, as_matrix, require_finite, require_positive
from kwfast.backend.working_set import WorkingSet
from kwfast.errors import InputError

# How far a margin may be off, as a share of the distance between the classes' decision values.
_ROUGH, _EXACT = 1e-3, 1e-6
_BATCH = 192  # impostors that join a small working set at once
_ROUGH_ROUNDS = 8


@dataclass(frozen=True)
class DualSolution:
    """decision(x) = positive_weights . k(positives, x) + impostor_weights . k(impostors[support], x) + bias."""

    support: Indices
    impostor_weights: Doubles  # negative
    positive_weights: Doubles
    bias: float


class SharedImpostors:
    """The impostors' kernel matrix (N, N), which is not copied. Any number of threads may `solve` at once."""

    def __init__(self, gram: ArrayLike) -> None:
        self.gram = np.ascontiguousarray(as_matrix(gram, "the impostors' Gram matrix"))
        if self.gram.shape[0] != self.gram.shape[1]:
            raise InputError(f"the impostors' Gram matrix must be square, not {self.gram.shape}")
        self._means = self.gram.mean(axis=1, dtype=np.float64)
        require_finite(self._means, "the impostors' kernel values")
        self._mean_square = float(self.gram.diagonal().mean(dtype=np.float64))

    def solve(
        self,
        cross: ArrayLike,
        own: ArrayLike,
        *,
        C: float = 1.0,
        cost_factor: float = 1.0,
        exclude: ArrayLike | None = None,
    ) -> DualSolution:
        """The SVM of n positives, from their kernel with the impostors (n, N) and with each other (n, n).

        An impostor's error costs `C`, a positive's `C * cost_factor`. The impostors numbered in `exclude` take no part.
        """
        require_positive(C=C, cost_factor=cost_factor)
        cross, own, usable = self._checked(cross, own, exclude)
        n, costs = len(own), (C * cost_factor, C)
        closeness = cross.mean(axis=0)
        # At a small scale or a low cost the decision values stay far short of the margins.
        mean_squared_distance = own.trace() / n - 2 * closeness.mean() + self._mean_square
        reach = min(1.0, max(1e-8, min(n * costs[0], len(usable) * C) * mean_squared_distance / 2))

        weights = np.zeros(n + len(usable))  # the positives', then all the impostors'

        def improve(chosen: Indices, stage: str) -> Doubles:
            """Solve with these impostors, and return each impostor's decision value without the bias."""
            places = np.concatenate([np.arange(n), n + chosen])
            problem = WorkingSet(working_gram(self.gram, cross, own, chosen), n, costs, weights[places])
            if stage != "finish":
                problem.descend(_ROUGH * reach)
            if stage == "train":
                problem.train(_EXACT * reach)
            if stage != "rough":
                problem.finish(_EXACT * reach)
            weights[places] = problem.weights
            values, support = weights[:n] @ cross, np.flatnonzero(weights[n:])
            add_rows(self.gram, support, weights[n + support], values)
            return values

        chosen = np.sort(_largest(closeness - self._means, np.flatnonzero(usable), _BATCH))
        for _ in range(_ROUGH_ROUNDS):
            values = improve(chosen, "rough")
            chosen, missed = _next_set(values, weights[n:], usable, chosen, _ROUGH * reach)
            if missed <= len(chosen) // 8:
                break
        stage = "train"
        while True:
            values = improve(chosen, stage)
            wider, missed = _next_set(values, weights[n:], usable, chosen, _EXACT * reach)
            if missed == 0:
                break
            chosen, stage = np.union1d(chosen, wider), "finish"

        support = np.flatnonzero(weights[n:])
        own_values = own @ weights[:n] + cross[:, support] @ weights[n + support]
        bias = _bias(weights[:n], 1 - own_values, weights[n:][usable], -1 - values[usable], costs)
        return DualSolution(support, weights[n + support], weights[:n].copy(), bias)

    def _checked(
        self, cross: ArrayLike, own: ArrayLike, exclude: ArrayLike | None
    ) -> tuple[Doubles, Doubles, np.ndarray]:
        cross = np.ascontiguousarray(as_matrix(cross, "the positives' kernel values", len(self.gram)), np.float64)
        own = np.ascontiguousarray(as_matrix(own, "the positives' own kernel"), np.float64)
        if own.shape != (len(cross), len(cross)):
            raise InputError(f"the own kernel of {len(cross)} positives cannot have the shape {own.shape}")
        require_finite(cross, "the positives' kernel values")
        require_finite(own, "the positives' kernel values")
        usable = np.ones(len(self.gram), np.bool_)
        if exclude is not None:
            usable[np.asarray(exclude, np.intp)] = False
        if not usable.any():
            raise InputError("every impostor is excluded, and an SVM needs at least one")
        return cross, own, usable


def _largest(values: Doubles, among: Indices, count: int) -> Indices:
    return among if len(among) <= count else among[np.argpartition(values[among], -count)[-count:]]


def _next_set(
    values: Doubles, weights: Doubles, usable: np.ndarray, chosen: Indices, tolerance: float
) -> tuple[Indices, int]:
    """The impostors that support, or nearly do, or should; and how many of the last were not `chosen`."""
    supports = weights < 0
    edge = values[supports].min()
    candidates = np.flatnonzero((values > edge - 2 * tolerance) & usable & ~supports)
    inside = (values > edge + tolerance) & usable
    inside[chosen] = False
    supports[_largest(values, candidates, max(_BATCH, np.count_nonzero(supports)))] = True
    return np.flatnonzero(supports), int(np.count_nonzero(inside))


def _bias(
    own_weights: Doubles, own_residuals: Doubles, weights: Doubles, residuals: Doubles, costs: tuple[float, float]
) -> float:
    """The middle of the range of optimal biases, which is one point if any weight lies strictly within its bounds."""
    near = 1e-9 * own_weights.max()
    least = max(own_residuals[own_weights < costs[0] - near].max(initial=-np.inf), residuals[weights < -near].max())
    most = min(own_residuals[own_weights > near].min(), residuals[weights > near - costs[1]].min(initial=np.inf))
    return float(least + most) / 2
