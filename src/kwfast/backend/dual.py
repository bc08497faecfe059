"""Many SVMs (hinge loss, free bias) against the same impostors, whose Gram matrix is computed once.

Only a few hundred impostors support any one SVM. A rough solution on a growing working set finds them, liblinear
trains on those, and the Gram matrix then shows whether any other impostor lies inside the margin.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.dual import add_rows, working_gram
from kwfast.backend.arrays import Doubles, Floats, Indices, Mask, as_matrix, require_finite, require_positive
from kwfast.backend.working_set import WorkingSet
from kwfast.errors import InputError

# How far a margin may be off, as a share of the distance between the classes' decision values.
_ROUGH, _EXACT = 1e-4, 1e-6
_BATCH = 192  # impostors that join a small working set at once
_ROUGH_ROUNDS = 8
_NEAR = 1e-9  # of the largest weight; rounding may leave one this far from its bound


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
        # At a small scale or a low cost the decision values stay far short of the margins.
        closeness = cross.mean(axis=0)
        mean_squared_distance = own.trace() / len(own) - 2 * closeness.mean() + self._mean_square
        total_weight = C * min(len(own) * cost_factor, len(usable))
        reach = min(1.0, max(1e-8, total_weight * mean_squared_distance / 2))
        rough, exact = _ROUGH * reach, _EXACT * reach

        target = _Target(self.gram, cross, own, usable, (C * cost_factor, C))
        chosen = np.sort(_largest(closeness - self._means, np.flatnonzero(usable), _BATCH))
        for _ in range(_ROUGH_ROUNDS):
            with target.working_on(chosen) as problem:
                problem.descend(rough)
            missed = target.count_missed(chosen, rough)
            chosen = target.likely_support(rough)
            if missed <= len(chosen) // 8:
                break
        with target.working_on(chosen) as problem:
            problem.descend(rough)
            problem.train(rough, exact)
            problem.finish(exact)
        while target.count_missed(chosen, exact):
            chosen = np.union1d(chosen, target.likely_support(exact, ignoring=chosen))
            with target.working_on(chosen) as problem:
                problem.finish(exact)
        return target.solution()

    def _checked(self, cross: ArrayLike, own: ArrayLike, exclude: ArrayLike | None) -> tuple[Doubles, Doubles, Mask]:
        cross = np.ascontiguousarray(as_matrix(cross, "the positives' kernel values", len(self.gram)), np.float64)
        own = np.ascontiguousarray(as_matrix(own, "the positives' own kernel"), np.float64)
        if len(cross) == 0:
            raise InputError("an SVM needs at least one positive")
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


class _Target:
    """One SVM in the making. A residual is a label minus the decision value without the bias."""

    def __init__(self, gram: Floats, cross: Doubles, own: Doubles, usable: Mask, costs: tuple[float, float]) -> None:
        self.gram, self.cross, self.own, self.usable, self.costs = gram, cross, own, usable, costs
        self.own_weights, self.weights = np.zeros(len(own)), np.zeros(len(gram))

    @contextmanager
    def working_on(self, chosen: Indices) -> Iterator[WorkingSet]:
        """The problem on the positives and these impostors. Its weights are then checked against all the others."""
        n, start = len(self.own), np.concatenate([self.own_weights, self.weights[chosen]])
        problem = WorkingSet(working_gram(self.gram, self.cross, self.own, chosen), n, self.costs, start)
        yield problem
        self.own_weights, self.weights[chosen] = problem.weights[:n].copy(), problem.weights[n:]
        self.support = chosen[problem.weights[n:] < 0]
        self.own_residuals = 1 - problem.gram[:n] @ problem.weights
        self.residuals = -1 - self.own_weights @ self.cross
        add_rows(self.gram, self.support, -self.weights[self.support], self.residuals)
        self.residuals[~self.usable] = np.inf
        # The bias cannot lie below the residual of any weight that could rise, nor above that of one that could fall.
        self.near = _NEAR * self.own_weights.max()
        self.least_bias = max(
            self.own_residuals[self.own_weights < self.costs[0] - self.near].max(initial=-np.inf),
            self.residuals[self.weights < -self.near].max(),
        )

    def count_missed(self, chosen: Indices, tolerance: float) -> int:
        """How many impostors outside the working set lie inside the margin."""
        inside = self.residuals < self.least_bias - tolerance
        return int(np.count_nonzero(inside) - np.count_nonzero(inside[chosen]))

    def likely_support(self, tolerance: float, ignoring: Indices | None = None) -> Indices:
        """The support, and a batch of the other impostors that lie deepest inside the margin or nearly on it."""
        near = self.residuals < self.least_bias + 2 * tolerance
        near[self.support if ignoring is None else ignoring] = False
        batch = _largest(-self.residuals, np.flatnonzero(near), max(_BATCH, len(self.support)))
        return np.sort(np.concatenate([self.support, batch]))

    def solution(self) -> DualSolution:
        # The range of optimal biases is one point, unless every weight is at a bound.
        most_bias = min(
            self.own_residuals[self.own_weights > self.near].min(),
            self.residuals[self.weights > self.near - self.costs[1]].min(initial=np.inf),
        )
        bias = float(self.least_bias + most_bias) / 2
        return DualSolution(self.support, self.weights[self.support], self.own_weights, bias)


def _largest(values: Doubles, among: Indices, count: int) -> Indices:
    return among if len(among) <= count else among[np.argpartition(values[among], -count)[-count:]]
