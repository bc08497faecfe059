"""A user's file is planted at every path that a command writes or cleans. The command may refuse, but it survives."""

import shlex
import shutil
from contextlib import chdir, suppress
from pathlib import Path

import h5py
import msgspec
import pytest

import kwfast
from kwfast.asr.transcription import transcribe_corpus
from kwfast.cli.main import app
from kwfast.corpus import simulate
from kwfast.corpus.simulate import write_simulated_corpus
from tests.jobs import QUICK

HEX = "0123456789abcdef" * 2
RECIPE = QUICK | {"fusions": {"sent": {}}, "conditions": {"multi": {"systems": {"gmm": {"tau": 9}}}}}
FUSE = (
    "fuse ../done/scores/short.eval.tsv --dev ../done/scores/short.dev.tsv --corpus ../corpus "
    "--key ../corpus/conditions/short/dev.trials.tsv"
)
CLEANED = [
    f"store/{HEX}/notes.txt",
    f"store/{HEX}/{HEX}.h5",
    f"cache/features/{HEX}",
    f"cache/stages/{HEX}",
    "store/.notes.unfinished",
    "scores/mine.tsv",
    "fusions/README.txt",
    "model.backup.h5",
    "skipped.tsv",
]
# Each command runs in an empty folder. Beside the paths that it writes there, it might clean these.
COMMANDS = {
    "run ../corpus --out . --recipe ../recipe.toml": CLEANED,
    "score ../done/model.h5 ../corpus --out .": [*CLEANED, "model.h5"],
    "train ../corpus --out model.h5 --work . --recipe ../recipe.toml": CLEANED[:5],
    "tune ../corpus --out tuned.toml --recipe ../cosine.toml": [],
    "calibrate ../done/model.h5 ../reference --out .": ["skipped.tsv", "scores/mine.tsv"],
    "demo --out .": [],
    f"{FUSE} --out fused.tsv --submission sent.txt": [],
    "prepare ../corpus --out . --lexicon ../corpus/lexicon.txt --replace": ["conditions/mine/eval.trials.tsv"],
    "enroll list.h5 first ../corpus/audio/eval00-0.wav --model ../done/model.h5": [f"list.h5.model-{HEX}.h5"],
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, small = tmp_path_factory.mktemp("inputs"), {"sides_per_speaker": 2, "seconds": 3}
    write_simulated_corpus(folder / "corpus", background_speakers=5, dev_speakers=6, eval_speakers=4, **small)
    write_simulated_corpus(
        folder / "reference", seed=1, background_speakers=10, dev_speakers=0, eval_speakers=0, **small
    )
    cosine = QUICK | {"systems": {"gmm": {"units": ["gmm"], "scorer": "cosine"}}}
    for name, recipe in {"recipe": RECIPE, "cosine": cosine}.items():
        (folder / f"{name}.toml").write_bytes(msgspec.toml.encode(recipe))
    kwfast.run(folder / "corpus", folder / "done", RECIPE)
    return folder


@pytest.fixture
def out(inputs, monkeypatch):
    small = {"background_speakers": 5, "dev_speakers": 6, "eval_speakers": 0, "sides_per_speaker": 2, "seconds": 3}
    monkeypatch.setattr(simulate, "write_simulated_corpus", lambda folder: write_simulated_corpus(folder, **small))
    (folder := inputs / "out").mkdir()
    with chdir(folder):
        yield folder
    shutil.rmtree(folder)


def invoke(line):
    app(shlex.split(line), standalone_mode=False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plant(path, as_hdf5):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if as_hdf5:
        with h5py.File(path, "w") as file:
            file["weights"] = [1.0, 2.0]
    else:
        path.write_text(f"notes on {path.name}\n")
    return path.read_bytes()


def one_of_each(paths):
    """Files in one folder that are named by hashes or side ids are all written in the same way."""
    alike = {(p.parts[0], len(p.stem) == 32, p.suffix) if len(p.parts) > 2 else p: p for p in sorted(paths)}
    return list(alike.values())


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_a_users_file_survives_at_every_path(out, line):
    invoke(line)
    invoke(f"{line} --replace" if line.startswith("enroll") else line)  # its own output needs no flag
    written = contents(Path())
    assert written
    for path in [*one_of_each(written), *map(Path, COMMANDS[line])]:
        planted = plant(path, as_hdf5=path.suffix == ".h5")
        with suppress(kwfast.KwfastError):
            invoke(f"{line} --replace" if line.startswith("enroll") else line)
        kept = [path, *Path().glob(f"{path}.replaced-*")] if line.startswith("prepare") else [path]
        assert planted in [each.read_bytes() for each in kept if each.exists()], path
        path.unlink(missing_ok=True)
        if path in written:
            path.write_bytes(written[path])


def test_a_run_is_refused_before_any_work_and_goes_on_beside_unrelated_files(out):
    planted = {Path(name): plant(Path(name), as_hdf5=False) for name in [*CLEANED, "report.html"]}
    with pytest.raises(kwfast.InputError, match=r"report\.html: would be lost"):
        kwfast.run("../corpus", ".", RECIPE)
    assert contents(Path()).keys() == {*planted, Path(".lock")}
    del planted[Path("report.html")]
    Path("report.html").unlink()
    kwfast.run("../corpus", ".", RECIPE)
    kwfast.run("../corpus", ".", QUICK)
    assert kwfast.forget("eval00", ".").removed_from == [Path()]
    assert planted.items() <= contents(Path()).items()
    assert not [*Path().glob("fusions/short*"), *Path().glob("model.multi.h5")]


def test_a_link_to_another_store_is_not_followed(out, inputs):
    before = contents(inputs / "done")
    Path("store").mkdir()
    Path("store", HEX).symlink_to(next(inputs.glob("done/store/*/")))
    kwfast.run("../corpus", ".", QUICK)
    assert contents(inputs / "done") == before


@pytest.mark.parametrize("target", ["done/model.h5", "done/metrics.json", "corpus/sides.tsv"])
def test_fuse_replaces_none_of_kwfasts_other_files(out, inputs, target):
    before = (inputs / target).read_bytes()
    with pytest.raises(kwfast.InputError, match="would be lost"):
        invoke(f"{FUSE} --out ../{target}")
    assert (inputs / target).read_bytes() == before


def test_new_word_times_leave_those_that_were_transcribed(out):
    for path in Path("../corpus/audio").iterdir():
        Path("calls", path.stem[:-2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("calls", path.stem[:-2]))
    invoke("prepare calls --out made")
    planted = plant(notes := Path("made/.transcribing/notes.txt"), as_hdf5=False)
    transcribe_corpus("made", lambda: lambda pieces: [[("heard", 0.3, 0.8)]] * len(pieces))
    heard = Path("made/words.ctm").read_text().splitlines()
    Path("one.ctm").write_text("dev00-0 1 0.5 0.25 typed\n")
    invoke("prepare calls --out made --replace --words one.ctm")
    lines = Path("made/words.ctm").read_text().splitlines()
    assert len(heard) == 30 and lines[:-1] == [line for line in heard if "dev00-0" not in line]
    assert lines[-1].endswith("typed") and notes.read_bytes() == planted
