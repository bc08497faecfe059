"""One SVM on a few hundred vectors, known only by their Gram matrix.

Weights are signed: a positive's lies in [0, its cost], an impostor's in [-its cost, 0], and they sum to zero.
"""

import numpy as np

from kwfast._ext.dual import descend, move_origin
from kwfast.backend.arrays import Doubles
from kwfast.backend.interior import interior_point
from kwfast.backend.liblinear import train_hinge

_SWEEPS = 2000
_RIDGE = 1e-8  # of the diagonal, so that identical vectors still have a Cholesky factor
_SNAP = 1e-8  # of the largest weight; any closer to a bound is on it


class WorkingSet:
    """The problem on `gram`, whose first `positives` rows are the target's. `weights` improve in place."""

    def __init__(self, gram: Doubles, positives: int, costs: tuple[float, float], weights: Doubles) -> None:
        self.gram, self.positives, self.costs, self.weights = gram, positives, costs, weights
        self.labels, self.lower, self.upper = np.zeros((3, len(gram)))
        self.labels[:positives], self.upper[:positives] = 1, costs[0]
        self.labels[positives:], self.lower[positives:] = -1, -costs[1]

    def descend(self, tolerance: float) -> bool:
        """Trade weight between pairs of vectors. Returns whether the weights are now optimal to `tolerance`."""
        return descend(self.gram, self.labels, self.lower, self.upper, self.weights, tolerance, _SWEEPS)

    def finish(self, tolerance: float) -> None:
        """Make the weights optimal, whatever the conditioning. That takes no step if they already are."""
        if not self.descend(tolerance):
            self.weights[:] = self._feasible(interior_point(self.gram, self.labels, self.upper - self.lower), snap=0)
            self.descend(tolerance)

    def train(self, rough: float, tolerance: float) -> None:
        """Replace weights that are optimal to `rough` by liblinear's.

        liblinear has no free bias, but none is needed if the origin lies on the separating plane, and rough weights
        place it there to second order. Its features are the Cholesky factor of the Gram matrix about that origin.
        The weights stay as they are if there is no such point or factor, or if liblinear runs out of passes too soon.
        """
        from scipy.linalg.blas import dtrsv
        from scipy.linalg.lapack import dpotrf

        values = self.gram @ self.weights
        if (plane := self._plane(values)) is None:
            return
        origin, margin = plane
        clearances = self.labels * (values - values @ origin) - margin
        rows = np.flatnonzero((clearances < 2 * rough) | (self.weights != 0))
        products = self.gram @ origin
        # Dividing the kernel by the margin brings that margin to liblinear's 1, and leaves the weights the same.
        moved = move_origin(self.gram, rows, products - products @ origin / 2, 1 / margin)
        moved.flat[:: len(moved) + 1] *= 1 + _RIDGE
        factor, failed = dpotrf(moved.T, lower=True, clean=False, overwrite_a=True)
        if failed:
            return
        normal = train_hinge(factor, self.labels[rows], self.costs, tolerance / margin / 2)
        weights = np.zeros(len(values))
        weights[rows] = dtrsv(factor, normal, lower=True, trans=True)  # the normal is weights @ factor
        weights -= weights.sum() * origin  # the same normal, as a sum of the vectors before they moved
        weights = self._feasible(weights, _SNAP)
        change = weights - self.weights
        if change @ (self.labels - self.gram @ (self.weights + change / 2)) > 0:  # the gain in the dual objective
            self.weights[:] = weights

    def _plane(self, values: Doubles) -> tuple[Doubles, float] | None:
        """A point on the separating plane, as a sum of the vectors, and the margin about that plane."""
        n, weights = self.positives, self.weights
        free = np.where((weights > self.lower) & (weights < self.upper), weights, 0)
        if not free[n:].any():
            return None
        # A free vector lies exactly on its margin, and so does any average of them.
        origin = np.zeros(len(weights))
        origin[n:] = free[n:] / free[n:].sum()
        if free[:n].any():
            origin[:n] = free[:n] / free[:n].sum()
            return origin / 2, 1.0
        # No positive is free, so any margin that leaves them at their bounds has the same solution. The narrowest
        # brings the origin close to the vectors, where liblinear converges fastest.
        lead, squared_normal = float(values[:n].max() - values @ origin), float(values @ weights)
        if lead <= 0 or squared_normal <= 0:
            return None
        margin = min(1.0, 0.51 * lead) if weights[:n].all() else 1.0
        return origin + weights * (margin / squared_normal), margin

    def _feasible(self, weights: Doubles, snap: float) -> Doubles:
        """Nearby weights that keep to their bounds and sum to zero."""
        near = snap * np.abs(weights).max()
        weights = np.where(weights < self.lower + near, self.lower, weights)
        weights = np.where(weights > self.upper - near, self.upper, weights)
        excess = weights.sum()
        room = np.minimum(weights - self.lower, self.upper - weights)
        if room.sum() <= abs(excess):  # too few are free to absorb it, so the heavier class shrinks
            room = np.abs(weights) * (self.labels * excess > 0)
        return weights - excess * room / (room.sum() or 1)
