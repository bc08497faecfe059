"""Measuring a whole process."""

import json
import subprocess
import sys
from typing import NamedTuple

# A small process stands between, because a child's peak memory starts from its parent's.
MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.PIPE, text=True).stdout
used = resource.getrusage(resource.RUSAGE_CHILDREN)
gigabytes = used.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
print(json.dumps([output, time.perf_counter() - start, used.ru_utime + used.ru_stime, gigabytes]))
"""


class Usage(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    gigabytes: float


def python(*arguments):
    return Usage(*json.loads(subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, arguments)])))


def command(*arguments):
    """`kwfast` with these arguments."""
    return python("-m", "kwfast", *arguments)
