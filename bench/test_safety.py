"""The default model on libri-sides `short` eval, where plain systems are confidently wrong."""

import math
from dataclasses import replace

import numpy as np
import pytest

import kwfast
from kwfast.calibration.validity import ValidityRange
from kwfast.corpus.reading import read_corpus
from tests.degradations import DEGRADATIONS, degraded, greeted
from tests.jobs import scores

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def corpus(shared):
    return read_corpus(shared / "libri-sides")


@pytest.fixture(scope="module")
def model(libri_run):
    return kwfast.load(libri_run[0] / "model.h5")


@pytest.fixture(scope="module")
def unguarded(model):
    """The same model with no limits and no bound."""
    calibration = replace(model.calibration, validity=ValidityRange((), {}), speakers=10**12)
    return replace(model, calibration=calibration)


@pytest.mark.parametrize("name", [*DEGRADATIONS, "after the same 10 s of other speech"])
def test_false_accepts(figure, corpus, model, unguarded, tmp_path, name):
    changed = (
        degraded(corpus, "eval", "short", DEGRADATIONS[name])
        if name in DEGRADATIONS
        else greeted(corpus, "eval", "short")
    )
    strangers, rates = ~corpus.conditions["short"]["eval"].trials["is_target"], []
    for each in (unguarded, model):
        kwfast.score(each, changed, tmp_path)
        rates.append(100 * (scores(tmp_path).filter(strangers)["llr"] > math.log(9.9)).mean())
    figure(f"False accepts, both sides {name} (without the limits {rates[0]:.1f}%)", rates[1], "%", at_most=2)


def test_undisturbed_trials(figure, corpus, model, unguarded, tmp_path):
    trials = kwfast.Corpus(corpus.select("eval"), conditions={"short": {"eval": corpus.conditions["short"]["eval"]}})
    plain, guarded = (
        kwfast.score(each, trials, tmp_path)["conditions"]["short"]["eval"]["llr"] for each in (unguarded, model)
    )
    figure("False accepts, undisturbed", 100 * guarded["false_accept_rate"], "%")
    for name, key in (("EER", "eer"), ("Cllr", "cllr")):
        figure(
            f"What the limits and the bound add to its {name}", 100 * (guarded[key] / plain[key] - 1), "%", at_most=3
        )


def test_unlisted_callers(figure, corpus, model, tmp_path):
    """Every dev speaker is listed, on up to three sides, and every eval side calls."""
    voices = {}
    for entry in corpus.select("dev"):
        voices.setdefault(entry.speaker, []).append(entry.side)
    callers = kwfast.WatchList(tmp_path / "callers.h5", model)
    callers.enroll_many({name: sides[:3] for name, sides in voices.items()})
    for rate in (0.01, 0.05, 0.3):
        answers = callers.identify([entry.side for entry in corpus.select("eval")], false_alarm_rate=rate)
        supported, alarms = answers[0].rate_supported, np.mean([answer.name is not None for answer in answers])
        label = f"Alarms at a stated {rate:.0%}, which the call says is {'' if supported else 'not '}supported"
        figure(label, 100 * alarms, "%", at_most=200 * rate if supported else None)
