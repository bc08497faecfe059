"""The results of a table of trials, as a whole and group by group."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from kwfast.errors import InputError
from kwfast.evaluation.intervals import Intervals, resampled_intervals
from kwfast.evaluation.metrics import Costs, Metrics, measure

SPEAKER_COLUMNS = ("model_speaker", "test_speaker")
MOST_GROUPS = 10_000


@dataclass(frozen=True)
class Result:
    """What some trials show. A figure that needs a kind of trial, or speakers, that they lack is None."""

    targets: int
    nontargets: int
    miss_rate: float | None  # at the Bayes threshold
    false_accept_rate: float | None
    metrics: Metrics | None
    intervals: Intervals | None

    def as_dict(self) -> dict[str, Any]:
        """One flat record, for JSON."""
        record = asdict(self)
        return (record.pop("metrics") or {}) | record


def assess(trials: pl.DataFrame, column: str, costs: Costs, *, median: float | None = None) -> Result:
    """Judge a score column against `is_target`, with intervals if the table has `SPEAKER_COLUMNS`.

    Empty cells count as `median`, by default the column's own.
    """
    cells = trials[column].fill_nan(None)
    scores = cells.fill_null(_median(cells) if median is None else median).to_numpy()
    is_target = trials["is_target"].to_numpy()
    targets = int(np.count_nonzero(is_target))
    nontargets = len(trials) - targets
    wrong = (scores >= costs.threshold) != is_target
    miss_rate = float(wrong[is_target].mean()) if targets else None
    false_accept_rate = float(wrong[~is_target].mean()) if nontargets else None
    metrics = intervals = None
    if targets and nontargets:
        metrics = replace(measure(scores, is_target, costs), empty=cells.null_count())
        if set(SPEAKER_COLUMNS) <= set(trials.columns):
            intervals = resampled_intervals(scores, is_target, trials["model_speaker"], trials["test_speaker"], costs)
    return Result(targets, nontargets, miss_rate, false_accept_rate, metrics, intervals)


def assess_groups(trials: pl.DataFrame, column: str, groups: pl.Series, costs: Costs) -> dict[str, Result]:
    """A result for each value in `groups` (one a trial), in their order; trials without one come last, under ""."""
    if (count := groups.n_unique()) > MOST_GROUPS:
        limit = f"results break down by {MOST_GROUPS:,} at most"
        raise InputError(f"{groups.name!r} has {count:,} different values; {limit}")
    if groups.dtype == pl.String:
        groups = groups.replace("", None)
    needed = trials.select(name for name in ("is_target", column, *SPEAKER_COLUMNS) if name in trials.columns)
    rows = groups.alias("value").to_frame().with_row_index("rows").group_by("value").agg("rows")
    rows = rows.sort("value", nulls_last=True)
    median = _median(trials[column].fill_nan(None))
    return {
        name: assess(needed[members], column, costs, median=median)
        for name, members in zip(rows["value"].cast(pl.String).fill_null(""), rows["rows"], strict=True)
    }


def _median(cells: pl.Series) -> float:
    """The value of an empty cell, as in `metrics.fill_empty`."""
    return float(np.median(cells.drop_nulls().to_numpy())) if 0 < cells.null_count() < len(cells) else 0.0
