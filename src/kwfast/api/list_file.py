"""A watch-list's file, which can be read and changed without its model."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from kwfast.api.list_rows import sources_blob
from kwfast.api.sources import Source
from kwfast.errors import KwfastError
from kwfast.formats.atomic import aside, remove_unfinished, replacing
from kwfast.formats.text import file_version
from kwfast.scoring.enrolment import Enrolments
from kwfast.scoring.voiceprints import whole_voiceprint
from kwfast.store import schema
from kwfast.store.list_tables import Row, Tables, connected, discard_journal, fill, prepare_journal, transaction
from kwfast.store.ownership import check_replaceable, is_list_database, locked
from kwfast.store.ragged import take
from kwfast.store.records import read_record

_ROWS_AT_ONCE = {"name": 4096, "summary": 512, "voiceprint": 256, "audio": 32}  # so that a long read lets writers in


class RebuiltError(KwfastError):
    """The list was moved to another model in the middle of a call."""


@schema.stored(schema.VERSION_1_LIST)
class _Version1:
    model: str
    sources: dict[str, list[Source]]  # by name, in the order of `enrolments`
    enrolments: Enrolments | None

    def rows(self) -> Iterator[Row]:
        """They have no summaries, which only the model could make."""
        for number, (name, sources) in enumerate(self.sources.items()):
            assert self.enrolments is not None
            yield Row(name, b"", whole_voiceprint(take(self.enrolments, [number])), sources_blob(sources))


class ListFile:
    """A list of format version 1 is read through a copy in memory, and takes the present format at its first update."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._copy: tuple[tuple, sqlite3.Connection] | None = None  # with the version of the file that it is of
        self._copy_lock = threading.Lock()

    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def model_path(self, identity: str) -> Path:
        """Where the list keeps its own copy of its model."""
        return self.path.with_name(f"{self.path.name}.model-{identity}.h5")

    @contextmanager
    def reading(self, model: str | None = None) -> Iterator[Tables]:
        """The list as it stands, which must still be of this `model`. Writers wait meanwhile, so be brief."""
        with self._version_1() as copy, nullcontext(Tables(copy)) if copy else transaction(self.path) as tables:
            if model not in (None, tables.model):
                raise RebuiltError(f"{self.path}: was rebuilt for another model meanwhile; try again")
            yield tables

    def batches(self, through: str, model: str | None = None, after: int = 0) -> Iterator[dict[int, Row]]:
        """The speakers whose ids come `after` this one, as far as the field `through`."""
        count = _ROWS_AT_ONCE[through]
        while self.exists():
            with self.reading(model) as tables:
                rows = tables.rows_after(after, count, through)
            if rows:
                yield rows
            if len(rows) < count:
                return
            after = max(rows)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lock that all writers take, and clear away what a killed one left."""
        with locked(self.path.with_name(f"{self.path.name}.lock")):
            remove_unfinished(self.path.parent, self.path.name)
            yield

    def update(self, removed: list[int], added: Iterable[Row]) -> None:
        """Remove some speakers and add others, all or nothing. The list must be `held`."""
        with self._version_1() as copy:
            if copy:
                with self._replacing() as new:
                    copy.backup(new)
        with transaction(self.path, writes=True) as tables:
            tables.update(removed, added)

    def rewrite(self, model: str, rows: Iterable[Row]) -> None:
        """Start the list, or replace all that it holds. It must be `held`."""
        with self._replacing() as new:
            fill(new, model, rows)

    @contextmanager
    def _replacing(self) -> Iterator[sqlite3.Connection]:
        check_replaceable(self.path, schema.LIST_FILE)
        if is_list_database(self.path):  # others may have it open, and SQLite must not have a file renamed under it
            with aside(self.path, private=True) as temporary, connected(temporary, self.path) as new:
                yield new
                with connected(self.path) as old:
                    old.execute("PRAGMA synchronous = EXTRA")
                    prepare_journal(self.path)
                    new.backup(old)
            return
        discard_journal(self.path)
        with replacing(self.path, private=True) as temporary, connected(temporary, self.path) as new:
            new.execute("PRAGMA journal_mode = OFF")
            yield new

    @contextmanager
    def _version_1(self) -> Iterator[sqlite3.Connection | None]:
        with self._copy_lock:
            version = file_version(self.path)
            if not is_list_database(self.path):
                if self._copy is None or self._copy[0] != version:
                    old = read_record(self.path, schema.LIST_FILE, _Version1)
                    fill(copy := sqlite3.connect(":memory:", check_same_thread=False), old.model, old.rows())
                    self._copy = version, copy
                yield self._copy[1]
                return
            self._copy = None
        yield None
