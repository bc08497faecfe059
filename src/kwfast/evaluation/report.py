"""The report: one HTML page with no scripts and no outside resources."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from numpy.typing import ArrayLike

from kwfast.evaluation import plots
from kwfast.evaluation.breakdown import Result, assess, assess_groups
from kwfast.evaluation.metrics import SRE08_COSTS, Costs, Metrics, SortedScores
from kwfast.evaluation.pages import rendered, svg

PLOTS = ("det", "distribution", "tippett", "calibration")
MODELS_LLR = "llr of the model"
_BREAKDOWNS = ("gender", "channel")


@dataclass(frozen=True)
class Section:
    """The scored trials of one condition and set.

    `trials` has `llr`, a column for each of `systems` and `is_target` (null where blind). It may have
    `model_speaker` and `test_speaker`, for intervals, and `gender` and `channel`, to break errors down by. Where
    `llr` is out of fold, the plots of scores show the column `MODELS_LLR`.
    """

    condition: str
    set: str
    trials: pl.DataFrame
    systems: tuple[str, ...]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class KeywordRow:
    """How much of the speech a keyword holds, and how much it tells speakers apart."""

    word: str
    tokens: int
    coverage: float  # its share of the background speech
    worth: float | None = None  # its mean share of the score in target trials, minus that in non-target trials


@dataclass(frozen=True)
class _Findings:
    """What the page shows of a section. Without both kinds of trial, that is counts and a histogram."""

    section: Section
    overall: Result
    plots: dict[str, plots.Plot]
    systems: dict[str, Metrics] = field(default_factory=dict)
    groups: list[tuple[str, str, Result]] = field(default_factory=list)  # column, value, result

    @property
    def widest_eer(self) -> float:
        """The right-hand end of the scale on which the groups' intervals are drawn: a whole percentage."""
        results = [self.overall, *(result for *_, result in self.groups)]
        eers = [result.metrics.eer for result in results if result.metrics]
        eers += [result.intervals["eer"][1] for result in results if result.intervals]
        return (math.floor(100 * max(eers)) + 1) / 100


def write_report(
    path: str | os.PathLike[str],
    sections: Sequence[Section],
    keywords: Sequence[KeywordRow],
    facts: Mapping[str, str],
    *,
    costs: Costs = SRE08_COSTS,
) -> list[dict[str, str]]:
    """Write the page, and give each section's plots as SVG. No id of a model, side or speaker appears in them."""
    findings = [_examine(section, costs) for section in sections]
    page = rendered("report.html", findings=findings, keywords=keywords, facts=facts, costs=costs)
    Path(path).write_text(page, "utf-8", "replace", newline="\n")
    return [
        {name: svg(plot, list(found.systems) if name == "det" else ()) for name, plot in found.plots.items()}
        for found in findings
    ]


def write_det_plot(path: str | os.PathLike[str], systems: Mapping[str, ArrayLike], is_target: ArrayLike) -> None:
    """Save the DET curves of named scores (T,) as a standalone SVG file with a legend. The first stands out."""
    plot = plots.det_plot([SortedScores.of(scores, is_target) for scores in systems.values()])
    Path(path).write_text(svg(plot, list(systems)), "utf-8", "replace", newline="\n")


def _examine(section: Section, costs: Costs) -> _Findings:
    columns = ["llr", *section.systems]
    trials = section.trials.with_columns(pl.col("is_target").cast(pl.Boolean), pl.col("llr").cast(pl.Float64))
    labelled = trials.drop_nulls("is_target")
    overall = assess(labelled, "llr", costs)
    if overall.metrics is None:
        scores = trials["llr"].drop_nans().drop_nulls().to_numpy()
        drawn = {"distribution": plots.distribution_plot({plots.MUTED: scores}, costs)} if len(scores) else {}
        return _Findings(section, overall, drawn)

    is_target = labelled["is_target"].to_numpy()
    curves = {name: SortedScores.of(labelled[name].cast(pl.Float64).to_numpy(), is_target) for name in columns}
    fused = curves["llr"]
    own = SortedScores.of(labelled[MODELS_LLR].to_numpy(), is_target) if MODELS_LLR in labelled.columns else fused
    drawn = {
        "det": plots.det_plot(list(curves.values())),
        "distribution": plots.distribution_plot({plots.NONTARGET: own.nontargets, plots.TARGET: own.targets}, costs),
        "tippett": plots.tippett_plot(own.targets, own.nontargets),
        "calibration": plots.calibration_plot(fused, costs),
    }
    groups = [
        (column, value, result)
        for column in _BREAKDOWNS
        if column in labelled.columns and labelled[column].n_unique() > 1
        for value, result in assess_groups(labelled, "llr", labelled[column], costs).items()
    ]
    return _Findings(section, overall, drawn, {name: curve.metrics(costs) for name, curve in curves.items()}, groups)
