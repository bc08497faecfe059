"""Whole runs and single calls on libri-sides, through the command line and Python."""

import random
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile

import kwfast
from bench.conftest import seconds_of
from bench.processes import command, python
from kwfast.corpus.reading import read_corpus
from kwfast.corpus.simulate import write_simulated_corpus
from tests.jobs import assert_same_scores, words_of

pytestmark = pytest.mark.slow

DECODE = """
import pathlib, sys, soundfile, time
start = time.process_time()
for path in pathlib.Path(sys.argv[1]).iterdir():
    soundfile.read(path, dtype="float32")
print(time.process_time() - start)
"""


@pytest.fixture(scope="module")
def one_thread(shared, libri_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one-thread")
    return folder, command("run", shared / "libri-sides", "--out", folder, "--threads", 1)


def test_the_default_run(figure, shared, libri_run, one_thread):
    assert_same_scores(libri_run[0], one_thread[0])
    figure("Default run, one thread", one_thread[1].seconds, "s")
    figure("Its peak memory on two", libri_run[1].gigabytes, "GB", at_most=2)
    again = command("run", shared / "libri-sides", "--out", one_thread[0])
    figure("Running it again, with nothing changed", again.seconds, "s")
    figure("Its model", (libri_run[0] / "model.h5").stat().st_size / 1e6, "MB", at_most=60)


@pytest.mark.xfail(reason="the damaged copies and their trials alone cost more than the decoding")
def test_its_cost_beside_decoding(figure, shared, one_thread):
    decoding = float(python("-c", DECODE, shared / "libri-sides/audio").output)
    figure("Decoding libri-sides with soundfile", decoding, "CPU-s")
    figure("The run's CPU time over decoding's", one_thread[1].cpu_seconds / decoding, "x", at_most=3)


def test_two_threads(figure, shared, one_thread, tmp_path):
    seconds = []
    for _ in range(5):
        seconds.append(command("run", shared / "libri-sides", "--out", tmp_path / "run", "--threads", 2).seconds)
        shutil.rmtree(tmp_path / "run")
    label = f"Two threads' speed over one's, the median of five runs of {min(seconds):.0f} to {max(seconds):.0f} s"
    figure(label, one_thread[1].seconds / np.median(seconds), "x", at_least=1.8)


@pytest.fixture(scope="module")
def minute(shared, tmp_path_factory):
    """A WAV file of 60 s with a CTM beside it, and the corpus's dev sides."""
    sides = [entry.side for entry in read_corpus(shared / "libri-sides").select("dev")]
    side, path = next(side for side in sides if side.duration() > 60), tmp_path_factory.mktemp("call") / "call.wav"
    soundfile.write(path, side.read_audio()[0][: 60 * 8000], 8000)
    lines = [f"call 1 {start:.2f} {end - start:.2f} {word}\n" for word, start, end in words_of(side) if end < 60]
    path.with_suffix(".ctm").write_text("".join(lines))
    return path, [other for other in sides if other is not side]


def median_milliseconds(function):
    return 1000 * np.median([seconds_of(function) for _ in range(15)])


def test_verify(figure, libri_run, minute):
    path, sides = minute
    model, call = kwfast.load(libri_run[0] / "model.h5"), kwfast.Side(path, words=path.with_suffix(".ctm"))
    speaker = model.enroll(sides[0])
    figure("`verify` of a 60 s WAV", median_milliseconds(lambda: model.verify(speaker, call)), "ms", at_most=50)
    figure("The same, with evidence", median_milliseconds(lambda: model.verify(speaker, call).evidence), "ms")
    figure("`enroll` on it", median_milliseconds(lambda: model.enroll(call)), "ms")
    figure("`kwfast --help`", min(command("--help").seconds for _ in range(3)), "s", at_most=0.3)
    arguments = ("verify", libri_run[0] / "model.h5", path, "--enroll", sides[0].path)
    figure("`kwfast verify`, enrolling too", min(command(*arguments).seconds for _ in range(3)), "s", at_most=1.5)


def test_twenty_kills_and_two_runs_at_once(figure, tmp_path):
    write_simulated_corpus(corpus := tmp_path / "corpus")
    seconds, rng, killed = command("run", corpus, "--out", tmp_path / "undisturbed").seconds, random.Random(0), 0
    line = [sys.executable, "-m", "kwfast", "run", corpus, "--out", out := tmp_path / "out"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    while killed < 20:
        with subprocess.Popen(line, **quiet) as process:
            time.sleep(rng.uniform(0.1, 0.8) * seconds)
            process.kill()
        if process.returncode == 0:  # it had resumed and finished
            assert_same_scores(tmp_path / "undisturbed", out)
            shutil.rmtree(out)
        else:
            killed += 1
    with subprocess.Popen(line, **quiet) as one, subprocess.Popen(line, **quiet) as other:
        assert one.wait() == other.wait() == 0
    assert_same_scores(tmp_path / "undisturbed", out)
    figure("`kwfast demo`", command("demo", "--out", tmp_path / "demo").seconds, "s", at_most=30)
