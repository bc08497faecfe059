"""Confidence intervals from resampling speakers. Trials share speakers, so resampling trials would be too sure."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from kwfast._ext.resampling import weighted_sums
from kwfast.errors import InputError
from kwfast.evaluation.metrics import SRE08_COSTS, Costs, Floats, fill_empty, hull_eer, log_loss

Intervals = dict[str, tuple[float, float]]

FEWEST_SPEAKERS = 4  # that have target trials; with fewer, there are too few distinct resamples
_THRESHOLDS = 128  # quantiles of the target scores, so a resampled miss rate is resolved to 0.5 points near 10%
_BLOCK = 1 << 18  # speakers x resamples at a time, so that their weights stay in the cache


def resampled_intervals(
    scores: ArrayLike,
    is_target: ArrayLike,
    model_speakers: Iterable,
    test_speakers: Iterable,
    costs: Costs = SRE08_COSTS,
    *,
    resamples: int = 500,
    seed: int = 0,
) -> Intervals | None:
    """95% intervals for `eer`, `min_dcf`, `act_dcf`, `cllr`, `miss_rate` and `false_accept_rate`; all inputs are (T,).

    Speakers are drawn with replacement. A target trial then counts as often as its speaker was drawn, and a
    non-target trial as often as its two speakers meet. There is no answer (None) if a speaker is unknown (empty or
    None), or if there are too few.
    """
    values, labels, _ = fill_empty(scores, is_target)
    if (numbered := _number_speakers(model_speakers, test_speakers, len(values))) is None:
        return None
    models, tests, speakers = numbered
    if np.count_nonzero(np.bincount(models[labels])) < FEWEST_SPEAKERS:
        return None
    tests = np.where(labels, speakers, tests)  # so a target trial is weighted once: this extra speaker's weight is 1

    thresholds = _thresholds(values[labels], costs)
    bins = len(thresholds) + 1
    cells = np.searchsorted(thresholds, values, side="right") + bins * labels
    counts = _merged(np.ones(len(values)), cells, models, tests, speakers + 1)
    losses = _merged(log_loss(np.where(labels, -values, values)), labels, models, tests, speakers + 1)

    rng = np.random.default_rng(seed)
    step = max(16, _BLOCK // speakers)
    found = []
    for start in range(0, resamples, step):
        drawn = rng.multinomial(speakers, np.full(speakers, 1 / speakers), min(step, resamples - start))
        weights = np.ones((speakers + 1, len(drawn)))
        weights[:-1] = drawn.T
        histograms = weighted_sums(*counts, weights, 2 * bins).T.reshape(-1, 2, bins)
        found.append(_measures(histograms, weighted_sums(*losses, weights, 2).T, thresholds, costs))
    limits = {name: np.quantile(np.concatenate([part[name] for part in found]), [0.025, 0.975]) for name in found[0]}
    return {name: (float(low), float(high)) for name, (low, high) in limits.items()}


def _number_speakers(models: Iterable, tests: Iterable, trials: int) -> tuple[NDArray, NDArray, int] | None:
    columns = [pl.Series(values=column).cast(pl.String) for column in (models, tests)]
    if any(len(column) != trials for column in columns):
        raise InputError(f"each of the {trials} trials needs a model speaker and a test speaker")
    names = pl.concat([column.unique() for column in columns]).unique().sort()
    if names.has_nulls() or "" in names:
        return None
    models, tests = (column.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64) for column in columns)
    return models, tests, len(names)


def _thresholds(targets: Floats, costs: Costs) -> Floats:
    """Target scores, closest together where misses are rare, and the decision threshold."""
    ranks = np.arange(len(targets))
    if len(targets) > _THRESHOLDS:
        ranks = (np.linspace(0, 1, _THRESHOLDS) ** 2 * (len(targets) - 1)).astype(np.intp)
    return np.unique(np.append(np.sort(targets)[ranks], costs.threshold))


def _merged(
    values: Floats, cells: NDArray, models: NDArray, tests: NDArray, speakers: int
) -> tuple[Floats, NDArray, NDArray, NDArray]:
    """The trials of each cell and pair of speakers as one, so that a resample has fewer to go through."""
    pairs = np.minimum(models, tests) * speakers + np.maximum(models, tests)
    keys, members = np.unique(cells.astype(np.int64) * speakers**2 + pairs, return_inverse=True)
    cells, pairs = np.divmod(keys, speakers**2)
    return np.bincount(members, values).astype(np.float64), cells, pairs // speakers, pairs % speakers


def _measures(counts: Floats, losses: Floats, thresholds: Floats, costs: Costs) -> dict[str, Floats]:
    """From histograms (R, 2, bins) and summed losses (R, 2), non-targets first, to each measure of each resample."""
    totals = counts.sum(axis=2)
    usable = (totals > 0).all(axis=1)
    below = np.pad(counts[usable].cumsum(axis=2), ((0, 0), (0, 0), (1, 0))) / totals[usable, :, None]
    misses, false_accepts = below[:, 1], 1 - below[:, 0]
    dcf = costs.dcf(misses, false_accepts)
    decision = np.searchsorted(thresholds, costs.threshold) + 1
    return {
        "eer": hull_eer(misses, false_accepts),
        "min_dcf": dcf.min(axis=1),
        "act_dcf": dcf[:, decision],
        "cllr": (losses[usable] / totals[usable]).mean(axis=1),
        "miss_rate": misses[:, decision],
        "false_accept_rate": false_accepts[:, decision],
    }
