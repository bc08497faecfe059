"""Prior-weighted logistic regression, whose output is a log-likelihood ratio."""

import math

import numpy as np
from numpy.typing import ArrayLike

from kwfast.backend.arrays import Doubles, as_labels, as_matrix, require_finite
from kwfast.errors import InputError

_MAX_STEPS = 100
_LAST_GAIN = 1e-10  # once a Newton step would lower the loss by less than this, take it and stop
_BLOCK = 8192  # trials at a time, so that their temporaries stay in cache


def fit_logistic(
    features: ArrayLike,
    is_target: ArrayLike,
    *,
    prior: float = 0.5,
    penalty: ArrayLike,
    centre: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Doubles:
    """Coefficients (F,) that make `features @ coefficients` a log-likelihood ratio, by Newton's method.

    They minimise prior x the targets' mean loss + (1 - prior) x the non-targets' mean loss
    + sum(penalty x (coefficients - centre) ** 2) / 2. `weights` (T,) weight the trials within those means.
    For an offset, give `features` (T, F) a column of ones.
    """
    features = as_matrix(features, "the features")
    require_finite(features, "the features")
    labels = as_labels(is_target, len(features))
    size = features.shape[1]
    penalties = np.broadcast_to(np.asarray(penalty, np.float64), size)
    if not 0 < prior < 1:
        raise InputError(f"the prior must lie between 0 and 1, not {prior!r}")
    if not (np.isfinite(penalties) & (penalties >= 0)).all():
        raise InputError(f"the penalty must be zero or more, not {penalty!r}")
    shares = np.ones(len(labels)) if weights is None else np.array(weights, np.float64)
    if shares.shape != labels.shape or not 0 <= shares.min() <= shares.max() < math.inf:
        raise InputError("the weights must be one number, zero or more, for each trial")
    totals = np.bincount(labels, shares)
    if not totals.all():
        raise InputError("fitting needs both target and non-target trials with a weight above zero")
    shares *= np.where(labels, prior / totals[1], (1 - prior) / totals[0])
    columns, signs = np.ascontiguousarray(features.T, np.float64), np.where(labels, 1.0, -1.0)
    origin = np.zeros(size) if centre is None else np.array(centre, np.float64)

    def expansion(point: Doubles) -> tuple[float, Doubles, Doubles]:
        loss, gradient, hessian = _expand_loss(columns, signs, shares, point, math.log(prior / (1 - prior)))
        pull = penalties * (point - origin)
        return loss + float(pull @ (point - origin)) / 2, gradient + pull, hessian + np.diag(penalties)

    point = origin
    loss, gradient, hessian = expansion(point)
    if loss > math.log(2):  # worse than chance: the loss may be too flat here for Newton's method, so start at zero
        point = np.zeros(size)
        loss, gradient, hessian = expansion(point)
    for _ in range(_MAX_STEPS):
        step = _newton_step(gradient, hessian)
        if -gradient @ step < _LAST_GAIN:
            return point + step
        while (trial := expansion(point + step))[0] > loss:
            step /= 2
        point = point + step
        loss, gradient, hessian = trial
    return point


def _expand_loss(
    columns: Doubles, signs: Doubles, shares: Doubles, point: Doubles, prior_log_odds: float
) -> tuple[float, Doubles, Doubles]:
    """The weighted loss at `point`, its gradient and its Hessian."""
    loss, gradient, hessian = 0.0, np.zeros(len(point)), np.zeros((len(point), len(point)))
    for first in range(0, len(signs), _BLOCK):
        trials = slice(first, first + _BLOCK)
        block, sign, share = columns[:, trials], signs[trials], shares[trials]
        margins = (point @ block + prior_log_odds) * sign
        odds = np.exp(-np.abs(margins))  # of the less likely label, so it cannot overflow
        likelier = 1 / (1 + odds)
        loss -= share @ (np.log(likelier) + np.minimum(margins, 0))
        gradient -= block @ (share * sign * likelier * np.where(margins > 0, odds, 1))
        hessian += (block * (share * odds * likelier * likelier)) @ block.T
    return loss, gradient, hessian


def _newton_step(gradient: Doubles, hessian: Doubles) -> Doubles:
    """Solved by least squares, as features may be collinear, with the Hessian scaled to a unit diagonal."""
    scale = np.sqrt(hessian.diagonal())
    scale[scale == 0] = 1
    return -np.linalg.lstsq(hessian / np.outer(scale, scale), gradient / scale, rcond=1e-12)[0] / scale
