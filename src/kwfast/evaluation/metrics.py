"""Error rates and calibration measures of verification scores.

The definitions are those of Brümmer and de Villiers's BOSARIS toolkit (2013). A trial is accepted when its score
is at or above the threshold, so tied scores always move together and the order of the rows never matters.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kwfast.errors import InputError

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Costs:
    """An application: how likely a target is, and what each kind of error costs. The default is NIST SRE08's."""

    p_target: float = 0.01
    c_miss: float = 10.0
    c_fa: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.p_target < 1:
            raise InputError(f"p_target must lie between 0 and 1, not {self.p_target}")
        if not all(0 < weight < math.inf for weight in self._weights):
            raise InputError(f"c_miss and c_fa must be positive and finite, not {self.c_miss} and {self.c_fa}")

    @property
    def _weights(self) -> tuple[float, float]:
        return self.p_target * self.c_miss, (1 - self.p_target) * self.c_fa

    @property
    def threshold(self) -> float:
        """The log-likelihood ratio from which accepting is the cheaper decision."""
        miss, false_accept = self._weights
        return math.log(false_accept) - math.log(miss)

    @property
    def convention(self) -> str:
        """How the DCF is scaled, in words: tools differ."""
        return (
            f"DCF at p_target {self.p_target:g}, c_miss {self.c_miss:g}, c_fa {self.c_fa:g}, divided by "
            f"{min(self._weights):.4g} so that the better of always accepting and always rejecting costs 1; "
            f"the actual DCF accepts scores from {self.threshold:.3f}"
        )

    def dcf(self, misses: Floats, false_accepts: Floats) -> Floats:
        """The normalised detection cost of these error rates."""
        miss, false_accept = self._weights
        return (miss * misses + false_accept * false_accepts) / min(miss, false_accept)


SRE08_COSTS = Costs()


@dataclass(frozen=True)
class Metrics:
    """How well one column of scores does. `act_dcf` and `cllr` read the scores as natural-log likelihood ratios."""

    eer: float  # a fraction, from the ROC convex hull
    min_dcf: float
    act_dcf: float
    cllr: float  # bits
    min_cllr: float
    targets: int
    nontargets: int
    empty: int  # trials without a score, kept as ties at the median


def fill_empty(scores: ArrayLike, is_target: ArrayLike) -> tuple[Floats, NDArray[np.bool_], int]:
    """Check scores (T,) and labels (T,); give them back with NaN set to the median, and how many were NaN."""
    values, labels = np.asarray(scores, dtype=np.float64), np.asarray(is_target)
    if values.ndim != 1 or values.shape != labels.shape:
        raise InputError(f"scores and labels must be two lists of one length, not {values.shape} and {labels.shape}")
    if labels.dtype != bool and not np.isin(labels, (0, 1)).all():
        raise InputError("every trial needs a label that is true (target) or false (non-target)")
    labels = labels.astype(bool, copy=False)
    if not labels.any() or labels.all():
        raise InputError(f"error rates need both kinds of trial; no {'non-' if labels.any() else ''}target is given")
    if np.isfinite(values).all():
        return values, labels, 0
    if np.isinf(values).any():
        raise InputError(f"{np.isinf(values).sum()} of the scores are infinite")
    empty = np.isnan(values)
    median = 0.0 if empty.all() else np.median(values[~empty])
    return np.where(empty, median, values), labels, int(empty.sum())


