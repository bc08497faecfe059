import shutil

import numpy as np
import pytest

import kwfast
from kwfast.formats.atomic import replacing
from tests.jobs import QUICK, scores

RECIPE = QUICK | {"fusions": {"submitted": {"systems": ["gmm"]}}}


@pytest.fixture(scope="module")
def original(simulated_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    kwfast.run(simulated_corpus, folder, RECIPE)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def holding(folder, traces):
    contents = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return {
        path.relative_to(folder).parts[0]
        for path, content in contents.items()
        if any(trace in content for trace in traces)
    }


def test_no_byte_of_a_forgotten_speaker_is_left(folder, simulated_sides):
    model, ids = kwfast.load(folder / "model.h5"), [f"eval01-{n}" for n in range(4)]
    callers = kwfast.WatchList(folder / "callers.h5", model)
    callers.enroll_many({name: simulated_sides[f"{name}-0"] for name in ("eval00", "eval01")})
    enrolled, recording = callers.speaker("eval01").enrolments, model.engine.listener.hear(simulated_sides[ids[0]])
    arrays = [
        *kwfast.Store(folder / "store").rows("gmm", ids)["first_order_0"],
        enrolled.samples.examples["gmm"].values,
        enrolled.planes["gmm"][0].rows.values,
        recording.fingerprint,
    ]
    traces = [b"eval01", *(np.ravel(array)[20:60].tobytes() for array in arrays)]
    others = kwfast.Store(folder / "store").supervectors("gmm", ["eval00-3", "eval02-0"])
    assert holding(folder, traces) == {"callers.h5", "cache", "store", "scores", "fusions"}
    kept = scores(folder).filter(~(scores(folder)["model"] + scores(folder)["side"]).str.contains("eval01"))

    done = kwfast.forget("eval01", folder)
    assert holding(folder, traces) == set() and done.retrain == []
    assert kwfast.WatchList(folder / "callers.h5").names == ["eval00"] and scores(folder).equals(kept)
    np.testing.assert_array_equal(kwfast.Store(folder / "store").supervectors("gmm", ["eval00-3", "eval02-0"]), others)


def test_a_background_speaker_means_retraining(folder, simulated_sides, tmp_path):
    callers = kwfast.WatchList(tmp_path / "callers.h5", kwfast.load(folder / "model.h5"))
    callers.enroll("known", simulated_sides["background02-0"])
    assert kwfast.forget("background01", folder).retrain == [folder / "model.h5"]
    assert kwfast.forget("known", callers.path).retrain == [callers.model_path]
    assert holding(folder, [b"background01"]) == set() and len(kwfast.WatchList(callers.path)) == 0


def test_the_work_of_an_unfinished_run_is_deleted_whole(folder):
    (folder / "store/index.h5").unlink()
    assert kwfast.forget("eval01", folder).cleared == [folder]
    assert kwfast.forget("background03", folder / "model.h5").retrain == [folder / "model.h5"]
    assert not [*folder.glob("store/*/*"), *folder.glob("cache/*/*")]


def test_an_unknown_speaker_is_an_error(folder):
    with pytest.raises(kwfast.InputError, match="no speaker 'eval1'"):
        kwfast.forget("eval1", folder)
    assert list(folder.glob("cache/stages/*"))


def test_an_open_list_forgets_too_and_so_does_a_killed_update(folder, simulated_sides):
    callers = kwfast.WatchList(folder / "callers.h5", kwfast.load(folder / "model.h5"))
    callers.enroll_many({"leaver": simulated_sides["eval00-0"], "stayer": simulated_sides["eval01-0"]})
    unfinished = replacing(callers.path)
    shutil.copy(callers.path, unfinished.__enter__())
    kwfast.forget("leaver", callers.path)
    assert holding(folder, [b"leaver"]) == set()
    assert [name for name, _ in callers.identify(simulated_sides["eval00-1"]).candidates] == ["stayer"]
