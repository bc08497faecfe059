"""Files that each release wrote keep opening, with the scores that they gave."""

import json
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pytest

import kwfast
from kwfast.api import roster
from kwfast.corpus.simulate import write_simulated_corpus
from tests.jobs import QUICK
from tests.released.cases import CASES, PARTS, sample_side

VERSIONS = sorted(Path(__file__).parent.glob("version-*"))
FIRST_VERSION = pytest.mark.parametrize("released", VERSIONS[:1], ids=["version-1"], indirect=True)


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def released(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / request.param.name)


def test_every_kind_of_scorer_and_the_store_open():
    folder = VERSIONS[0] / "every-scorer"
    expected = json.loads((folder / "expected.json").read_text())
    result = kwfast.WatchList(folder / "list.h5").verify(
        "known", kwfast.Side(folder / "test.flac", words=expected["words"])
    )
    assert result.llr == pytest.approx(expected["llr"], abs=0.01)
    assert result.scores == pytest.approx(expected["scores"], abs=0.01)
    store = kwfast.Store(folder / "store")
    assert store.supervectors("gmm", ["dev00-1"])[0] == pytest.approx(expected["vector"], abs=1e-5)
    assert all(len(store.supervectors(system)) == 32 for system in store.systems)


@pytest.mark.parametrize("case", CASES)
def test_a_list_and_its_model_give_the_same_scores_also_when_written_anew(released, case, monkeypatch):
    expected = json.loads((released / case / "expected.json").read_text())
    known, test = (sample_side(released, case, name) for name in ("known", "test"))
    is_first = released.name == VERSIONS[0].name
    callers = kwfast.WatchList(released / case / "list.h5", parts=PARTS.get(case))
    listed = callers.verify("known", test)
    callers.enroll("again", known)
    callers.model.save(callers.model_path)
    reopened = kwfast.WatchList(callers.path, parts=PARTS.get(case))
    assert reopened.model.identity == expected["model"]
    for result in (listed, reopened.verify("known", test), reopened.verify("again", test)):
        assert result.scores == pytest.approx(expected["scores"], abs=0.005)
        assert result.llr == pytest.approx(expected["llr"], abs=0.01)
        assert any("train it again" in warning for warning in result.warnings) == is_first
    monkeypatch.setattr(roster, "SHORT_LIST", 1)
    assert dict(reopened.identify(test).candidates) == pytest.approx(
        dict.fromkeys(["known", "again"], listed.llr), abs=0.01
    )
    assert ("Retrain" in reopened.model.description) == is_first


def test_a_model_and_its_recalibrations_accept_each_others_speakers(released, tmp_path):
    callers, before = (
        kwfast.WatchList(released / "recalibrated/list.h5"),
        kwfast.load(released / "recalibrated/before.h5"),
    )
    test = sample_side(released, "recalibrated", "test")
    expected = before.verify(sample_side(released, "recalibrated", "known"), test).scores
    assert before.verify(callers.speaker("known"), test).scores == pytest.approx(expected, abs=0.005)

    sizes = {"background_speakers": 10, "dev_speakers": 0, "eval_speakers": 0, "sides_per_speaker": 2}
    write_simulated_corpus(tmp_path / "reference", seed=2, **sizes)
    refitted = kwfast.calibrate(before, tmp_path / "reference", tmp_path / "refitted")
    assert callers.rebuild(refitted) == {} and callers.names == ["known"]  # enrolled from memory, so not redone


def test_a_runs_folder_can_forget_and_be_run_again(released, simulated_corpus):
    folder = released / "recalibrated/run"
    cached = list(folder.glob("cache/features/*"))
    kwfast.forget("dev01", folder)
    assert "dev01-0" not in kwfast.Store(folder / "store").sides + (folder / "scores/short.dev.tsv").read_text().split()
    kwfast.run(simulated_corpus, folder, QUICK)
    assert cached and not any(path.exists() for path in cached)


@FIRST_VERSION
def test_a_list_is_only_read_until_it_is_updated_and_then_stays_whole(released, monkeypatch):
    path, test = released / "default/list.h5", sample_side(released, "default", "test")
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    follower = kwfast.WatchList(path)
    expected, sources = follower.verify("known", test), follower.sources("known")
    assert follower.identify(test).candidates == [("known", pytest.approx(expected.llr, abs=1e-5))]
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before

    backup = shutil.copy(path, released / "backup")
    assert kwfast.forget("known", backup).removed_from == [backup] and b"known" not in backup.read_bytes()
    kwfast.WatchList(path).enroll_many({"new": test, "newer": test})
    monkeypatch.setattr(roster, "SHORT_LIST", 1)
    assert follower.verify("known", test) == expected and follower.sources("known") == sources
    assert dict(follower.identify(test).candidates)["known"] == pytest.approx(expected.llr, abs=1e-4)
    follower.enroll("known", sample_side(released, "default", "known"), existing="add")
    assert follower.verify("known", test).scores == pytest.approx(expected.scores, abs=0.005)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("step", ["os.fsync", "pathlib.Path.replace", "kwfast.store.list_tables.Tables.update"])
@FIRST_VERSION
def test_a_kill_cannot_harm_a_lists_migration(released, step, monkeypatch):
    path, test = released / "default/list.h5", sample_side(released, "default", "test")
    callers = kwfast.WatchList(path)
    expected = callers.verify("known", test)

    def killed():
        monkeypatch.setattr(step, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        callers.enroll("new", test)

    (process := multiprocessing.get_context("fork").Process(target=killed)).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL and kwfast.WatchList(path).verify("known", test) == expected
    callers.enroll("new", test)
    assert callers.names == ["known", "new"] and not list(path.parent.glob(".*"))