@dataclass(frozen=True)
class SortedScores:
    """Target and non-target scores, each ascending: the one sort from which every measure and curve follows."""

    targets: Floats
    nontargets: Floats
    empty: int

    @classmethod
    def of(cls, scores: ArrayLike, is_target: ArrayLike) -> Self:
        values, labels, empty = fill_empty(scores, is_target)
        targets, nontargets = values[labels], values[~labels]
        targets.sort()
        nontargets.sort()
        return cls(targets, nontargets, empty)

    @property
    def has_scores(self) -> bool:
        return self.empty < len(self.targets) + len(self.nontargets)

    def error_rates(self, thresholds: ArrayLike) -> tuple[Floats, Floats]:
        """The shares of targets missed and of non-targets accepted at each threshold."""
        rejected = np.searchsorted(self.nontargets, np.asarray(thresholds))
        missed = np.searchsorted(self.targets, np.asarray(thresholds))
        return missed / len(self.targets), 1 - rejected / len(self.nontargets)

    def corners(self) -> tuple[Floats, Floats]:
        """Miss and false-accept rates, from accepting all to rejecting all, wherever the convex hull may bend.

        Raising a threshold to the next target score costs no miss, so only target scores need trying.
        """
        missed = np.flatnonzero(np.concatenate([[True], self.targets[1:] != self.targets[:-1]]))
        rejected = np.searchsorted(self.nontargets, self.targets[missed])
        misses = np.concatenate([[0], missed / len(self.targets), [1]])
        return misses, np.concatenate([[1], 1 - rejected / len(self.nontargets), [0]])

    def metrics(self, costs: Costs = SRE08_COSTS) -> Metrics:
        misses, false_accepts = self.corners()
        return Metrics(
            eer=float(hull_eer(misses[None], false_accepts[None])[0]),
            min_dcf=float(costs.dcf(misses, false_accepts).min()),
            act_dcf=float(costs.dcf(*self.error_rates(costs.threshold))),
            cllr=float(log_loss(-self.targets).mean() + log_loss(self.nontargets).mean()) / 2,
            min_cllr=_min_cllr(misses, false_accepts),
            targets=len(self.targets),
            nontargets=len(self.nontargets),
            empty=self.empty,
        )


def measure(scores: ArrayLike, is_target: ArrayLike, costs: Costs = SRE08_COSTS) -> Metrics:
    """All measures of scores (T,), in which NaN is an empty cell, against labels (T,)."""
    return SortedScores.of(scores, is_target).metrics(costs)


def hull_eer(misses: Floats, false_accepts: Floats) -> Floats:
    """Where the convex hull of each of R curves (R, K), from accepting all to rejecting all, meets the diagonal.

    Only one edge of the hull matters. Start with the chord between the two ends, and move one of its ends to the
    point that lies furthest below it, until none does.
    """
    rows = np.arange(len(misses))
    lax, strict = np.zeros_like(rows), np.full_like(rows, misses.shape[1] - 1)
    while True:
        rise = misses[rows, strict] - misses[rows, lax]
        fall = false_accepts[rows, lax] - false_accepts[rows, strict]
        heights = fall[:, None] * misses + rise[:, None] * false_accepts
        chord, lowest = heights[rows, lax], heights.argmin(axis=1)
        below = heights[rows, lowest] < chord * (1 - 1e-12)
        if not below.any():
            return chord / (rise + fall)
        is_lax = misses[rows, lowest] < false_accepts[rows, lowest]
        lax, strict = np.where(below & is_lax, lowest, lax), np.where(below & ~is_lax, lowest, strict)


def log_loss(wrong_way: Floats) -> Floats:
    """log2(1 + exp(x)): the bits lost by log-likelihood ratios that point `x` toward the wrong answer."""
    loss = np.copysign(wrong_way, -1.0)  # several times faster than logaddexp, which is not vectorised
    np.log1p(np.exp(loss, out=loss), out=loss)
    loss += np.maximum(wrong_way, 0)
    loss /= math.log(2)
    return loss


def _min_cllr(misses: Floats, false_accepts: Floats) -> float:
    """Cllr after the best monotonic recalibration, which pooling adjacent violators finds.

    Each round pools all violators at once. Even on millions of trials, that is quicker than importing SciPy.
    """
    targets = np.diff(misses)
    trials = targets - np.diff(false_accepts)
    targets, trials = targets[trials > 0], trials[trials > 0]
    while not (rising := np.diff(targets / trials, prepend=-1) > 0).all():
        starts = np.flatnonzero(rising)
        targets, trials = np.add.reduceat(targets, starts), np.add.reduceat(trials, starts)
    mixed = (targets > 0) & (targets < trials)
    p = targets[mixed] / trials[mixed]
    return float(trials[mixed] @ (-p * np.log2(p) - (1 - p) * np.log2(1 - p))) / 2
