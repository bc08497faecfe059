"""How many threads the kernels use, and which vector instructions."""

import os
from functools import cache
from numbers import Integral

from kwfast._ext import runtime
from kwfast.errors import InputError, suggestion

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
MOST_THREADS = 1024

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
    """A container's quota is read once. Affinity is read each time, since a worker may be pinned after a fork."""
    return min(len(os.sched_getaffinity(0)), _usable_cores()) if hasattr(os, "sched_getaffinity") else _usable_cores()


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # slow to import, and not needed when the number of threads is given

    return cpu_count()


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
