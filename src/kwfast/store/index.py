"""A store's index, which presents its shards as one table of sides, and `Store`, which reads through it."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from kwfast.acoustic.pool import map_means
from kwfast.errors import InputError, suggestion
from kwfast.formats.text import PathLike
from kwfast.store.records import IDENTITY_PATTERN, read_record, write_record
from kwfast.store.shards import Rows, Table

INDEX = "index.h5"
KIND = "store index"
_BLOCK = 256  # sides


@dataclass(frozen=True)
class Indexed:
    """A side, and everything that the folder holds of it."""

    speaker: str
    key: str  # of its rows; empty if it was skipped
    variants: list[str]  # the keys of the rows of its warped copies and excerpts
    features: list[str]  # its entries in the cache
    models: list[str]  # the enrolments of the corpus that it is in


@dataclass(frozen=True)
class StoredUnits:
    table: str
    means: list[np.ndarray]  # the background's, for each view; none where the rows are vectors already


@dataclass(frozen=True)
class StoredSystem:
    units: list[str]
    tau: float


@dataclass(frozen=True)
class Index:
    model: str  # its identity
    sides: dict[str, Indexed]
    units: dict[str, StoredUnits]
    systems: dict[str, StoredSystem]
    tables: list[str]  # all that are in use
    outputs: list[str]  # the files that the job wrote beside the store

    def without(self, sides: set[str]) -> Self:
        return replace(self, sides={id: side for id, side in self.sides.items() if id not in sides})


def read_index(folder: Path) -> Index:
    return read_record(folder / INDEX, KIND, Index)


def write_index(folder: Path, index: Index) -> None:
    """Write the index, then delete every row that it does not name."""
    write_record(folder / INDEX, KIND, index)
    prune(folder, index.tables, {key for side in index.sides.values() for key in (side.key, *side.variants)})


def prune(folder: Path, tables: Sequence[str], keys: set[str]) -> None:
    for path in folder.glob(IDENTITY_PATTERN):
        if path.name not in tables:
            shutil.rmtree(path)
            continue
        table = Table(path)
        list(table.discover(remove_damaged=True))
        for spent in table.compact(keys):
            spent.unlink()


class Store:
    """The measurements of a run's sides, read a block at a time.

    >>> with Store("out/store") as store:
    ...     vectors = store.supervectors("hmm_supervector", store.sides[:100])
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self._index = read_index(self.folder)
        self._tables: dict[str, Table] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._tables.clear()  # no file is open between reads

    @property
    def model_identity(self) -> str:
        return self._index.model

    @property
    def sides(self) -> list[str]:
        return [id for id, side in self._index.sides.items() if side.key]

    @property
    def systems(self) -> list[str]:
        return list(self._index.systems)

    def supervectors(self, system: str, sides: Sequence[str] | None = None) -> np.ndarray:
        """(sides, D) float32: the MAP-adapted means, joined over the system's units and views, before any scaling.

        N-gram units give their counts, and external ones their vectors.
        """
        sides = self.sides if sides is None else [sides] if isinstance(sides, str) else list(sides)
        vectors = np.empty((len(sides), self._vectors(system, self.sides[:1]).shape[1]), np.float32)
        for first in range(0, len(sides), _BLOCK):
            vectors[first : first + _BLOCK] = self._vectors(system, sides[first : first + _BLOCK])
        return vectors

    def rows(self, units: str, sides: Sequence[str]) -> Rows:
        """What was measured of these sides for one set of units, such as `occupancy_0` and `first_order_0`."""
        if units not in self._index.units:
            raise InputError(f"holds no units {units!r}{suggestion(units, self._index.units)}", self.folder)
        if units not in self._tables:
            table = Table(self.folder / self._index.units[units].table)
            for error in table.discover():
                raise error
            self._tables[units] = table
        for side in sides:
            if side not in self._index.sides or not self._index.sides[side].key:
                raise InputError(f"holds no side {side!r}{suggestion(str(side), self._index.sides)}", self.folder)
            if self._index.sides[side].key not in self._tables[units].places:
                raise InputError(f"has lost the shard that held side {side!r}; run again to remake it", self.folder)
        return self._tables[units].read([self._index.sides[side].key for side in sides])

    def _vectors(self, system: str, sides: Sequence[str]) -> np.ndarray:
        if system not in self._index.systems:
            raise InputError(f"holds no system {system!r}{suggestion(system, self.systems)}", self.folder)
        views = [view.reshape(len(sides), -1) for view in self._views(self._index.systems[system], sides)]
        return views[0] if len(views) == 1 else np.concatenate(views, axis=1)

    def _views(self, system: StoredSystem, sides: Sequence[str]) -> Iterator[np.ndarray]:
        for units in system.units:
            rows = self.rows(units, sides)
            yield from (rows[field] for field in ("counts", "vector") if field in rows)
            for view, means in enumerate(self._index.units[units].means):
                yield map_means(means, rows[f"occupancy_{view}"], rows[f"first_order_{view}"], system.tau)
