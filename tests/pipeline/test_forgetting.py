import shutil
import sys
from contextlib import ExitStack

import h5py
import numpy as np
import pytest

import kwfast
from kwfast.formats.atomic import replacing
from tests.jobs import QUICK, scores
from tests.lists import traces_of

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
    recording = model.front_ends.utterance(simulated_sides[ids[0]])
    arrays = [
        *kwfast.Store(folder / "store").rows("gmm", ids)["first_order_0"],
        recording.fingerprint,
    ]
    traces = [b"eval01", *(np.ravel(array)[20:60].tobytes() for array in arrays), *traces_of(callers, "eval01")]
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


@pytest.fixture
def callers(folder, simulated_sides):
    callers = kwfast.WatchList(folder / "callers.h5", kwfast.load(folder / "model.h5"))
    callers.enroll_many({name: simulated_sides[f"{name}-0"] for name in ("eval00", "eval01")})
    return callers


def test_files_that_are_open_in_h5py_are_neither_missed_nor_lost(folder, callers):
    with ExitStack() as stack:
        for path in folder.glob("store/*/*.h5"):
            stack.enter_context(h5py.File(path))
        if sys.platform == "win32":  # which cannot delete an open file
            with pytest.raises(kwfast.InputError, match="may still be in these files"):
                kwfast.forget("eval01", folder)
            stack.close()
        kwfast.forget("eval01", folder)
    assert holding(folder, [b"eval01"]) == set() and callers.names == ["eval00"]
    assert len(kwfast.Store(folder / "store").supervectors("gmm")) == 4 * 23


def test_backups_leftovers_and_notes_do_not_stop_it(folder, callers):
    shutil.copy(callers.path, folder / "callers.h5.bak")
    killed = [replacing(folder / name) for name in ("callers.h5", "never-written.h5")]
    for update in killed:
        update.__enter__().write_bytes(callers.path.read_bytes()[:-99])
    (folder / "never-written.h5.lock").touch()
    (folder / "fusions/README.txt").write_text("Sent on Monday.\n")
    (folder / "poetry.lock").write_text("mine")
    assert len(kwfast.forget("eval01", folder).removed_from) == 3
    assert holding(folder, [b"eval01"]) == set() and (folder / "fusions/README.txt").read_text() == "Sent on Monday.\n"


def test_what_cannot_be_done_is_named_and_the_rest_is_done(folder, callers):
    (damaged := folder / "old.h5").write_bytes(callers.path.read_bytes()[:-99])
    own = shutil.copy(folder / "scores/short.eval.tsv", folder / "scores/mine.tsv")
    with pytest.raises(kwfast.InputError, match=r"(?s)may still be in.*mine\.tsv.*old\.h5: is damaged.*Removed from"):
        kwfast.forget("eval01", folder)
    assert callers.names == ["eval00"] and "eval01" not in (folder / "scores/short.eval.tsv").read_text()
    for path in (damaged, own):
        path.unlink()
    kwfast.forget("eval01", folder)
    assert holding(folder, [b"eval01"]) == set()
