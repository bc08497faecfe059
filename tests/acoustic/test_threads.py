"""Thread counts, forking, Ctrl-C and the GIL."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kwfast.acoustic import threads
from kwfast.acoustic.pool import Tokens
from kwfast.acoustic.threads import instruction_set, thread_count
from kwfast.errors import InputError
from tests.acoustic import oracle

POOL = oracle.random_pool(np.random.default_rng(0), 3, 4, 5)
FRAMES = np.random.default_rng(0).normal(size=(20_000, 5))
TOKENS = Tokens.one_chain(np.arange(0, 20_000, 40), np.full(500, 40), 3)


def sums_on(n_threads):
    return POOL.statistics(FRAMES, TOKENS, n_threads=n_threads).first_order


def test_the_argument_then_the_environment_then_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(threads, "_usable_cores", lambda: 100)
    for setting, expected in (("3", 3), ("4,2", 4), ("", 6), ("0", 6), ("many", 6)):
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert (thread_count(), thread_count(9)) == (expected, 9)
    monkeypatch.setattr(threads, "_usable_cores", lambda: 2)
    assert thread_count() == 2


@pytest.mark.parametrize("n_threads", [0, -1, 1.5, 10**6])
def test_impossible_thread_counts_are_refused(n_threads):
    with pytest.raises(InputError, match="number of threads"):
        sums_on(n_threads)


def test_a_misspelt_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("KWFAST_INSTRUCTION_SET", "avx-2")
    for call in (instruction_set, lambda: sums_on(1)):
        with pytest.raises(InputError, match="did you mean 'avx2'"):
            call()


def test_calls_from_several_python_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(3) as executor:
        for sums in executor.map(sums_on, [1, 2] * 4):
            assert_array_equal(sums, sums_on(1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_pool_does_not_hang_after_a_kernel_call():
    """scikit-learn 7650."""
    before = sums_on(2)
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert_array_equal(children.apply_async(sums_on, [2]).get(timeout=60), before)
    assert_array_equal(sums_on(2), before)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(("count", "length"), [(2, 500_000), (60_000, 16)])
def test_ctrl_c_stops_a_long_call_midway(count, length, n_threads):
    """The signal comes from a Python thread, which could not run if the kernel held the GIL."""
    pool = oracle.random_pool(np.random.default_rng(0), 2, 180, 500)
    frames = np.broadcast_to(np.zeros(500, np.float32), (length, 500))
    tokens = Tokens.one_chain(np.zeros(count, int), np.full(count, length), 2)
    call, path = pool.packed.call(frames, tokens, n_threads), np.full(count * length, -1, np.int32)
    call.want_path(path)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call.follow_chains(tokens)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert (path == -1).mean() > 0.5
