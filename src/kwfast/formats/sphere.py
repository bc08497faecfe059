"""What libsndfile leaves undone for NIST SPHERE: the length that the header promises, and shorten compression."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import BinaryIO, NamedTuple

from kwfast.errors import InputError
from kwfast.formats.text import PathLike

MAGIC = b"NIST_1A"
_SECONDS_TO_UNPACK = 300


class SphereHeader(NamedTuple):
    rate: int
    frames: int  # 0 where the header does not say
    channels: int
    coding: str


def read_sphere_header(file: BinaryIO) -> SphereHeader | None:
    """The header of a file that is open at its start, or None if it is not SPHERE."""
    if file.read(len(MAGIC)) != MAGIC:
        return None
    head = file.read(4096).partition(b"end_head")[0].decode("latin-1")
    fields = dict(re.findall(r"^(\w+) -\w+ (\S+)", head, re.MULTILINE))

    def count(name: str, default: int) -> int:
        digits = re.match(r"[0-9]{1,18}", fields.get(name, ""))
        return int(digits[0]) if digits else default

    coding = fields.get("sample_coding", "pcm")
    return SphereHeader(count("sample_rate", 0), count("sample_count", 0), count("channel_count", 1), coding)


def unpacking_command(path: PathLike | None, coding: str) -> list[str]:
    """The command that prints a shortened file as WAV. Raises if it cannot be had."""
    program = shutil.which("sph2pipe")
    if program is None or path is None:
        cure = "put sph2pipe on PATH and give a file, or convert it with `sph2pipe -f wav -p IN.sph OUT.wav`"
        raise InputError(f"is SPHERE with the coding {coding!r}, which libsndfile cannot read: {cure}", path)
    return [program, "-f", "wav", "-p", str(Path(path).absolute())]


def unpack_shorten(path: PathLike | None, coding: str) -> bytes:
    """The content of a shortened file, as WAV."""
    command = unpacking_command(path, coding)
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS_TO_UNPACK)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"sph2pipe failed: {error}", path) from error
    if done.returncode:
        raise InputError(f"sph2pipe failed: {done.stderr.decode(errors='replace').strip()[:200]}", path)
    return done.stdout
