"""Records as HDF5: each array is a dataset, and one JSON text holds the rest. Nothing is pickled."""

import json
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

import h5py
import msgspec
import numpy as np
import xxhash

from kwfast.errors import DamagedFileError, InputError
from kwfast.formats.text import PathLike
from kwfast.store.files import checksum, held_dataset, reading, writing
from kwfast.store.packing import Packed, halved, packed
from kwfast.store.schema import UnknownKindError, from_tree, to_tree
from kwfast.store.upgrade import upgraded

Record = TypeVar("Record")
IDENTITY_PATTERN = "[0-9a-f]" * 32  # for `glob`
_CONTENTS = "contents.json"


def identity(*parts: Any) -> str:
    """32 hexadecimal digits that change with any number, text or array in the parts."""
    return xxhash.xxh3_128_hexdigest(
        msgspec.json.encode(to_tree(parts), enc_hook=lambda value: _described(np.asarray(value)))
    )


def _described(array: np.ndarray) -> Any:
    return [array.shape, checksum(array)] if array.ndim else array.item()


def write_record(path: PathLike, kind: str, record: Any) -> None:
    def place(node: Any, name: str) -> Any:
        if isinstance(node, np.ndarray):
            if small := packed(node):
                return {"packed": place(small._asdict(), name)}
            if (half := halved(node)) is not None:
                return {"halved": place(half, name)}
            is_text = node.dtype.kind == "U"
            file[name] = array = np.char.encode(node).astype(np.bytes_) if is_text else node
            return {"dataset": name, "checksum": checksum(array), "text": is_text}
        if isinstance(node, dict):
            return {key: place(child, f"{name}/{_safe(key)}") for key, child in node.items()}
        if isinstance(node, list):
            return [place(child, f"{name}/{number}") for number, child in enumerate(node)]
        return node

    with writing(path, kind) as file:
        file[_CONTENTS] = contents = np.frombuffer(json.dumps(place(to_tree(record), "")).encode(), np.uint8)
        file[_CONTENTS].attrs["checksum"] = np.uint64(checksum(contents))


def read_record(path: PathLike, kind: str, record_type: type[Record]) -> Record:
    """The record in a file of any released version, with every byte of it checked."""
    loaded = 0

    @cache  # an upgrade may use one array in several places
    def array_named(name: str, expected: int, is_text: bool) -> np.ndarray:
        nonlocal loaded
        array = _checked(held_dataset(file, name), expected, path)
        if (loaded := loaded + array.nbytes) > file.id.get_filesize():
            raise ValueError("its arrays claim more bytes than it holds")
        return (np.char.decode(array) if array.size else array).astype(np.str_) if is_text else array

    def load_array(node: dict[str, Any]) -> np.ndarray:
        if fields := node.get("packed"):
            codes, steps = load_array(fields["codes"]), load_array(fields["steps"])
            return Packed(codes, steps, fields["most"], fields["width"]).unpacked()
        if "halved" in node:
            return load_array(node["halved"]).astype(np.float32)
        return array_named(node["dataset"], node["checksum"], node["text"])

    with reading(path, kind) as file:
        try:
            return from_tree(_tree(file, path, kind), record_type, load_array)
        except UnknownKindError as error:
            raise InputError(f"has units of the kind {error}; import the module that defines it", path) from None


def read_outline(path: PathLike, kind: str) -> dict[str, Any]:
    """A record's plain values by their stored names. No array is read."""
    with reading(path, kind) as file:
        return _tree(file, path, kind)


def _tree(file: h5py.File, path: PathLike, kind: str) -> dict[str, Any]:
    contents = _checked(held_dataset(file, _CONTENTS), file[_CONTENTS].attrs["checksum"], path)
    return upgraded(json.loads(contents.tobytes()), kind, int(file.attrs["format_version"]))


def _checked(dataset: h5py.Dataset, expected: int, path: PathLike) -> np.ndarray:
    if checksum(array := np.asarray(dataset[()])) != expected:
        raise DamagedFileError(f"is damaged: {dataset.name} fails its checksum", path)
    return array


def _safe(key: str) -> str:
    """A name that HDF5 takes as one step of a path, whatever a user called their system."""
    return quote(key, safe="").replace(".", "%2E") or "%"
