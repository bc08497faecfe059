import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kwfast
from kwfast.calibration.alarms import AlarmRates
from tests.jobs import QUICK, quick, remade

NAMES = ["dev00", "dev01", "dev02", "dev03"]


@pytest.fixture(scope="module")
def model(simulated_corpus):
    return kwfast.train(simulated_corpus, QUICK)


@pytest.fixture(scope="module")
def other_model(simulated_corpus):
    return kwfast.train(simulated_corpus, quick(tau=9))


@pytest.fixture
def callers(model, simulated_sides, tmp_path):
    callers = kwfast.WatchList(tmp_path / "callers.h5", model)
    callers.enroll_many({name: [simulated_sides[f"{name}-{n}"] for n in range(2)] for name in NAMES})
    return callers


def test_a_list_reopens_and_scores_as_its_model_does(callers, model, simulated_sides):
    test, again = simulated_sides["dev01-3"], kwfast.WatchList(callers.path)
    expected = {name: model.verify([simulated_sides[f"{name}-{n}"] for n in range(2)], test).llr for name in NAMES}
    answer = again.identify(test, false_alarm_rate=0.8, top=9)
    assert dict(answer.candidates) == pytest.approx(expected, abs=1e-3)
    assert answer.name == "dev01" == answer.candidates[0].name
    assert again.verify("dev02", test).llr == pytest.approx(expected["dev02"], abs=1e-3)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (again.path, again.model_path)} == {0o600}


def test_a_listed_name_needs_add_or_replace(callers, model, simulated_sides):
    sides, test = [simulated_sides[f"dev00-{n}"] for n in range(3)], simulated_sides["dev00-3"]
    with pytest.raises(kwfast.InputError, match="lists 'dev00' already"):
        callers.enroll("dev00", sides[2])
    callers.enroll("dev00", sides[1:], existing="add")
    assert callers.verify("dev00", test).llr == pytest.approx(model.verify(sides, test).llr, abs=1e-3)
    callers.enroll("dev00", sides[2], existing="replace")
    assert callers.verify("dev00", test).llr == pytest.approx(model.verify(sides[2], test).llr, abs=1e-3)
    assert sorted(kwfast.WatchList(callers.path).names) == NAMES


def test_a_failed_update_changes_nothing(callers, simulated_sides):
    before = callers.path.read_bytes()
    with pytest.raises(kwfast.InputError, match="no speech was found in the recordings of 'mute'"):
        callers.enroll_many({"new": simulated_sides["eval00-0"], "mute": kwfast.Side(np.zeros(9000), rate=8000)})
    assert callers.path.read_bytes() == before and callers.names == NAMES


@pytest.mark.parametrize("name", ["a/b", "..", "007", "=cmd()", "Zoë 李"])
def test_names_stay_text(callers, simulated_sides, name):
    callers.enroll(name, simulated_sides["eval00-0"])
    assert kwfast.WatchList(callers.path).names == [*NAMES, name]


def test_writers_do_not_lose_each_others_speakers(model, simulated_sides, tmp_path):
    lists = [kwfast.WatchList(tmp_path / "callers.h5", model) for _ in NAMES]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda own, name: own.enroll(name, simulated_sides[f"{name}-0"]), lists, NAMES))
    assert sorted(kwfast.WatchList(tmp_path / "callers.h5").names) == NAMES


def test_a_batch_and_many_threads_agree(callers, simulated_sides):
    sides = [simulated_sides[f"{name}-2"] for name in [*NAMES, "eval00", "eval01"]]
    with ThreadPoolExecutor(4) as pool:
        singly = list(pool.map(callers.identify, sides))
    for one, other in zip(singly, callers.identify(sides), strict=True):
        assert one.name == other.name and dict(one.candidates) == pytest.approx(dict(other.candidates), abs=1e-3)


def test_silence_is_none_of_them_and_an_unsupported_rate_is_said(callers):
    answer = callers.identify(kwfast.Side(np.zeros(9000), rate=8000), false_alarm_rate=0.9)
    assert answer.name is None
    answer = callers.identify(kwfast.Side(np.zeros(9000), rate=8000), false_alarm_rate=1e-4)
    assert not answer.rate_supported and "cannot support" in answer.warnings[-1]


@pytest.mark.parametrize("listed", [1, 10, 100])
def test_the_threshold_allows_for_the_size_of_the_list(listed):
    rng, is_target = np.random.default_rng(0), np.arange(40_000) < 2000
    llr = rng.normal(np.where(is_target, 4.5, -4.5), 3)
    alarms = AlarmRates.fit(llr, is_target, rng.integers(300, size=(len(llr), 2)), np.zeros(len(llr), int))
    threshold, supported = alarms.threshold(0.05, listed)
    assert supported and 0.025 < np.mean(rng.normal(-4.5, 3, (4000, listed)).max(axis=1) > threshold) < 0.07


def test_a_list_is_tied_to_its_model_and_can_be_rebuilt(callers, other_model, simulated_sides, tmp_path):
    with pytest.raises(kwfast.InputError, match="belongs to another model"):
        kwfast.WatchList(callers.path, other_model)
    with pytest.raises(kwfast.InputError, match="would be lost"):
        other_model.save(callers.path)
    moved = shutil.copy(simulated_sides["eval01-0"].path, tmp_path / "moved.wav")
    callers.enroll_many({"in memory": remade(simulated_sides["eval00-0"]), "moved": kwfast.Side(moved)})
    moved.unlink()
    with pytest.raises(kwfast.InputError, match=r"(?s)unchanged.*'in memory'.*'moved'"):
        callers.rebuild(other_model)
    assert callers.rebuild(other_model, drop=True).keys() == {"in memory", "moved"}

    again, test = kwfast.WatchList(callers.path), simulated_sides["dev00-3"]
    expected = other_model.verify([simulated_sides["dev00-0"], simulated_sides["dev00-1"]], test).llr
    assert again.names == NAMES and again.verify("dev00", test).llr == pytest.approx(expected, abs=1e-3)
    assert list(tmp_path.glob("*.model-*")) == [again.model_path]


def test_a_rerun_leaves_a_list_working(simulated_corpus, simulated_sides, tmp_path):
    kwfast.run(simulated_corpus, tmp_path, QUICK)
    callers = kwfast.WatchList(tmp_path / "callers.h5", kwfast.load(tmp_path / "model.h5"))
    callers.enroll("someone", simulated_sides["eval00-0"])
    kwfast.run(simulated_corpus, tmp_path, quick(tau=20))
    test = simulated_sides["eval00-1"]
    assert kwfast.WatchList(callers.path).verify("someone", test) == callers.verify("someone", test)


def test_another_model_in_the_place_of_a_lists_own_is_named(callers, other_model, simulated_sides):
    other_model.save(callers.model_path)
    with pytest.raises(kwfast.InputError, match="holds another model"):
        kwfast.WatchList(callers.path)
    with pytest.raises(kwfast.InputError, match="holds another model"):
        callers.enroll("new", simulated_sides["eval00-0"])
