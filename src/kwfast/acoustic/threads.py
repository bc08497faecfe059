"""How many threads the kernels use, and which vector instructions."""

import os
from contextlib import suppress
from functools import cache
from numbers import Integral
from pathlib import Path

from kwfast._ext import runtime
from kwfast.errors import InputError, suggestion

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
MOST_THREADS = 1024
CPU_QUOTA_FILES = (
    [Path("/sys/fs/cgroup/cpu.max")],
    [Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"), Path("/sys/fs/cgroup/cpu/cpu.cfs_period_us")],
)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=runtime.dismiss_threads)


def thread_count(n_threads: int | None = None) -> int:
    """`n_threads` if given, else OMP_NUM_THREADS, else the cores that affinity and container quotas leave us."""
    if n_threads is None:
        outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(int(outermost) if outermost.isdecimal() and int(outermost) else _cores(), MOST_THREADS)
    if not isinstance(n_threads, Integral) or not 1 <= int(n_threads) <= MOST_THREADS:
        raise InputError(f"the number of threads must be a whole number from 1 to {MOST_THREADS}, not {n_threads!r}")
    return int(n_threads)


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _container_quota())


@cache
def _container_quota() -> int:
    for files in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = (int(word) for file in files for word in file.read_text().split())
            if quota > 0:
                return -(-quota // period)
    return MOST_THREADS


def instruction_set() -> str:
    """The best of INSTRUCTION_SETS that this processor has, or a lower one named by KWFAST_INSTRUCTION_SET.

    "baseline" is SSE2 on x86-64 and NEON on ARM.
    """
    asked = os.environ.get("KWFAST_INSTRUCTION_SET")
    if asked and asked not in INSTRUCTION_SETS:
        raise InputError(f"KWFAST_INSTRUCTION_SET is {asked!r}{suggestion(asked, INSTRUCTION_SETS)}")
    return INSTRUCTION_SETS[runtime.instruction_set()]


def has_openmp() -> bool:
    """Whether the kernels were built with OpenMP. Without it each call runs on one thread."""
    return runtime.has_openmp()
