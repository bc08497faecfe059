"""Trains many SVMs (hinge loss, free bias) with liblinear, against impostors whose Gram matrix is computed once.

liblinear would be slow on all the impostors, and it has no free bias. So a rough estimate comes first. It picks the
few hundred vectors near the margin (the working set), and an origin on the separating plane, about which the bias is
zero. liblinear trains on those from scratch, and its weights are kept if they are optimal for all the impostors.

Weights are signed: a positive's lies in [0, its cost], an impostor's in [-its cost, 0], and they sum to zero.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.dual import add_rows, descend, working_gram
from kwfast.backend.arrays import Doubles, Floats, Indices, as_matrix, require_finite, require_positive
from kwfast.backend.interior import interior_point
from kwfast.backend.liblinear import train_hinge
from kwfast.errors import InputError

# Tolerances are errors in a margin, as a share of the span of the decision values.
_ESTIMATES = 1e-4, 1e-7  # the second serves if the first put the origin too far from the true plane
_TOLERANCE = 2e-6  # of the result
_BATCH = 192  # impostors that join a small working set at once
_SHRINKING_ROUNDS = 8  # after these a working set only grows, so that the search ends
_SWEEPS = 2000
_ROUNDING = 1e-9  # a weight this close to a bound, relative to the largest weight, is on the bound


@dataclass(frozen=True)
class DualSolution:
    """decision(x) = positive_weights . k(positives, x) + impostor_weights . k(impostors[support], x) + bias."""

    support: Indices
    impostor_weights: Doubles  # negative
    positive_weights: Doubles
    bias: float
    by_liblinear: bool  # false if liblinear did not converge and the fallback solver was used


class SharedImpostors:
    """The impostors' kernel matrix (N, N), which is not copied. Any number of threads may `solve` at once."""

    def __init__(self, gram: Floats) -> None:
        self.gram = np.ascontiguousarray(as_matrix(gram, "the impostors' Gram matrix", len(gram)))
        self._means = self.gram.mean(axis=1, dtype=np.float64)
        require_finite(self._means, "the impostors' kernel values")
        self._mean_square = float(self.gram.diagonal().mean(dtype=np.float64))

    def solve(
        self, cross: ArrayLike, own: ArrayLike, *, C: float = 1.0, cost_factor: float = 1.0, exclude: ArrayLike = ()
    ) -> DualSolution:
        """The SVM of n positives, from their kernel with the impostors (n, N) and with each other (n, n).

        An impostor's error costs `C`, a positive's `C * cost_factor`. The impostors numbered in `exclude` take no part.
        """
        require_positive(C=C, cost_factor=cost_factor)
        cross = np.ascontiguousarray(as_matrix(cross, "the positives' kernel values", len(self.gram)), np.float64)
        own = np.ascontiguousarray(as_matrix(own, "the positives' own kernel"), np.float64)
        if own.shape != (n := len(cross), n):
            raise InputError(f"the own kernel of {n} positives cannot have the shape {own.shape}")
        require_finite(np.hstack([own, cross]), "the positives' kernel values")
        costs = np.repeat([float(C * cost_factor), C], [n, len(self.gram)])
        costs[n:][np.asarray(exclude, np.intp)] = 0
        if not costs[n:].any():
            raise InputError("every impostor is excluded, and an SVM needs at least one")

        # With short vectors or a low cost the decision values span far less than -1 to 1, and the tolerances follow.
        closeness = cross.mean(axis=0)
        mean_squared_distance = own.trace() / n - 2 * closeness.mean() + self._mean_square
        span = min(1.0, max(1e-8, C * min(n * cost_factor, len(self.gram)) * mean_squared_distance / 2))

        problem = _Problem(self.gram, cross, own, costs)
        impostors = n + _largest(closeness - self._means, np.flatnonzero(costs[n:]), _BATCH)
        for rough in _ESTIMATES:
            problem.search(impostors, rough * span, fallback=False)
            if problem.train(rough * span, _TOLERANCE * span, (C * cost_factor, C)):
                return problem.solution(by_liblinear=True)
            impostors = problem.support
        problem.search(impostors, _TOLERANCE * span / 2, fallback=True)
        return problem.solution(by_liblinear=False)


