"""Oversized transcripts and lattices are refused by a process that has 2 GB."""

import gzip
import subprocess
import sys

import pytest

READ = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
from kwfast.errors import InputError
from kwfast.formats.slf import read_slf
from kwfast.formats.word_times import read_word_times
try:
    (read_slf if ".slf" in sys.argv[1] else read_word_times)(sys.argv[1])
except InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize(
    ("name", "head", "unit", "millions", "message"),
    [
        ("a.ctm.gz", b"", b"\n", 84, "limit"),
        ("a.json.gz", b"[", b"{},", 84, "limit"),
        ("a.ctm", b"", b"\n", 26, "limit of 25,000,000 lines"),
        ("a.ctm", b"", b"a\n", 24, "more memory"),
        ("a.json", b"[", b"{},", 20, "limit of 4,000,000 values"),
        ("a.TextGrid", b"", b"!\n", 5, "limit of 4,000,000 lines"),
        ("a.TextGrid", b'"" "" 0 1 1 "IntervalTier" "words" 0 1 1 ', b'0 1 "a" ', 2, "limit of 1,000,000 intervals"),
        ("a.mlf", b"#!MLF!#", b"\n", 6, "limit of 5,000,000 lines"),
        ("a.rttm", b"", b"\n", 2, "limit of 1,000,000 lines"),
        ("a.slf", b"", b"\n", 21, "limit of 20,001,000 lines"),
        ("a.slf", b"N=1 L=19000000\n", b"J=0\n", 10, "more memory"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refused(tmp_path, name, head, unit, millions, message):
    pack = gzip.compress if name.endswith(".gz") else bytes
    (path := tmp_path / name).write_bytes(pack(head) + pack(unit * 10**6) * millions)
    assert message in subprocess.check_output([sys.executable, "-c", READ, path], text=True)
    path.unlink()
