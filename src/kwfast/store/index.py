"""A store's index, which presents its shards as one table of sides."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from kwfast.store import schema
from kwfast.store.ownership import files_of_kind
from kwfast.store.records import IDENTITY_PATTERN, read_record, write_record
from kwfast.store.shards import Table

INDEX = "index.h5"


@schema.stored(schema.INDEXED_SIDE)
class IndexedSide:
    """A side, and everything that the folder holds of it."""

    speaker: str
    key: str  # of its rows; empty if it was skipped
    variants: list[str]  # the keys of the rows of its copies and excerpts
    features: list[str]  # its entries in the cache
    models: list[str]  # the enrolments of the corpus that it is in


@schema.stored(schema.INDEXED_UNITS)
class IndexedUnits:
    table: str
    means: list[np.ndarray]  # the UBM's, for each view; none where the rows are vectors already


@schema.stored(schema.INDEXED_SYSTEM)
class IndexedSystem:
    units: list[str]
    tau: float


@schema.stored(schema.INDEX)
class Index:
    model: str  # its identity
    sides: dict[str, IndexedSide]
    units: dict[str, IndexedUnits]
    systems: dict[str, IndexedSystem]
    tables: list[str]  # all that are in use
    outputs: list[str]  # the files that the job wrote beside the store


def read_index(folder: Path) -> Index:
    return read_record(folder / INDEX, schema.INDEX_FILE, Index)


def write_index(folder: Path, index: Index) -> None:
    write_record(folder / INDEX, schema.INDEX_FILE, index)


def prune(folder: Path, index: Index) -> None:
    """Delete every row that the index does not name. A link to a table that is not in use leads to another store."""
    keys = {key for side in index.sides.values() for key in (side.key, *side.variants)}
    for path in folder.glob(IDENTITY_PATTERN):
        if path.name in index.tables:
            Table(path).keep_only(keys)
        elif path.is_dir() and not path.is_symlink() and any(path.iterdir()):
            for shard in files_of_kind(path, f"{IDENTITY_PATTERN}.h5", schema.SHARD_FILE):
                shard.unlink()
            with suppress(OSError):  # it holds someone else's files too
                path.rmdir()
