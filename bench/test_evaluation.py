"""Metrics, the `eval` command and the report, on simulated trials."""

import json

import numpy as np
import polars as pl
import pytest
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr
from scipy.optimize import isotonic_regression
from scipy.special import entr
from sklearn.metrics import roc_curve

from bench.processes import command, python
from kwfast.evaluation.metrics import measure
from tests.evaluation.simulated_trials import simulated_trials

REPORT = """
import sys, polars
from kwfast.evaluation.report import Section, write_report
trials = polars.read_ipc(sys.argv[1])
write_report(sys.argv[2], [Section("short", "dev", trials, tuple(trials.columns[-5:]))] * 4, [], {})
"""


def gaussian_trials(count):
    rng = np.random.default_rng(0)
    is_target = rng.random(count) < 0.05
    return rng.normal(np.where(is_target, 2, -2), 2), is_target


def numpy_measures(scores, is_target):
    """One sort, then SciPy's pooling of adjacent violators. It ignores ties."""
    labels = is_target[np.argsort(scores)]
    fit = isotonic_regression(labels)
    targets = fit.x[fit.blocks[:-1]] * fit.weights
    targets, others = targets / targets.sum(), (fit.weights - targets) / (fit.weights - targets).sum()
    misses, false_accepts = targets.cumsum(), 1 - others.cumsum()
    cllr = np.log1p(np.exp(-scores[is_target])).mean() + np.log1p(np.exp(scores[~is_target])).mean()
    min_cllr = (entr(targets) + entr(others) - entr(targets + others)).sum()
    eer = np.interp(0, misses - false_accepts, misses)
    return eer, (misses + 9.9 * false_accepts).min(), cllr / np.log(4), min_cllr / np.log(4)


def test_metrics(race):
    scores, is_target = gaussian_trials(1_000_000)
    found = measure(scores, is_target)
    assert (found.eer, found.min_dcf, found.cllr, found.min_cllr) == pytest.approx(numpy_measures(scores, is_target))
    contenders = {
        "kwfast": lambda: measure(scores, is_target),
        "tuned NumPy": lambda: numpy_measures(scores, is_target),
        "scikit-learn (ROC only)": lambda: roc_curve(is_target, scores),
        "llreval": lambda: scoreslabels_2_eer_cllr_mincllr(scores, is_target.astype(int)),
    }
    targets = {"tuned NumPy": 1, "scikit-learn (ROC only)": 2, "llreval": 2}
    race("EER, DCF and Cllr", contenders, work=len(scores), unit="trials", targets=targets, rounds=3)


def test_five_million_trials_through_eval(figure, tmp_path):
    scores, is_target = gaussian_trials(5_000_000)
    row = pl.int_range(pl.len())
    trials = pl.DataFrame({"llr": scores, "is_target": is_target}).select(
        model=pl.format("enrolled-speaker-{}", row // 2500),
        side=pl.format("test-recording-{}", row % 2500),
        llr="llr",
        label=pl.when("is_target").then(pl.lit("target")).otherwise(pl.lit("nontarget")),
    )
    trials.drop("llr").write_csv(tmp_path / "key.tsv", separator="\t")
    trials.drop("label").sort("llr").write_csv(tmp_path / "scores.tsv", separator="\t", float_precision=6)
    arguments = tmp_path / "scores.tsv", "--key", tmp_path / "key.tsv", "--json"
    output, seconds, _, gigabytes = command("eval", *arguments)
    assert json.loads(output)["eer"] == pytest.approx(0.1587, abs=0.002)
    figure("`eval` of five million trials in shuffled order, time", seconds, "s", at_most=10)
    figure("`eval` of five million trials in shuffled order, memory", gigabytes, "GB", at_most=2)


def test_report(figure, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # pip compiles what it installs
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path))
    simulated_trials(sides=10, systems=5).write_ipc(tmp_path / "trials.arrow")
    seconds = min(python("-c", REPORT, tmp_path / "trials.arrow", tmp_path / "report.html")[2] for _ in range(3))
    figure("Report of 4 x 44,700 trials and 5 systems, with start-up and imports", seconds, "CPU-s", at_most=1)
