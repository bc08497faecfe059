"""`pytest bench` times each stage beside its rivals in one run, checks the targets and prints the tables."""

import os
import sys
from collections import defaultdict
from functools import cache
from time import perf_counter

# Set, these can hold OpenBLAS to slower code, which would flatter kwfast. It reads them when NumPy is imported.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    if os.environ.pop(variable, None) and "numpy" in sys.modules:
        raise RuntimeError(f"NumPy was imported with {variable} set; unset it and run the benchmarks again")
if os.environ.get("KWFAST_INSTRUCTION_SET") == "avx2":  # like for like: hold NumPy to AVX2 as well
    os.environ["OPENBLAS_CORETYPE"] = "Haswell"
    os.environ["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR"

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

from bench.processes import command  # noqa: E402
from kwfast.acoustic.threads import instruction_set  # noqa: E402
from tests.conftest import shared  # noqa: E402, F401

OURS, BASELINE = "kwfast", "tuned NumPy"
HEADINGS = {
    "race": ("stage", OURS, BASELINE, "fastest peer", "arithmetic limit"),
    "figure": ("figure", "measured", "target"),
}


def seconds_of(function):
    start = perf_counter()
    function()
    return perf_counter() - start


@cache
def gemm_peak():
    """Float32 operations a second in a large matrix product on one thread."""
    matrix = np.ones((1536, 1536), np.float32)
    with threadpool_limits(1):
        return 2 * len(matrix) ** 3 / min(seconds_of(lambda: matrix @ matrix) for _ in range(4))


def short(number):
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


@pytest.fixture
def race(benchmark, record_property):
    """Times {name: function} in turn, `rounds` times, and returns each one's best seconds. Once in a test.

    One call does `work` of `unit` (a plural noun) and needs `flops` operations. `targets` gives, for a rival,
    how many times faster kwfast must be. `tidy` is called before each contender, and is not timed.
    """

    def run(stage, contenders, *, work, unit, targets, flops=None, rounds=5, threads=1, tidy=lambda: None):
        times = defaultdict(list)

        def rivals():
            for name, function in contenders.items():
                if name != OURS:
                    tidy()
                    times[name].append(seconds_of(function))
            tidy()

        with threadpool_limits(threads):
            benchmark.pedantic(lambda: times[OURS].append(seconds_of(contenders[OURS])), setup=rivals, rounds=rounds)
        best = {name: min(seconds) for name, seconds in times.items()}

        def cell(name):
            return f"{short(work / best[name])} ({best[name] / best[OURS]:.1f}x)"

        peer = min(best.keys() - {OURS, BASELINE}, key=best.get, default=None)
        row = (
            f"{stage}, {unit.removesuffix('/s')}/s",
            short(work / best[OURS]),
            cell(BASELINE) if BASELINE in best else "",
            f"{peer} {cell(peer)}" if peer else "",
            short(work * gemm_peak() * threads / flops) if flops else "",
        )
        record_property("race", row)
        for rival, least in targets.items():
            ratio = best[rival] / best[OURS]
            assert ratio >= least, f"{stage}: {ratio:.2f} times as fast as {rival}, and the target is {least}"
        return best

    return run


@pytest.fixture
def figure(record_property):
    """Records one measured value and checks it against its bounds."""

    def record(label, value, unit, *, at_most=None, at_least=None):
        bounds = {"at least": at_least, "at most": at_most}
        target = ", ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
        record_property("figure", (label, f"{value:,.{0 if abs(value) >= 100 else 2}f} {unit}", target))
        assert at_most is None or value <= at_most, f"{label}: {value:g} {unit} is over {at_most}"
        assert at_least is None or value >= at_least, f"{label}: {value:g} {unit} is under {at_least}"

    return record


@pytest.fixture(scope="session")
def libri_run(shared, tmp_path_factory):  # noqa: F811
    """The folder of the default run on libri-sides, on two threads, and what that run used."""
    folder = tmp_path_factory.mktemp("libri")
    for path in (shared / "libri-sides").glob("audio/*"):  # so that no run pays for a cold disk
        path.read_bytes()
    return folder, command("run", shared / "libri-sides", "--out", folder, "--threads", 2)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes minutes; leave out with -m 'not slow'")


def pytest_terminal_summary(terminalreporter):
    reports = [
        each for kind in ("passed", "failed", "xpassed", "xfailed") for each in terminalreporter.getreports(kind)
    ]
    recorded = [pair for report in sorted(reports, key=lambda report: report.start) for pair in report.user_properties]
    if recorded:
        terminalreporter.section(f"{instruction_set()}, GEMM peak {gemm_peak() / 1e9:.0f} GFLOP/s a thread")
    for kind, headings in HEADINGS.items():
        if rows := [row for name, row in recorded if name == kind]:
            for row in (headings, ["---"] * len(headings), *rows):
                terminalreporter.line(f"| {' | '.join(row)} |")
            terminalreporter.line("")
