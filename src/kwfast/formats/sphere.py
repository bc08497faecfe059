"""What the libraries leave undone for NIST SPHERE: the length that the header promises, and shortened µ-law."""

import io
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import soundfile

from kwfast.errors import InputError
from kwfast.formats.containers import Extent, cut_short

_SECONDS_TO_UNPACK = 300


class SphereHeader(NamedTuple):
    rate: int
    channels: int
    frames: int  # 0 where the header does not say
    coding: str


def read_sphere_header(extent: Extent) -> SphereHeader | None:
    """None if the file is not SPHERE."""
    if extent.read(0, 7) != b"NIST_1A":
        return None
    head = extent.read(0, 4096).partition(b"end_head")[0].decode("latin-1")
    fields = dict(re.findall(r"^(\w+) -\w+ (\S+)", head, re.MULTILINE))
    names = "sample_rate", "channel_count", "sample_count"
    counts = (re.match(r"[0-9]{1,18}", fields.get(name, "")) for name in names)
    rate, channels, frames = (int(count[0]) if count else 0 for count in counts)
    return SphereHeader(rate, channels or 1, frames, fields.get("sample_coding", "pcm"))


class Sph2pipe:
    """A decoder for shortened µ-law, as in LDC's telephone corpora. FFmpeg reads only shortened PCM."""

    may_hold_nan = False

    def __init__(self, extent: Extent, header: SphereHeader) -> None:
        if (program := shutil.which("sph2pipe")) is None:
            cure = "put sph2pipe on PATH, or convert it with `sph2pipe -f wav -p IN.sph OUT.wav`"
            raise InputError(f"is SPHERE with the coding {header.coding!r}, which FFmpeg cannot read: {cure}")
        self._program, self._extent = program, extent
        self.rate, self.channels, self.frames = header.rate, header.channels, header.frames or None

    def rough_frames(self) -> int:
        return self.frames or 0

    def seek(self, frame: int) -> int:
        return 0

    def blocks(self, last: int, size: int) -> Iterator[np.ndarray]:
        with TemporaryDirectory() as folder:  # it reads only files, and the audio may have come as bytes
            (path := Path(folder, "call.sph")).write_bytes(self._extent.read(0, self._extent.size))
            command = [self._program, "-f", "wav", "-p", str(path)]
            try:
                done = subprocess.run(command, input=b"", capture_output=True, timeout=_SECONDS_TO_UNPACK)
            except subprocess.TimeoutExpired as error:
                raise InputError(f"sph2pipe failed: {error}") from error
        if done.returncode:
            raise InputError(f"sph2pipe failed: {done.stderr.decode(errors='replace').strip()[:200]}")
        samples, _ = soundfile.read(io.BytesIO(done.stdout), dtype="float32", always_2d=True)
        if len(samples) < (self.frames or 0):
            raise cut_short(self.frames or 0, len(samples), "samples")
        yield samples

    def check_end(self) -> None:
        """`blocks` has done so."""

    def close(self) -> None:
        """Nothing stays open."""
