"""Put the scores of several systems, any of which may be absent from a trial, on one scale."""

import numpy as np
from numpy.typing import ArrayLike

from kwfast.backend.arrays import Doubles, Mask, as_matrix
from kwfast.errors import InputError

_LEAST_SPREAD = 0.05  # floor on the standard deviation, as a share of the target to non-target distance


def as_scores(scores: ArrayLike, systems: int | None = None) -> Doubles:
    """Scores (T, K) with NaN for an absent system, each system's contiguous in memory."""
    matrix = np.asfortranarray(as_matrix(scores, "the scores", systems), np.float64)
    if np.isinf(matrix).any():
        raise InputError("the scores hold infinite values")
    return matrix


def score_scales(scores: Doubles, is_target: Mask) -> tuple[Doubles, Doubles, Doubles]:
    """Each system's midpoint, gain and separation (K,).

    (scores - midpoint) x gain has its target mean at +separation / 2, its non-target mean at -separation / 2, and
    unit variance about them. The gain is 0 for a system that is constant or never scored one kind of trial.
    """
    midpoints, gains, separations = np.zeros((3, scores.shape[1]))
    for system, column in enumerate(scores.T):
        present = ~np.isnan(column)
        targets, others = column.compress(present & is_target), column.compress(present & ~is_target)
        if len(targets) and len(others):
            high, low = targets.mean(), others.mean()
            spread = max(np.sqrt((targets.var() + others.var()) / 2), _LEAST_SPREAD * abs(high - low))
            midpoints[system] = (high + low) / 2
            gains[system] = 1 / spread if spread > 1e-12 * abs(high) else 0
            separations[system] = (high - low) * gains[system]
    return midpoints, gains, separations


def standardised(scores: Doubles, midpoints: Doubles, gains: Doubles) -> Doubles:
    """(scores - midpoints) x gains, and 0 where a system is absent."""
    values = scores - midpoints
    values *= gains
    # fmax(x, 0) + fmin(x, 0) is x, or 0 where x is NaN. It is faster than assigning through a mask.
    positive = np.fmax(values, 0)
    return np.add(np.fmin(values, 0, out=values), positive, out=values)
