"""Small trees of arrays and plain values as bytes: MessagePack, compressed by zlib."""

import zlib
from typing import Any

import msgspec
import numpy as np

_ARRAY = 1  # the code of the extension type
_read_array = msgspec.msgpack.Decoder(tuple[str, list[int], memoryview]).decode


def to_blob(tree: Any, *, compress: bool = True) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(tree, enc_hook=_as_extension), 6 if compress else 0)


def from_blob(content: bytes) -> Any:
    """Its arrays are read-only."""
    return msgspec.msgpack.decode(zlib.decompress(content), ext_hook=_as_array)


def _as_extension(array: np.ndarray) -> msgspec.msgpack.Ext:
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode([array.dtype.str, array.shape, array.tobytes()]))


def _as_array(_: int, content: memoryview) -> np.ndarray:
    dtype, shape, values = _read_array(content)
    return np.frombuffer(bytes(values), dtype).reshape(shape)
