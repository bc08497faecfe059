import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import soundfile

import kwfast
from kwfast.pipeline.workers import dask_executor
from tests.jobs import QUICK, assert_same_scores, copied, quick, scores

KILLED_RUN = """
import os, pathlib, signal, sys, kwfast
from tests.jobs import QUICK
corpus, out, count = sys.argv[1:]
left, replace = iter(range(int(count))), pathlib.Path.replace
def replace_or_die(self, target):
    if target.parent.name != "features" and next(left, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, target)
pathlib.Path.replace = replace_or_die
kwfast.run(corpus, out, QUICK)
"""


@pytest.fixture(scope="module")
def undisturbed(simulated_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    kwfast.run(simulated_corpus, folder, QUICK)
    return folder


@pytest.fixture
def earlier(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "out")


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that are decoded from now on."""
    names, read_audio = [], kwfast.Side.read_audio
    monkeypatch.setattr(kwfast.Side, "read_audio", lambda side: names.append(side.path.stem) or read_audio(side))
    return names


def test_each_file_is_decoded_once(simulated_corpus, simulated_sides, tmp_path, decoded):
    kwfast.run(simulated_corpus, tmp_path, QUICK)
    assert sorted(decoded) == sorted(simulated_sides)


def test_a_changed_back_end_measures_nothing_again(simulated_corpus, undisturbed, earlier, tmp_path, decoded):
    shards = {path: path.stat().st_mtime_ns for path in earlier.glob("store/*/*.h5")}
    kwfast.run(simulated_corpus, earlier, quick(tau=12))
    assert not decoded and shards == {path: path.stat().st_mtime_ns for path in earlier.glob("store/*/*.h5")}
    kwfast.run(simulated_corpus, tmp_path / "fresh", quick(tau=12))
    assert_same_scores(tmp_path / "fresh", earlier)
    assert not scores(earlier).equals(scores(undisturbed))


def test_a_changed_front_end_reuses_nothing_stale(simulated_corpus, earlier, tmp_path):
    for folder in (earlier, tmp_path / "fresh"):
        kwfast.run(simulated_corpus, folder, QUICK | {"frontends": {"mfcc": {"scale": "linear"}}})
    assert kwfast.load(earlier / "model.h5").identity == kwfast.load(tmp_path / "fresh/model.h5").identity


@pytest.mark.parametrize("side", ["eval00-1", "background03-2"])
def test_a_changed_file_alone_is_decoded_again_and_nothing_stale_is_used(
    simulated_corpus, earlier, tmp_path, decoded, side
):
    corpus = copied(simulated_corpus, tmp_path / "corpus")
    path = corpus / f"audio/{side}.wav"
    samples, rate = soundfile.read(path)
    status = path.stat()
    soundfile.write(path, samples[::-1], rate)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    kwfast.run(corpus, earlier, QUICK)
    # New HMMs must measure the damaged copies of the dev sides again, and the cache does not keep those.
    assert [name for name in decoded if not (side.startswith("background") and name.startswith("dev"))] == [side]
    kwfast.run(corpus, tmp_path / "fresh", QUICK)
    assert_same_scores(tmp_path / "fresh", earlier)


def test_killed_runs_keep_their_finished_work_and_resume(
    simulated_corpus, simulated_sides, undisturbed, tmp_path, decoded
):
    for finished_files in (1, 3, 5, 4):
        command = [sys.executable, "-c", KILLED_RUN, simulated_corpus, tmp_path, str(finished_files)]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    cached, shards = list(tmp_path.glob("cache/features/[!.]*")), list(tmp_path.glob("store/*/*.h5"))
    kwfast.run(simulated_corpus, tmp_path, QUICK)
    assert_same_scores(undisturbed, tmp_path)
    assert cached and len(decoded) == len(simulated_sides) - len(cached)
    assert shards and all(path.exists() for path in shards)
    assert not list(tmp_path.rglob("*.unfinished"))


@pytest.mark.parametrize("most_bytes", [5_000, 60_000])
def test_a_full_disk_is_named_and_damages_nothing(simulated_corpus, undisturbed, earlier, most_bytes):
    shutil.rmtree(earlier / "cache" / "stages")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
        with pytest.raises(kwfast.KwfastError, match="cannot be written"):
            kwfast.run(simulated_corpus, earlier, QUICK)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert kwfast.load(earlier / "model.h5").identity == kwfast.Store(earlier / "store").model_identity
    kwfast.run(simulated_corpus, earlier, QUICK)
    assert_same_scores(undisturbed, earlier)


def test_a_damaged_cache_is_made_again_and_a_damaged_shard_is_named(simulated_corpus, undisturbed, earlier):
    shard = next(earlier.glob("store/*/*.h5"))
    for path in [*earlier.glob("cache/stages/*"), *earlier.glob("cache/features/*"), shard]:
        os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(kwfast.InputError, match=f"{shard.name}: is damaged.*delete it"):
        kwfast.run(simulated_corpus, earlier, QUICK)
    shard.unlink()
    kwfast.run(simulated_corpus, earlier, QUICK)
    assert_same_scores(undisturbed, earlier)


def test_two_runs_on_one_folder_take_turns(simulated_corpus, undisturbed, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: kwfast.run(simulated_corpus, tmp_path, QUICK), range(2))
    assert first == second
    assert_same_scores(undisturbed, tmp_path)


def test_a_process_pool_gives_the_local_scores(simulated_corpus, undisturbed, tmp_path, decoded, simulated_sides):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        kwfast.run(simulated_corpus, tmp_path, QUICK, executor=pool)
    assert_same_scores(undisturbed, tmp_path)
    assert all(name.startswith("background") for name in decoded)  # the workers decoded the others


def test_dask_gives_the_local_scores_though_a_worker_is_killed(simulated_corpus, undisturbed, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, dask_executor(cluster.scheduler_address) as executor:
        victims, submit = [nanny.pid for nanny in cluster.workers.values()][:1], executor.submit

        def submit_and_kill(*arguments):
            future = submit(*arguments)
            if victims:
                victim = victims.pop()
                future.add_done_callback(lambda _: os.kill(victim, signal.SIGKILL))
            return future

        executor.submit = submit_and_kill
        kwfast.run(simulated_corpus, tmp_path, QUICK, executor=executor)
    assert not victims
    assert_same_scores(undisturbed, tmp_path)
