import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import kwfast
from kwfast.api import identification, roster, shortlist
from kwfast.calibration.alarms import AlarmRates
from kwfast.scoring import voiceprints
from kwfast.store.list_tables import Tables
from tests.jobs import QUICK, after, quick, remade, words_of
from tests.permissions import is_private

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
    assert is_private(again.path) and is_private(again.model_path)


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


def test_a_few_speakers_who_are_never_confused_do_not_make_the_threshold_low():
    rng, is_target = np.random.default_rng(0), np.arange(600) < 100
    llr = rng.normal(np.where(is_target, 6, -6), 0.5)
    alarms = AlarmRates.fit(llr, is_target, rng.integers(8, size=(len(llr), 2)), np.zeros(len(llr), int))
    assert alarms.threshold(0.01, 10)[0] > 3 and (np.diff(alarms.thresholds) <= 0).all()


def test_kept_audio_moves_speakers_to_another_model(callers, other_model, simulated_sides, tmp_path):
    side, test = simulated_sides["eval00-0"], simulated_sides["eval00-3"]
    gone = shutil.copy(simulated_sides["eval00-1"].path, tmp_path / "gone.wav")
    words = words_of(simulated_sides["eval00-1"])
    sides = [remade(side), kwfast.Side(gone, words=words, start=1, segments=[(0, 3), (4, 6)], channel_type="mic")]
    expected = other_model.verify(sides, test)
    callers.enroll("live", sides[0], keep_audio=True)
    callers.enroll("live", sides[1], existing="add", keep_audio=True)
    gone.unlink()
    follower = kwfast.WatchList(callers.path)
    follower.identify(test)
    assert callers.rebuild(other_model) == {}
    assert dict(follower.identify(test).candidates)["live"] == pytest.approx(expected.llr, abs=1e-3)
    assert follower.verify("live", test).scores == pytest.approx(expected.scores, abs=1e-3)


@pytest.mark.parametrize("options", [{"words": []}, {"text": "some words", "words": None}, {"talker": "all"}])
def test_kept_audio_keeps_what_came_with_it(callers, other_model, simulated_sides, options):
    side, test = remade(simulated_sides["eval00-0"], **options), simulated_sides["eval00-3"]
    callers.enroll("live", side, keep_audio=True)
    callers.rebuild(other_model)
    assert callers.verify("live", test).llr == pytest.approx(other_model.verify(side, test).llr, abs=1e-3)


def test_a_rounded_voiceprint_can_be_added_to_and_trained_without_an_impostor(default_model, simulated_sides, tmp_path):
    assert voiceprints._dual_scorers(default_model).keys() == default_model.scorers.keys()
    callers, sides = (
        kwfast.WatchList(tmp_path / "list", default_model),
        [simulated_sides[f"dev00-{n}"] for n in range(3)],
    )
    callers.enroll("a", sides[:2])
    callers.enroll("a", sides[2], existing="add")
    exact, impostors = default_model.enroll(sides), [simulated_sides[f"background0{n}-0"] for n in range(3)]
    for test in (simulated_sides["dev00-3"], *impostors):
        result = callers.verify("a", test)
        assert result.scores == pytest.approx(default_model.verify(exact, test).scores, abs=0.06)
        assert callers.identify(test).candidates[0].llr == pytest.approx(result.llr, abs=1e-3)


def test_shared_audio_is_still_found(callers, simulated_sides):
    samples, rate = simulated_sides["dev00-0"].read_audio()
    assert callers.verify("dev00", kwfast.Side(samples[37:], rate=rate)).reason == "shared_audio"
    answer = callers.identify(remade(after(samples[37 : 3 * rate], simulated_sides["dev01-3"]), talker="all"))
    assert answer.candidates[0].name == "dev01" and "in the enrolment of 'dev00'" in answer.warnings[0]


@pytest.fixture
def long_lists(monkeypatch):
    """Lists of a few dozen are searched as those of a million are."""
    monkeypatch.setattr(roster, "SHORT_LIST", 4)
    monkeypatch.setattr(identification, "_FIRST_SCORED", 2)
    monkeypatch.setattr(identification, "_MOST_SCORED", 2)
    monkeypatch.setattr(shortlist, "_CALIBRATED", 2)
    monkeypatch.setattr(shortlist, "_SAMPLED", 1)


@pytest.mark.parametrize("system", [{}, {"norm": "s", "pooled": True}, {"scorer": "cosine"}, {"kernel": "rbf"}])
def test_a_long_list_gives_the_best_llrs_of_verify(long_lists, system, simulated_corpus, simulated_sides, tmp_path):
    callers = kwfast.WatchList(tmp_path / "list", kwfast.train(simulated_corpus, quick(**system)))
    callers.enroll_many({id: side for id, side in simulated_sides.items() if id[-1] != "3" or id[0] == "b"})
    callers.forget("dev01-0")
    for test in (simulated_sides["dev01-3"], simulated_sides["eval02-3"], kwfast.Side(np.zeros(9000), rate=8000)):
        exact = {name: callers.verify(name, test).llr for name in callers.names}
        found = dict(callers.identify(test, top=2).candidates)
        assert found == pytest.approx({name: exact[name] for name in found}, abs=1e-3)
        assert list(found.values()) == pytest.approx(sorted(exact.values())[:-3:-1], abs=1e-3)


@pytest.mark.parametrize("is_long", [False, True])
def test_an_open_list_reads_only_what_changed(callers, simulated_sides, is_long, request, monkeypatch, tmp_path):
    if is_long:
        request.getfixturevalue("long_lists")
    callers.enroll_many({f"eval0{n}": simulated_sides[f"eval0{n}-0"] for n in range(3)})
    backup, read, rows_after = callers.path.read_bytes(), [], Tables.rows_after
    follower, test = kwfast.WatchList(callers.path), simulated_sides["dev01-3"]
    assert follower.identify(test).candidates[0].name == "dev01"

    def noting(*arguments):
        rows = rows_after(*arguments)
        read.extend(row.name for row in rows.values())
        return rows

    monkeypatch.setattr(Tables, "rows_after", noting)
    for old, new in pairwise(["dev01", "a", "b", "c", "d"]):
        callers.forget(old)
        callers.enroll(new, simulated_sides["dev01-0"])
        found = [name for name, _ in follower.identify(test, top=99).candidates]
        assert found[0] == new and len(found) == len(follower) == 7 and old not in follower
    assert kwfast.WatchList(callers.path).verify("d", test).usable and read == ["a", "b", "c", "d"]
    callers.path.write_bytes(backup)
    assert follower.identify(test).candidates[0].name == "dev01"
