"""The report's plots, as polylines that plot.html draws: a few hundred points each, however many trials they show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from kwfast.evaluation.metrics import Costs, Floats, SortedScores

INK, MUTED, TARGET, NONTARGET = "#1b2430", "#66707f", "#0072b2", "#d55e00"
_SYSTEM_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5cc7", "#8c8c3a", "#8d99a8")
_DET_PERCENTS = np.array([0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])
_NORMAL = NormalDist()
_DEVIATE_STEPS = np.array([_NORMAL.cdf(deviate) for deviate in np.linspace(-5, 5, 161)])
_deviates = np.vectorize(_NORMAL.inv_cdf, otypes=[float])


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def linear(cls, label: str, low: float, high: float) -> Self:
        """An axis with at most seven round ticks."""
        decade = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(decade * factor for factor in (1, 2, 2.5, 5, 10) if 6 * decade * factor >= high - low)
        ticks = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
        return cls(label, low, high, {tick: f"{tick:g}".replace("-", "\N{MINUS SIGN}") for tick in ticks})

    def share(self, values: ArrayLike) -> Floats:
        """How far along the axis each value lies, from 0 to 1."""
        return np.subtract(values, self.low) / (self.high - self.low)


class Line(NamedTuple):
    x: ArrayLike
    y: ArrayLike
    colour: str
    width: float = 1.8
    dashes: str = "none"
    shading: float = 0  # the opacity of what it encloses


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    lines: list[Line]  # later ones lie on top
    width: int = 280  # pixels between the axes
    height: int = 210

    def points(self, line: Line) -> str:
        pixels = np.column_stack([self.width * self.x.share(line.x), self.height * (1 - self.y.share(line.y))])
        return "%.1f,%.1f " * len(pixels) % tuple(pixels.ravel().tolist())


def colour(curve: int) -> str:
    """The colour of a DET plot's curve. The first, the fusion, is black."""
    return _SYSTEM_COLOURS[(curve - 1) % len(_SYSTEM_COLOURS)] if curve else INK


def dashes(curve: int) -> str:
    """Curves are dashed once the colours have run out."""
    return "5 3" if curve > len(_SYSTEM_COLOURS) else "none"


def det_plot(curves: Sequence[SortedScores]) -> Plot:
    """Misses against false accepts on normal-deviate axes. A curve without any score is left out."""
    # Show rates down to where about ten false accepts remain, and beyond 60% only if some curve needs it.
    lowest = min(0.1, 1000 / len(curves[0].nontargets))
    drawn = {number: curve for number, curve in enumerate(curves) if curve.has_scores}
    highest = 80 if any(curve.error_rates(np.median(curve.targets))[1] > 0.1 for curve in drawn.values()) else 60
    percents = _DET_PERCENTS[(lowest <= _DET_PERCENTS) & (highest >= _DET_PERCENTS)]
    ticks = {_NORMAL.inv_cdf(percent / 100): f"{percent:g}" for percent in percents}
    limits = min(ticks) - 0.15, max(ticks)
    lines = [Line(limits, limits, MUTED, 0.8, "1 3")]
    for number, curve in reversed(drawn.items()):
        # A rate of 0 lies at infinity. Keep it just inside the axes, so that a flawless system still shows.
        misses, false_accepts = _deviates(np.clip(_thinned_rates(curve), _NORMAL.cdf(limits[0] + 0.02), 1 - 1e-9))
        lines.append(Line(false_accepts, misses, colour(number), 1.5 if number else 2.8, dashes(number)))
    x, y = Axis("False accepts (%)", *limits, ticks), Axis("Misses (%)", *limits, ticks)
    return Plot("DET curves", x, y, lines, 400, 400)


def distribution_plot(groups: Mapping[str, Floats], costs: Costs) -> Plot:
    """Histograms of non-empty groups of scores, each keyed by its colour, with the decision threshold."""
    x = _score_axis(*groups.values())
    edges = np.linspace(x.low, x.high, 51)
    heights = {
        shade: 100 * np.histogram(scores.clip(x.low, x.high), edges)[0] / len(scores)
        for shade, scores in groups.items()
    }
    y = Axis.linear("Share of trials (%)", 0, 1.05 * np.max(list(heights.values())))
    lines = [
        Line(edges.repeat(2), np.pad(shares.repeat(2), 1), shade, 1, shading=0.3) for shade, shares in heights.items()
    ]
    return Plot("Score distributions", x, y, [*lines, _decision(y, costs)])


def tippett_plot(targets: Floats, nontargets: Floats, case: float | None = None) -> Plot:
    """From sorted llrs, to base 10: the share of targets at or below each, and of non-targets at or above it."""
    targets, nontargets, marked = (np.divide(each, math.log(10)) for each in (targets, nontargets, [case or 0]))
    x = _score_axis(targets, nontargets, marked, label="log\u2081\u2080 likelihood ratio")
    y, ratios = Axis.linear("Cumulative share (%)", -1, 102), np.linspace(x.low, x.high, 300)
    lines = [
        Line([0, 0], [y.low, y.high], MUTED, 1, "4 3"),
        Line(ratios, 100 * targets.searchsorted(ratios, "right") / len(targets), TARGET),
        Line(ratios, 100 - 100 * nontargets.searchsorted(ratios) / len(nontargets), NONTARGET),
    ]
    return Plot("Tippett plot", x, y, lines + [Line(marked.repeat(2), [y.low, y.high], INK, 2.2)] * (case is not None))


def calibration_plot(scores: SortedScores, costs: Costs) -> Plot:
    """The normalised Bayes error rate over applications: as decided by the scores, and at the best threshold."""
    reach = max(7.0, abs(costs.threshold) + 1)
    thresholds = np.linspace(-reach, reach, 141)
    weights = np.exp(np.column_stack([-thresholds, thresholds]).clip(min=0))  # of a miss and of a false accept
    actual = (weights * np.column_stack(scores.error_rates(thresholds))).sum(axis=1)
    least = np.minimum(actual, (weights @ np.stack(_thinned_rates(scores))).min(axis=1))
    x, y = Axis.linear("Decision threshold", -reach, reach), Axis.linear("Normalised DCF", 0, 1.25)
    actual = actual.clip(max=10)  # far above the plot, and within what a browser can draw
    gap = Line(np.append(thresholds, thresholds[::-1]), np.append(least, actual[::-1]), NONTARGET, 0, shading=0.25)
    lines = [gap, Line(thresholds, least, MUTED, 1.2), Line(thresholds, actual, INK), _decision(y, costs)]
    return Plot("Calibration", x, y, lines)


def _thinned_rates(scores: SortedScores) -> tuple[Floats, Floats]:
    """Error rates on both sides of scores that are evenly spaced, in rank, on a normal-deviate axis."""
    picked = np.concatenate(
        [kind[(_DEVIATE_STEPS * len(kind)).astype(np.intp)] for kind in (scores.targets, scores.nontargets)]
    )
    return scores.error_rates(np.unique([picked, np.nextafter(picked, np.inf)]))


def _score_axis(*groups: Floats, label: str = "Log-likelihood ratio") -> Axis:
    """An axis that holds all but the wildest scores of each group."""
    ends = np.array([np.quantile(scores, [0.0005, 0.9995]) for scores in groups])
    margin = max(0.5, 0.03 * np.abs(ends).max())
    return Axis.linear(label, ends.min() - margin, ends.max() + margin)


def _decision(y: Axis, costs: Costs) -> Line:
    return Line([costs.threshold] * 2, [y.low, y.high], MUTED, 1, "4 3")
