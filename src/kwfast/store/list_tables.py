"""A watch-list's SQLite tables. docs/files.md describes them."""

import json
import secrets
import sqlite3
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import xxhash

from kwfast.errors import DamagedFileError, InputError, KwfastError
from kwfast.formats.permissions import make_private
from kwfast.store.ownership import database_uri
from kwfast.store.schema import FORMAT_VERSION, LIST_APPLICATION_ID, LIST_FILE

_PAGE = 1024
_PATIENCE = 3600  # seconds to wait for another's transaction
_KEPT_CHANGES = 100_000  # a reader who is further behind starts again
_JOURNAL_STARTS = (b"", bytes(8), bytes.fromhex("d9d505f920a163d7"))

# Nothing may outlast a removed speaker. `secure_delete` zeroes freed pages, but not the copies that a B-tree
# leaves of the start of a row when it moves one. So a row starts with a page of padding, and the index holds no names.
# `auto_vacuum` leaves no free pages, in which an interrupted update's bytes would survive its rollback.
_SCHEMA = f"""
PRAGMA page_size = {_PAGE};
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {LIST_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE list (model TEXT NOT NULL, size INTEGER NOT NULL);
CREATE TABLE changes (number INTEGER PRIMARY KEY, token INTEGER NOT NULL, removed TEXT NOT NULL);
CREATE TABLE speakers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, bucket INTEGER NOT NULL, padding BLOB,
    checksums BLOB, name TEXT, summary BLOB, voiceprint BLOB, sources BLOB, audio BLOB
);
CREATE INDEX buckets ON speakers (bucket);
"""


class Row(NamedTuple):
    """A speaker. What is read of one may stop short of the last fields."""

    name: str
    summary: bytes = b""
    voiceprint: bytes = b""
    sources: bytes = b""
    audio: bytes = b""


class Change(NamedTuple):
    """An update. Its random token tells it from the one of that number in another copy of the list."""

    number: int
    token: int


class Tables:
    """The list within one transaction. A speaker's id is never used again, and their row never changes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self.model, self.size = self._one("SELECT model, size FROM list")

    def find(self, name: str) -> int | None:
        """A speaker's id."""
        if not (isinstance(name, str) and name.isprintable()):
            return None
        return next((id for id, row in self._rows("name", "bucket = ?", _bucket(name)) if row.name == name), None)

    def rows(self, ids: Iterable[int], through: str) -> dict[int, Row]:
        """Those that are still listed, as far as the field `through`."""
        return dict(self._rows(through, "id IN (SELECT value FROM json_each(?))", json.dumps(list(ids))))

    def rows_after(self, id: int, count: int, through: str) -> dict[int, Row]:
        return dict(self._rows(through, "id > ? ORDER BY id LIMIT ?", id, count))

    def latest_change(self) -> Change:
        return Change(*self._one("SELECT number, token FROM changes ORDER BY number DESC LIMIT 1"))

    def removed_since(self, change: Change) -> list[int] | None:
        """None if the list has no record of that change."""
        found = self._execute("SELECT token, removed FROM changes WHERE number >= ? ORDER BY number", [change.number])
        if (found.fetchone() or [None])[0] != change.token:
            return None
        return [id for _, removed in found for id in json.loads(removed)]

    def update(self, removed: list[int], added: Iterable[Row]) -> None:
        for id in removed:
            self.size -= self._execute("DELETE FROM speakers WHERE id = ?", [id]).rowcount
        for row in added:
            values = _bucket(row.name), _PAGE, _checksums(*row), *row
            self._execute("INSERT INTO speakers VALUES (NULL, ?, zeroblob(?), ?, ?, ?, ?, ?, ?)", values)
            self.size += 1
        self._execute("UPDATE list SET size = ?", [self.size])
        change = self._execute("INSERT INTO changes VALUES (NULL, ?, ?)", [secrets.randbits(63), json.dumps(removed)])
        self._execute("DELETE FROM changes WHERE number <= ? - ?", [change.lastrowid, _KEPT_CHANGES])

    def _one(self, query: str) -> tuple:
        if (found := self._execute(query).fetchone()) is None:
            raise sqlite3.DataError("a table is empty")
        return found

    def _rows(self, through: str, where: str, *values: object) -> Iterator[tuple[int, Row]]:
        columns = ", ".join(Row._fields[: Row._fields.index(through) + 1])
        for id, checksums, *row in self._execute(
            f"SELECT id, checksums, {columns} FROM speakers WHERE {where}", values
        ):
            try:
                is_whole = checksums.startswith(_checksums(*row))
            except (AttributeError, TypeError):  # damage can change a value's type
                is_whole = False
            if not is_whole:
                raise sqlite3.DataError(f"speaker number {id} fails a checksum")
            yield id, Row(*row)


def fill(connection: sqlite3.Connection, model: str, rows: Iterable[Row]) -> None:
    """Make a list of an empty database that nobody else can see yet."""
    connection.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {_SCHEMA} BEGIN;")
    connection.execute("INSERT INTO list VALUES (?, 0)", [model])
    Tables(connection).update([], rows)
    connection.commit()


@contextmanager
def connected(path: Path, shown: Path | None = None) -> Iterator[sqlite3.Connection]:
    """A connection for one use, so that threads and forks share none. Errors name the file `shown`, or else `path`."""
    _check_journal(path)
    try:
        connection = sqlite3.connect(f"{database_uri(path)}?mode=rw", timeout=_PATIENCE, isolation_level=None, uri=True)
        with closing(connection):
            yield connection
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise DamagedFileError(f"is damaged, or is not a kwfast {LIST_FILE} ({error})", shown or path) from error
        raise KwfastError(f"{shown or path}: cannot be read or written: {error}") from error


@contextmanager
def transaction(path: Path, *, writes: bool = False) -> Iterator[Tables]:
    """All that is written in it is on the disk when it ends well, and otherwise none of it."""
    with connected(path) as connection:
        if writes:
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;")
        connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        application, version, pages = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "page_count")
        )
        if application != LIST_APPLICATION_ID:
            raise InputError(f"is not a kwfast {LIST_FILE}", path)
        if version != FORMAT_VERSION:
            raise InputError(f"has format version {version}; upgrade kwfast, which reads {FORMAT_VERSION}", path)
        if path.stat().st_size < pages * _PAGE:
            raise sqlite3.DataError("it is cut short")
        if writes:
            prepare_journal(path)
        yield Tables(connection)
        connection.commit()


def prepare_journal(path: Path) -> None:
    """Before a write, which copies voiceprints there. On Windows, SQLite would not make it as private as the list."""
    if sys.platform == "win32":
        _journal(path).touch()
        make_private(_journal(path))


def discard_journal(path: Path) -> None:
    """Before a new list takes this name: a deleted one's journal would be rolled back into it."""
    _check_journal(path)
    _journal(path).unlink(missing_ok=True)


def _journal(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def _check_journal(path: Path) -> None:
    """SQLite would delete any file of that name."""
    try:
        with _journal(path).open("rb") as journal:
            start = journal.read(8)
    except OSError:
        return
    if start not in _JOURNAL_STARTS:
        raise InputError("has the name of the list's journal, and would be lost; move it", _journal(path))


def _bucket(name: str) -> int:
    """Few enough bits that countless names share each value, and enough that few listed ones do."""
    return zlib.crc32(name.encode()) >> 12


def _checksums(name: str, *parts: bytes) -> bytes:
    return b"".join(map(xxhash.xxh3_64_digest, [name.encode(), *parts]))
