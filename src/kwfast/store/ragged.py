"""Records that hold a batch: every array in them has a row, or a run of rows, for each member."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Self, TypeVar

import numpy as np

from kwfast.store import schema

Batch = TypeVar("Batch")


@schema.stored(schema.RAGGED)
class Ragged:
    """Member i has the rows `values[offsets[i] : offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, members: Sequence[np.ndarray]) -> Self:
        return cls(np.concatenate(members), np.cumsum([0, *map(len, members)]))

    @classmethod
    def sized(cls, values: np.ndarray, sizes: Sequence[int] | np.ndarray) -> Self:
        return cls(values, np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]))

    @classmethod
    def singly(cls, rows: np.ndarray) -> Self:
        """A member for each row."""
        return cls(rows, np.arange(len(rows) + 1))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, member: int) -> np.ndarray:
        return self.values[self.offsets[member] : self.offsets[member + 1]]

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def rows(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row numbers of these members in turn, and for each row its member's place in `members`."""
        sizes = self.sizes[members]
        places = np.repeat(np.arange(len(members)), sizes)
        return np.arange(len(places)) + (self.offsets[members + 1] - np.cumsum(sizes))[places], places


def take(batch: Batch, members: Sequence[int] | np.ndarray) -> Batch:
    """A batch of some of the members."""
    return _take(batch, np.asarray(members, np.intp))


def _take(batch: Any, members: np.ndarray) -> Any:
    if isinstance(batch, np.ndarray):
        return batch[members]
    if isinstance(batch, Ragged):
        return Ragged.sized(batch.values[batch.rows(members)[0]], batch.sizes[members])
    return _rebuilt(batch, [_take(part, members) for part in _parts(batch)])


def join(batches: Sequence[Batch]) -> Batch:
    """One batch of all the members of several."""
    return batches[0] if len(batches) == 1 else _join(batches)


def _join(batches: Sequence[Any]) -> Any:
    first = batches[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(batches)
    if isinstance(first, Ragged):
        return Ragged.sized(_join([batch.values for batch in batches]), _join([batch.sizes for batch in batches]))
    return _rebuilt(first, [_join(parts) for parts in zip(*map(_parts, batches), strict=True)])


def merged(batch: Batch, sizes: Sequence[int]) -> Batch:
    """Each run of so many members as one member. Every array in the batch must be ragged."""
    return _merged(batch, np.cumsum([0, *sizes]))


def _merged(batch: Any, firsts: np.ndarray) -> Any:
    if isinstance(batch, Ragged):
        return Ragged(batch.values, batch.offsets[firsts])
    return _rebuilt(batch, [_merged(part, firsts) for part in _parts(batch)])


def _parts(batch: Any) -> Sequence[Any]:
    if isinstance(batch, dict):
        return [batch[key] for key in sorted(batch)]
    return batch if isinstance(batch, tuple) else [getattr(batch, field.name) for field in fields(batch)]


def _rebuilt(batch: Any, parts: list[Any]) -> Any:
    if isinstance(batch, dict):
        return dict(zip(sorted(batch), parts, strict=True))
    if isinstance(batch, tuple):
        return tuple(parts)
    return replace(batch, **{field.name: part for field, part in zip(fields(batch), parts, strict=True)})
