"""What a process holds of a watch-list in order to search it. It follows the file by reading only what has changed."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kwfast.api.list_file import ListFile
from kwfast.api.list_rows import speakers_of
from kwfast.api.model import Model
from kwfast.errors import DamagedFileError
from kwfast.scoring.enrolment import Enrolments
from kwfast.scoring.summaries import Columns, as_records, is_linear, summaries
from kwfast.store.list_tables import Change, Row

SHORT_LIST = 256  # speakers, up to which all are scored exactly
_ROOM = 1.25  # times the present size, so that the summaries are seldom moved


@dataclass(frozen=True)
class Voiceprints:
    """Some speakers, or all, ready to be scored exactly."""

    model: Model
    rows: dict[int, Row]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([row.name for row in self.rows.values()], object)

    @cached_property
    def scorable(self) -> Enrolments:
        return speakers_of(self.model, list(self.rows.values()), trainable=False)

    @cached_property
    def trainable(self) -> Enrolments:
        return speakers_of(self.model, list(self.rows.values()))


@dataclass(frozen=True)
class Summaries:
    """Of all speakers, in the order of their ids. One who was removed keeps a place for a while, without scores."""

    ids: np.ndarray
    is_listed: np.ndarray
    columns: Columns

    def __len__(self) -> int:
        return int(np.count_nonzero(self.is_listed))


class Roster:
    """A short list is held whole, as is any whose scorers are not all linear. Of a long one, only the summaries are."""

    def __init__(self, file: ListFile, model: Model) -> None:
        self.file, self.model, self._lock = file, model, threading.Lock()
        self._change: Change | None = None
        self._held: Voiceprints | Summaries = Voiceprints(model, {})
        self._arrays: Columns = {}  # with room for more than `_count`
        self._count = 0

    def current(self) -> Voiceprints | Summaries:
        with self._lock:
            with self.file.reading(self.model.identity) as tables:
                if (change := tables.latest_change()) == self._change:
                    return self._held
                size, removed = tables.size, tables.removed_since(self._change) if self._change else None
            self._change = None  # an error below leaves nothing to build on
            is_long = size > SHORT_LIST and all(map(is_linear, self.model.scorers.values()))
            self._held = self._summaries(removed, size) if is_long else self._voiceprints(removed)
            if len(self._held) != size:
                with self.file.reading() as tables:
                    if tables.latest_change() == change:
                        raise DamagedFileError(
                            f"is damaged: it has {len(self._held):,} of {size:,} speakers", self.file.path
                        )
            self._change = change
            return self._held

    def voiceprints(self, ids: Iterable[int]) -> Voiceprints:
        with self.file.reading(self.model.identity) as tables:
            return Voiceprints(self.model, tables.rows(ids, "voiceprint"))

    def _voiceprints(self, removed: list[int] | None) -> Voiceprints:
        self._arrays, self._count, rows = {}, 0, {}
        if removed is not None and isinstance(self._held, Voiceprints):
            rows = {id: self._held.rows[id] for id in sorted(self._held.rows.keys() - removed)}
        for batch in self.file.batches("voiceprint", self.model.identity, after=max(rows, default=0)):
            rows |= batch
        return Voiceprints(self.model, rows)

    def _summaries(self, removed: list[int] | None, size: int) -> Summaries | Voiceprints:
        self._held = Voiceprints(self.model, {})  # so that arrays are freed as they are replaced
        if removed is None:
            self._arrays, self._count = {}, 0
        if self._count and removed:
            ids = self._arrays["id"][: self._count]
            places = np.searchsorted(ids, removed).clip(max=self._count - 1)
            for name, array in self._arrays.items():
                if name.startswith(("biases ", "is listed")):
                    array[places[ids[places] == removed]] = False if array.dtype == bool else np.nan
        last = int(self._arrays["id"][self._count - 1]) if self._count else 0
        for rows in self.file.batches("summary", self.model.identity, after=last):
            found = {id: row.summary for id, row in rows.items() if row.summary}
            if len(found) < len(rows) and (lacking := self.voiceprints(rows.keys() - found.keys())):  # of version 1
                found |= dict(
                    zip(lacking.rows, map(np.void.tobytes, summaries(self.model, lacking.scorable)), strict=True)
                )
            if found:
                self._append(sorted(found), as_records(self.model, b"".join(found[id] for id in sorted(found))), size)
        columns = {name: array[: self._count] for name, array in self._arrays.items()}
        return Summaries(columns.pop("id"), columns.pop("is listed"), columns) if columns else self._held

    def _append(self, ids: list[int], records: np.ndarray, size: int) -> None:
        """Searches under way keep their own views, which end before the new rows."""
        new = {name: records[name] for name in records.dtype.names or ()}
        new |= {"id": np.array(ids), "is listed": np.ones(len(ids), bool)}
        self._arrays = self._arrays or {name: values[:0] for name, values in new.items()}
        if self._count + len(ids) > len(self._arrays["id"]):
            kept = np.flatnonzero(self._arrays["is listed"][: self._count])
            self._count, room = len(kept), int(_ROOM * max(size, len(kept) + len(ids)))
            for name in new:
                moved = np.empty((room, *new[name].shape[1:]), new[name].dtype)
                self._arrays[name].take(kept, axis=0, out=moved[: len(kept)], mode="clip")
                self._arrays[name] = moved
        for name, values in new.items():
            self._arrays[name][self._count : self._count + len(ids)] = values
        self._count += len(ids)
