"""A table of rows, held as a folder of immutable HDF5 shards. Any number of processes may add shards."""

from collections.abc import Collection, Sequence
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from kwfast.errors import DamagedFileError, InputError
from kwfast.store.files import checksum, held_dataset, reading, writing
from kwfast.store.ownership import kind_of
from kwfast.store.records import IDENTITY_PATTERN, identity
from kwfast.store.schema import SHARD_FILE

# For each field, an array with a row for each side. Rows that differ in length are held in an array of objects.
Rows = dict[str, np.ndarray]

_BOOKKEEPING = ("keys", "checksums")
_CURE = "delete it, and the next run makes it again"
_UNDATED = h5p.create(h5p.DATASET_CREATE)
_UNDATED.set_obj_track_times(False)


def write_shard(folder: Path, keys: Sequence[str], rows: Rows) -> Path:
    """Add rows to a table. The folder's name is the identity of what measured them."""
    path = folder / f"{identity(keys)}.h5"
    with writing(path, SHARD_FILE, durable=False, size=sum(values.nbytes for values in rows.values())) as file:
        file.attrs["identity"] = np.bytes_(folder.name)
        _add_dataset(file, "keys", np.array(keys, np.bytes_))
        _add_dataset(file, "checksums", np.array(_checksums(keys, rows), np.uint64))
        for field, values in rows.items():
            _add_dataset(file, field, np.concatenate(values) if values.dtype == object else values)
            if values.dtype == object:
                file[field].attrs["offsets"] = np.cumsum([0, *map(len, values)])
    return path


def _add_dataset(file: h5py.File, name: str, values: np.ndarray) -> None:
    """`file[name] = values`, by h5py's low-level calls: a shard is so small that the others' overhead would show."""
    kind, shape = h5t.py_create(values.dtype, logical=True), h5s.create_simple(values.shape)
    h5d.create(file.id, name.encode(), kind, shape, _UNDATED).write(h5s.ALL, h5s.ALL, np.ascontiguousarray(values))


def _checksums(keys: Sequence[str], rows: Rows) -> list[int]:
    """Of each key and its row in every field."""
    names = [np.frombuffer(key.encode(), np.uint8) for key in keys]
    return list(map(checksum, names, *(rows[field] for field in sorted(rows))))


class Table:
    """Finds rows by key. `places` gives each key's shard and row."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.places: dict[str, tuple[Path, int]] = {}
        self._shards: dict[Path, list[str]] = {}  # the keys in each
        self._checksums: dict[Path, np.ndarray] = {}

    def discover(self) -> None:
        """Take in the shards not seen yet."""
        for path in sorted(self.folder.glob(f"{IDENTITY_PATTERN}.h5")):
            if path not in self._shards and kind_of(path) == SHARD_FILE:
                with reading(path, SHARD_FILE) as file:
                    if file.attrs["identity"].decode() != self.folder.name:
                        raise InputError("was made by another model, so it cannot be part of this store", path)
                    keys = [key.decode() for key in held_dataset(file, "keys")[()]]
                    self._checksums[path] = held_dataset(file, "checksums")[()]
                if identity(keys) != path.stem:
                    raise DamagedFileError(f"is damaged: its keys do not match its name; {_CURE}", path)
                self._shards[path] = keys
                self.places.update((key, (path, row)) for row, key in enumerate(keys))

    def read(self, keys: Sequence[str]) -> Rows:
        """The rows of these keys, in order, each checked against its checksum."""
        runs: dict[Path, list[list[int]]] = {}  # for each shard: first row there, first row here, length
        for here, key in enumerate(keys):
            shard, there = self.places[key]
            known = runs.setdefault(shard, [])
            if known and known[-1][0] + known[-1][2] == there and known[-1][1] + known[-1][2] == here:
                known[-1][2] += 1
            else:
                known.append([there, here, 1])
        rows: Rows = {}
        for path, shard_runs in runs.items():
            with reading(path, SHARD_FILE) as file:
                for field in file.keys() - _BOOKKEEPING:
                    rows[field] = _read_runs(held_dataset(file, field), shard_runs, rows.get(field), len(keys))
            for there, here, length in shard_runs:
                run = {field: values[here : here + length] for field, values in rows.items()}
                expected = self._checksums[path][there : there + length].tolist()
                if _checksums(keys[here : here + length], run) != expected:
                    raise DamagedFileError(f"is damaged: a row fails its checksum; {_CURE}", path)
        return rows

    def keep_only(self, wanted: Collection[str]) -> None:
        """Delete every other row. Wanted rows that share a shard with those are first copied to a new one."""
        self.discover()
        needed = set()
        for path, keys in self._shards.items():
            if kept := [key for key in keys if key in wanted and self.places[key][0] == path]:
                needed.add(path if kept == keys else write_shard(self.folder, kept, self.read(kept)))
        for path in self._shards.keys() - needed:
            path.unlink()
        self.places, self._shards, self._checksums = {}, {}, {}


def _read_runs(dataset: h5py.Dataset, runs: list[list[int]], rows: np.ndarray | None, count: int) -> np.ndarray:
    offsets = dataset.attrs.get("offsets")
    if max(there + length for there, _, length in runs) > (len(dataset) if offsets is None else len(offsets) - 1):
        raise ValueError(f"{dataset.name} lacks rows")
    if rows is None:
        rows = np.empty((count, *dataset.shape[1:]), dataset.dtype if offsets is None else object)
    values = None if offsets is None else dataset[()]
    for there, here, length in runs:
        if values is None:
            _read_into(rows[here : here + length], dataset, there)
        else:
            for row in range(length):
                rows[here + row] = values[offsets[there + row] : offsets[there + row + 1]].copy()
    return rows


def _read_into(rows: np.ndarray, dataset: h5py.Dataset, first: int) -> None:
    """`dataset.read_direct`, by h5py's low-level calls."""
    chosen = dataset.id.get_space()
    chosen.select_hyperslab((first, *[0] * (rows.ndim - 1)), (len(rows), *dataset.shape[1:]))
    dataset.id.read(h5s.create_simple(rows.shape), chosen, rows)
