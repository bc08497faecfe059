"""HTK's parameter files."""

import struct

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_bytes

MAX_BYTES = 2**31

_HEADER = struct.Struct(">iihH")
_PERIOD = 100_000  # 10 ms, in units of 100 ns
_COMPRESSED, _CHECKSUM = 0x400, 0x1000
_INTEGER_KINDS = (0, 5, 10)  # WAVEFORM, IREFC and DISCRETE


def read_htk(path: PathLike) -> np.ndarray:
    """The (frames, dimensions) float32 features of a file with 100 frames a second, compressed or not."""
    content = read_bytes(path, limit=MAX_BYTES)
    if len(content) < _HEADER.size:
        raise InputError("is too short for an HTK parameter file", path)
    frames, period, width, kind = _HEADER.unpack_from(content)
    compressed = bool(kind & _COMPRESSED)
    size = _HEADER.size + frames * width + (2 if kind & _CHECKSUM else 0)
    if width <= 0 or width % (2 if compressed else 4) or frames < 4 * compressed or size != len(content):
        claim = f"its header claims {frames:,} frames of {width} bytes, and it has {len(content):,} bytes"
        raise InputError(f"is cut short, or is not a big-endian HTK parameter file: {claim}", path)
    if kind & 0x3F in _INTEGER_KINDS:
        raise InputError("holds a waveform or discrete symbols, not feature vectors", path)
    if abs(period - _PERIOD) > 1:
        raise InputError(f"has a frame every {period / 10_000:g} ms; kwfast needs one every 10 ms", path)
    if not compressed:
        return np.frombuffer(content, ">f4", frames * width // 4, _HEADER.size).reshape(-1, width // 4).astype("f4")
    scale, offset = np.frombuffer(content, ">f4", width, _HEADER.size).reshape(2, -1)  # counted as four frames
    packed = np.frombuffer(content, ">i2", (frames - 4) * width // 2, _HEADER.size + 4 * width)
    with np.errstate(all="ignore"):  # `finite_features` refuses NaN and infinity later
        return ((packed.reshape(-1, width // 2) + offset) / scale).astype("f4")
