"""What travels to the workers of a user's executor."""

import multiprocessing
import os
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kwfast.backend.dual import SharedImpostors
from kwfast.errors import KwfastError
from kwfast.pipeline.folder import WorkFolder
from kwfast.pipeline.workers import dask_executor, working

VECTORS = np.random.default_rng(0).standard_normal((510, 60), np.float32)
IMPOSTORS, TARGETS = VECTORS[:500], VECTORS[500:, None]


@pytest.fixture
def solver():
    return SharedImpostors(IMPOSTORS @ IMPOSTORS.T)


def delegated(workers, solver, target):
    return workers.delegate(SharedImpostors.solve, solver, target @ IMPOSTORS.T, target @ target.T)


def assert_solved_as_here(workers, solver):
    for target in TARGETS:
        here = solver.solve(target @ IMPOSTORS.T, target @ target.T)
        assert_array_equal(delegated(workers, solver, target).impostor_weights, here.impostor_weights)


def test_the_gram_matrix_is_written_once_and_goes_with_no_task(solver, tmp_path):
    class CountingPool(ProcessPoolExecutor):
        def submit(self, *arguments):
            sent.append(len(pickle.dumps(arguments)))
            return super().submit(*arguments)

    sent = []
    with CountingPool(2, multiprocessing.get_context("spawn")) as pool, working(1, pool, False, tmp_path) as workers:
        assert_solved_as_here(workers, solver)
        written = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert len(sent) == len(TARGETS)
    assert max(sent) < solver.gram.nbytes / 100
    assert 1 <= written / solver.gram.nbytes < 1.01
    assert not any(tmp_path.iterdir())


def test_a_worker_that_replaces_a_killed_one_finds_the_gram_matrix(solver, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options) as cluster,
        dask_executor(cluster.scheduler_address) as executor,
        working(1, executor, False, tmp_path) as workers,
    ):
        delegated(workers, solver, TARGETS[0])
        os.kill(executor.submit(os.getpid).result(), signal.SIGKILL)
        assert_solved_as_here(workers, solver)


def test_the_files_go_when_their_gram_matrix_does(tmp_path):
    with ThreadPoolExecutor(1) as pool, working(1, pool, False, tmp_path) as workers:
        solver = SharedImpostors(IMPOSTORS @ IMPOSTORS.T)
        delegated(workers, solver, TARGETS[0])
        assert any(tmp_path.iterdir())
        del solver
        assert not any(tmp_path.iterdir())


def test_the_next_job_clears_the_files_that_a_killed_one_left(solver, tmp_path):
    work = WorkFolder(tmp_path)
    with ThreadPoolExecutor(1) as pool, working(1, pool, False, work.stages.folder) as workers:
        delegated(workers, solver, TARGETS[0])
        with work.held():
            assert not any(work.stages.folder.iterdir())


def test_a_folder_that_cannot_be_written_is_named(solver, tmp_path):
    (folder := tmp_path / "taken").touch()
    with (
        ThreadPoolExecutor(1) as pool,
        working(1, pool, False, folder) as workers,
        pytest.raises(KwfastError, match=r"taken.*cannot be written"),
    ):
        delegated(workers, solver, TARGETS[0])