class _Problem:
    """One target's SVM. Arrays have an entry for each positive and then for each impostor; a cost of 0 excludes one."""

    def __init__(self, gram: Floats, cross: Doubles, own: Doubles, costs: Doubles) -> None:
        self.gram, self.cross, self.own, self.costs, self.n = gram, cross, own, costs, len(own)
        self.labels = np.repeat([1.0, -1.0], cross.shape)
        self.lower, self.upper = np.minimum(self.labels * costs, 0), np.maximum(self.labels * costs, 0)
        self.weights = np.zeros(len(costs))

    def search(self, impostors: Indices, tolerance: float, *, fallback: bool) -> None:
        """Solve on `impostors` without liblinear, adding others until none is left inside the margin."""
        for turn in count():
            rows, gram = self._working_set(impostors)
            weights = self.weights[rows]
            arguments = gram, self.labels[rows], self.lower[rows], self.upper[rows], weights, tolerance, _SWEEPS
            if not descend(*arguments) and fallback:
                weights[:] = self._balanced(rows, interior_point(gram, self.labels[rows], self.costs[rows]))
                descend(*arguments)
            self._adopt(rows, weights)
            outside = np.where(self.costs > 0, self.clearances, np.inf)
            outside[rows] = np.inf
            if not outside.min() < -tolerance:
                return
            joining = _largest(-outside, np.flatnonzero(outside < 2 * tolerance), max(_BATCH, len(self.support)))
            impostors = np.concatenate([self.support if turn < _SHRINKING_ROUNDS else impostors, joining])

    def train(self, rough: float, tolerance: float, costs: tuple[float, float]) -> bool:
        """Replace an estimate that is optimal to `rough` by liblinear's weights. Returns whether those are optimal."""
        near = ((self.clearances < 2 * rough) & (self.costs > 0)) | (self.weights != 0)
        rows, gram = self._working_set(self.n + np.flatnonzero(near[self.n :]))
        if (plane := self._plane(rows, gram)) is None:
            return False
        average, step, margin = plane
        origin = average + step * self.weights[rows]
        products = gram @ origin
        products -= products @ origin / 2
        gram -= products
        gram -= products[:, None]
        gram *= 1 / margin  # liblinear's margin is always 1, and scaling the kernel to match leaves the weights alone
        if (weights := train_hinge(gram, self.labels[rows], costs, min(tolerance / 4, rough) / margin)) is None:
            return False
        weights -= weights.sum() * average  # the same normal, as a sum of the vectors before the origin moved
        self._adopt(rows, self._balanced(rows, weights))
        return self.violation <= tolerance

    def solution(self, *, by_liblinear: bool) -> DualSolution:
        own = self.weights[: self.n].copy()
        return DualSolution(self.support - self.n, self.weights[self.support], own, self.bias, by_liblinear)

    def _plane(self, rows: Indices, gram: Doubles) -> tuple[Doubles, float, float] | None:
        """An average of the vectors in `rows`, the multiple of the normal from there to the plane, and the margin."""
        n, weights = self.n, self.weights[rows]
        # A free vector, whose weight is strictly between its bounds, lies exactly on its margin, and so does an
        # average of free vectors. That locates the plane much more accurately than the estimated bias does.
        free = np.where(np.abs(weights) < self.costs[rows], weights, 0)
        shares = [side / side.sum() for side in (np.maximum(free, 0), np.minimum(free, 0)) if side.any()]
        average = np.mean(shares, axis=0) if shares else np.abs(weights) / np.abs(weights).sum()
        values = gram @ weights
        if (squared_normal := float(values @ weights)) <= 0:
            return None
        height = float(self.labels[rows] @ average if shares else values @ average + self.bias)  # its decision value
        # If all positives are inside the margin, any margin that keeps them inside has the same solution, and
        # liblinear converges fastest with the narrowest. The impostors stay at -1, so the plane moves to margin - 1.
        lead = float(values[:n].max() - values @ average) + height + 1
        margin = min(1.0, 0.51 * lead) if lead > 0 else 1.0
        return average, (margin - 1 - height) / squared_normal, margin

    def _working_set(self, impostors: Indices) -> tuple[Indices, Doubles]:
        """The entries of all the positives and of these impostors, and their Gram matrix."""
        rows = np.concatenate([np.arange(self.n), np.sort(impostors)])
        return rows, working_gram(self.gram, self.cross, self.own, rows[self.n :] - self.n)

    def _adopt(self, rows: Indices, weights: Doubles) -> None:
        """Take these weights for `rows` and zero for the rest, and work out every vector's margin."""
        n, rounding = self.n, _ROUNDING * weights.max()
        self.weights[:], self.weights[rows] = 0, weights
        self.support = rows[weights < 0]
        values = np.concatenate([self.own @ weights[:n] + self.cross @ self.weights[n:], weights[:n] @ self.cross])
        add_rows(self.gram, self.support - n, self.weights[self.support], values[n:])
        # Each vector asks for the bias that would put it on its margin. At the optimum the bias is at least that of
        # every vector whose weight could rise, and at most that of every vector whose weight could fall.
        biases = self.labels - values
        least = biases[rows][weights < self.upper[rows] - rounding].max()
        most = biases[self.weights > self.lower + rounding].min()
        self.bias, self.violation = float(least + most) / 2, float(least - most)
        self.clearances = biases - least  # how far each impostor is outside its margin

    def _balanced(self, rows: Indices, weights: Doubles) -> Doubles:
        """`weights` without their rounding errors: on a bound where they nearly are, and with a sum of exactly zero."""
        lower, upper, rounding = self.lower[rows], self.upper[rows], _ROUNDING * np.abs(weights).max()
        weights = np.where(weights < lower + rounding, lower, np.where(weights > upper - rounding, upper, weights))
        excess, room = weights.sum(), np.minimum(weights - lower, upper - weights)
        if room.sum() <= abs(excess):  # the free weights cannot absorb it, so the heavier class shrinks
            room = np.abs(weights) * (self.labels[rows] * excess > 0)
        return weights - excess * room / (room.sum() or 1)


def _largest(values: Doubles, among: Indices, number: int) -> Indices:
    return among if len(among) <= number else among[np.argpartition(values[among], -number)[-number:]]
