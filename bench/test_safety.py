"""The default model on libri-sides, where plain systems are confidently wrong."""

import math
import runpy
from dataclasses import replace

import numpy as np
import pytest

import kwfast
from kwfast.augmentation.families import FAMILIES
from kwfast.calibration.validity import ValidityRange
from kwfast.corpus.reading import read_corpus
from tests.degradations import DEGRADATIONS, RATE, degraded, greeted
from tests.jobs import scores

pytestmark = pytest.mark.slow

# The family of augmentation behind each condition of the field test.
CONDITIONS = {
    "resampling": "via-16-kHz",
    "band": "telephone-band",
    "telephone_codec": "gsm",
    "media_codec": "mp3",
    "packet_loss": "packet-loss",
    "babble": "babble-15-dB",
    "noise": "car-10-dB",
    "reverberation": "room",
    "tones": "hum-15-dB",
    "echo": "echo",
    "dynamics": "gain-control",
    "enhancement": "noise-suppression",
}
# And for the other families, damage that is not their own code.
OTHER_CONDITIONS = {
    "distortion": DEGRADATIONS["clipped"],
    "equaliser": lambda samples, rng: np.diff(samples, prepend=0),
    "music": lambda samples, rng: samples + 0.25 * samples.std() * _tune(len(samples), rng),
    "modulation": lambda samples, rng: samples * (1 + 0.6 * np.sin(2 * np.pi * 9 * np.arange(len(samples)) / RATE)),
    "vocoder": lambda samples, rng: samples * (1 + 0.25 * rng.normal(size=len(samples))),
}


def _tune(length, rng):
    hertz = np.repeat(220 * 2 ** (rng.integers(12, size=length // 2000 + 1) / 12), 2000)[:length]
    return sum(np.sin(2 * np.pi * number * np.cumsum(hertz) / RATE) / number for number in range(1, 6))


@pytest.fixture(scope="module")
def corpus(shared):
    return read_corpus(shared / "libri-sides")


@pytest.fixture(scope="module")
def model(libri_run):
    return kwfast.load(libri_run[0] / "model.h5")


@pytest.fixture(scope="module")
def unguarded(model):
    """The same model with no guard and no bound."""
    calibration = replace(
        model.calibration, validity=ValidityRange({}, {}, np.array([1.0, 2.0]), np.zeros(2)), speakers=10**12
    )
    return replace(model, calibration=calibration)


@pytest.fixture(scope="module")
def field_test(shared):
    return runpy.run_path(str(shared / "field_conditions.py"))


def test_the_field_test(figure, model, field_test):
    found = {name: field_test["measure"](model, each, "eval") for name, each in field_test["CONDITIONS"].items()}
    for name, (false_accepts, _, cllr, _) in found.items():
        figure(f"Field test, {name}: false accepts", false_accepts, "%", at_most=2)
        figure(f"Field test, {name}: Cllr", cllr, "bits", at_most=1)
    figure("Field test: mean Cllr", np.mean([each[2] for each in found.values()]), "bits", at_most=0.6)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_that_training_left_out(figure, corpus, field_test, work, family):
    model = kwfast.train(corpus, {"extends": "default", "augmentation": {"leave_out": [family]}}, work=work)
    condition = OTHER_CONDITIONS.get(family) or field_test["CONDITIONS"][CONDITIONS[family]]
    false_accepts, _, cllr, _ = field_test["measure"](model, condition, "dev")
    figure(f"Without {family} in training: its false accepts on dev (Cllr {cllr:.2f})", false_accepts, "%", at_most=3)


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
    figure(f"False accepts, both sides {name} (without the guard {rates[0]:.1f}%)", rates[1], "%", at_most=2)


def test_undisturbed_trials(figure, corpus, model, unguarded, tmp_path):
    trials = kwfast.Corpus(corpus.select("eval"), conditions={"short": {"eval": corpus.conditions["short"]["eval"]}})
    plain, guarded = (
        kwfast.score(each, trials, tmp_path)["conditions"]["short"]["eval"]["llr"] for each in (unguarded, model)
    )
    figure("False accepts, undisturbed", 100 * guarded["false_accept_rate"], "%")
    for name, key in (("EER", "eer"), ("Cllr", "cllr")):
        figure(f"What the guard and the bound add to its {name}", 100 * (guarded[key] / plain[key] - 1), "%", at_most=3)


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
