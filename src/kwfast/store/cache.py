"""Finished work, kept under a key that names all it depends on. An entry that fails its checksum is made again."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import xxhash

from kwfast import __version__
from kwfast.formats.atomic import replacing
from kwfast.store.ownership import CACHE_ENTRY, CACHE_SIGNATURE, check_replaceable, files_of_kind
from kwfast.store.records import IDENTITY_PATTERN

Record = TypeVar("Record")
_HEADER_BYTES = len(CACHE_SIGNATURE) + 8


@dataclass(frozen=True)
class Cache:
    """Entries are MessagePack, which opens ten times faster than HDF5. No other release of kwfast reads them."""

    folder: Path

    def kept(self, key: str, record_type: type[Record], compute: Callable[[], Record]) -> Record:
        """The entry for `key`, computed and written first if need be."""
        path = self.folder / key
        content = memoryview(path.read_bytes() if path.is_file() else b"")
        if content[:_HEADER_BYTES] == _header(content[_HEADER_BYTES:]):
            return msgspec.msgpack.decode(content[_HEADER_BYTES:], type=record_type, dec_hook=_unpack)
        check_replaceable(path, CACHE_ENTRY)
        record = compute()
        packed = msgspec.msgpack.encode(record, enc_hook=_pack)
        with replacing(path, private=True, durable=False) as temporary, temporary.open("wb") as file:
            file.writelines([_header(packed), packed])
        return record

    def keep_only(self, keys: Collection[str]) -> None:
        for key in self.keys() - set(keys):
            (self.folder / key).unlink()

    def keys(self) -> set[str]:
        return {path.name for path in files_of_kind(self.folder, IDENTITY_PATTERN, CACHE_ENTRY)}


def _header(content: bytes | memoryview) -> bytes:
    return CACHE_SIGNATURE + xxhash.xxh3_64_digest(content, seed=xxhash.xxh3_64_intdigest(__version__.encode()))


def _pack(value: np.ndarray | np.generic) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, np.ravel(value).view(np.uint8).data


def _unpack(_: type, packed: tuple[str, list[int], bytes]) -> np.ndarray:
    dtype, shape, content = packed
    return np.frombuffer(content, dtype).reshape(shape)
