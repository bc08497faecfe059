"""Typed records as HDF5: each array is a dataset, and one JSON text holds the rest. Nothing is pickled."""

import json
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote

import h5py
import msgspec
import numpy as np
import xxhash

from kwfast.errors import DamagedFileError
from kwfast.formats.text import PathLike
from kwfast.store.files import checksum, reading, writing

Record = TypeVar("Record")
IDENTITY_PATTERN = "[0-9a-f]" * 32  # for `glob`
_CONTENTS = "contents.json"


def identity(*parts: Any) -> str:
    """32 hexadecimal digits that change with any number, text or array in the parts."""
    text = msgspec.json.encode(parts, enc_hook=_encoder(lambda array: [array.shape, checksum(array)]))
    return xxhash.xxh3_128_hexdigest(text)


def write_record(path: PathLike, kind: str, record: Any, *, durable: bool = True) -> None:
    arrays: list[np.ndarray] = []

    def hold(array: np.ndarray) -> dict[str, int]:
        arrays.append(array)
        return {"\0": len(arrays) - 1}

    def place(node: Any, name: str) -> Any:
        if isinstance(node, dict) and "\0" in node:
            array = arrays[node["\0"]]
            file[name] = stored = np.char.encode(array) if array.dtype.kind == "U" and array.size else _plain(array)
            return {"dataset": name, "checksum": checksum(stored), "text": array.dtype.kind == "U"}
        if isinstance(node, dict):
            return {key: place(child, f"{name}/{_safe(key)}") for key, child in node.items()}
        if isinstance(node, list | tuple):
            return [place(child, f"{name}/{number}") for number, child in enumerate(node)]
        return node

    tree = msgspec.to_builtins(record, enc_hook=_encoder(hold))
    with writing(path, kind, durable=durable) as file:
        file[_CONTENTS] = contents = np.frombuffer(json.dumps(place(tree, "")).encode(), np.uint8)
        file[_CONTENTS].attrs["checksum"] = np.uint64(checksum(contents))


def read_record(path: PathLike, kind: str, record_type: type[Record]) -> Record:
    """The record in a file, every byte of it checked. Fields that `record_type` lacks are not read."""

    def checked(dataset: h5py.Dataset, expected: int) -> np.ndarray:
        if checksum(array := np.asarray(dataset[()])) != expected:
            raise DamagedFileError(f"is damaged: {dataset.name} fails its checksum", path)
        return array

    def load(_: type, node: dict[str, Any]) -> np.ndarray:
        array = checked(file[node["dataset"]], node["checksum"])
        return (np.char.decode(array) if array.size else array).astype(np.str_) if node["text"] else array

    with reading(path, kind) as file:
        tree = json.loads(checked(file[_CONTENTS], file[_CONTENTS].attrs["checksum"]).tobytes())
        return msgspec.convert(tree, record_type, dec_hook=load)


def _encoder(for_arrays: Callable[[np.ndarray], Any]) -> Callable[[Any], Any]:
    return lambda value: for_arrays(value) if isinstance(value, np.ndarray) else value.item()


def _plain(array: np.ndarray) -> np.ndarray:
    return array.astype("S1") if array.dtype.kind == "U" else array


def _safe(key: str) -> str:
    """A name that HDF5 takes as one step of a path, whatever a user called their system."""
    return quote(key, safe="").replace(".", "%2E") or "%"
