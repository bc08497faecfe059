"""A table of fixed-shape rows, held as a folder of immutable HDF5 shards. Any number of processes may add shards."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from kwfast.errors import DamagedFileError, InputError
from kwfast.store.files import checksum, reading, writing
from kwfast.store.records import identity

Rows = dict[str, np.ndarray]  # for each field, an array with a row for each side

_KIND = "shard"
_BOOKKEEPING = ("keys", "checksums")


def write_shard(folder: Path, keys: Sequence[str], rows: Rows) -> Path:
    """Add rows to a table. The folder's name is the identity of what measured them."""
    path = folder / f"{identity(keys)}.h5"
    stored_keys = np.array(keys, np.bytes_)
    with writing(path, _KIND, durable=False) as file:
        file.attrs["identity"] = np.bytes_(folder.name)
        file["keys"] = stored_keys
        file["checksums"] = np.array([_row_checksum(key, rows, row) for row, key in enumerate(keys)], np.uint64)
        for field, values in rows.items():
            file[field] = values
    return path


def _row_checksum(key: str, rows: Rows, row: int) -> int:
    return checksum(np.frombuffer(key.encode(), np.uint8), *(rows[field][row] for field in sorted(rows)))


class Table:
    """Finds rows by key. `places` gives each key's shard and row."""

    def __init__(self, folder: Path, places: dict[str, tuple[str, int]] | None = None) -> None:
        self.folder = folder
        self.places = places or {}

    def discover(self, *, remove_damaged: bool = False) -> Iterator[DamagedFileError]:
        """Take in the shards not seen yet. One that cannot be opened is yielded as an error."""
        known = {shard for shard, _ in self.places.values()}
        for path in sorted(self.folder.glob("*.h5")):
            if path.name not in known:
                try:
                    self.places.update((key, (path.name, row)) for row, key in enumerate(self._keys(path)))
                except DamagedFileError as error:
                    if remove_damaged:
                        path.unlink()
                    yield error

    def _keys(self, path: Path) -> list[str]:
        with reading(path, _KIND) as file:
            if file.attrs["identity"].decode() != self.folder.name:
                raise InputError("was made by another model, so it cannot be part of this store", path)
            keys = [key.decode() for key in file["keys"][()]]
        if identity(keys) != path.stem:
            raise DamagedFileError("is damaged: its keys do not match its name", path)
        return keys

    def read(self, keys: Sequence[str]) -> Rows:
        """The rows of these keys, in order, each checked against its checksum."""
        runs: dict[str, list[list[int]]] = {}  # for each shard: first row there, first row here, length
        for here, key in enumerate(keys):
            shard, there = self.places[key]
            known = runs.setdefault(shard, [])
            if known and known[-1][0] + known[-1][2] == there and known[-1][1] + known[-1][2] == here:
                known[-1][2] += 1
            else:
                known.append([there, here, 1])
        rows: Rows = {}
        for shard, shard_runs in runs.items():
            path = self.folder / shard
            with reading(path, _KIND) as file:
                if file.attrs["identity"].decode() != self.folder.name:
                    raise InputError("was made by another model, so it cannot be part of this store", path)
                checksums = file["checksums"][()]
                for field in file.keys() - _BOOKKEEPING:
                    dataset = file[field]
                    if field not in rows:
                        rows[field] = np.empty((len(keys), *dataset.shape[1:]), dataset.dtype)
                    for there, here, length in shard_runs:
                        dataset.read_direct(rows[field], np.s_[there : there + length], np.s_[here : here + length])
            for there, here, length in shard_runs:
                if any(_row_checksum(keys[here + i], rows, here + i) != checksums[there + i] for i in range(length)):
                    raise DamagedFileError("is damaged: a row fails its checksum", path)
        return rows

    def compact(self, wanted: Collection[str]) -> list[Path]:
        """Copy the wanted rows out of shards that also hold others. Returns the files that may now be deleted."""
        spent = []
        for path in sorted(self.folder.glob("*.h5")):
            keys = self._keys(path)
            kept = [key for key in keys if key in wanted and self.places.get(key, ("",))[0] == path.name]
            if len(kept) < len(keys):
                spent.append(path)
                if kept:
                    shard = write_shard(self.folder, kept, self.read(kept)).name
                    self.places.update((key, (shard, row)) for row, key in enumerate(kept))
        self.places = {key: place for key, place in self.places.items() if key in wanted}
        used = {shard for shard, _ in self.places.values()}
        return [path for path in spent if path.name not in used]
