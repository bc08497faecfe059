"""What kwfast may replace or delete: only a file that it can show that it wrote.

Its HDF5 files, lists and cache entries say what they are. A text file cannot, so its hash is noted in a ledger.
"""

import hashlib
import json
import os
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import h5py
import xxhash

from kwfast.errors import DamagedFileError, InputError, KwfastError
from kwfast.formats.atomic import replacing
from kwfast.formats.text import PathLike
from kwfast.store.schema import LIST_APPLICATION_ID, LIST_FILE
from kwfast.store.upgrade import is_version_1_cache_entry

CACHE_ENTRY, CACHE_SIGNATURE = "cache entry", b"kwfast cache"
LEDGER = ".kwfast-outputs"
_LEDGER_HEADING = b"# The files that kwfast wrote here, and may replace as long as they are unchanged."
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def kind_of(path: PathLike) -> str:
    """What one of kwfast's binary files is, such as "model"; empty for any other. An unreadable one is an error."""
    if not (path := Path(path)).is_file():
        return ""
    if is_list_database(path):
        return LIST_FILE
    try:
        with path.open("rb") as stream:
            start = stream.read(len(CACHE_SIGNATURE))
            if not start.startswith(_HDF5_SIGNATURE):
                return CACHE_ENTRY if start == CACHE_SIGNATURE or is_version_1_cache_entry(path) else ""
            with h5py.File(stream, "r") as file:
                return stated_kind(file)
    except PermissionError as error:
        raise InputError("cannot be read: it is private to its owner", path) from error
    except (OSError, KeyError, RuntimeError, ValueError, OverflowError) as error:
        raise DamagedFileError(f"is damaged ({error}); if it is not needed, delete it", path) from error


def is_list_database(path: Path) -> bool:
    """Only SQLite may open one: closing it in any other way would drop the locks that this process has on it."""
    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{database_uri(path)}?mode=ro&immutable=1", uri=True)) as connection:
            connection.execute("PRAGMA writable_schema = ON")  # to read the header even in the middle of an update
            return connection.execute("PRAGMA application_id").fetchone() == (LIST_APPLICATION_ID,)
    except sqlite3.DatabaseError:
        return False


def database_uri(path: Path) -> str:
    """`Path.as_uri` would make a host of a Windows share's server, which SQLite refuses."""
    return "file:" + quote(os.fsencode(path.absolute()), safe="")


def stated_kind(file: h5py.File) -> str:
    kind = file.attrs.get("kwfast")
    return kind.decode(errors="replace") if isinstance(kind, bytes) else ""


def check_replaceable(path: PathLike, kind: str) -> None:
    """A file of this kind may take the place of another of its kind, and of nothing else."""
    if _holds_data(Path(path)) and kind_of(path) != kind:
        raise InputError(f"is not a kwfast {kind}, and would be lost; move it, or write elsewhere", path)


def files_of_kind(folder: Path, pattern: str, kind: str) -> list[Path]:
    return [path for path in sorted(folder.glob(pattern)) if kind_of(path) == kind]


@contextmanager
def locked(path: Path, waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold a lock file against other threads and processes. If one of them has it, call `waiting`, and wait."""
    from filelock import FileLock, Timeout  # slow to import, and only writers need it

    check_replaceable(path, "lock")  # taking a lock may empty its file
    lock = FileLock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            waiting()
            lock.acquire()
    except OSError as error:
        raise KwfastError(f"{path.parent}: cannot be written: {error.strerror or error}") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # `forget` finds unfinished work by this file, which filelock deletes on Windows
            path.touch()


class Ledger:
    """The outputs of one kind, such as "results", that kwfast wrote in a folder and below it."""

    def __init__(self, folder: PathLike, kind: str) -> None:
        self.folder, self.kind, self._path = Path(folder), kind, Path(folder, LEDGER)
        self._lines = set(self._path.read_bytes().splitlines() if self._path.exists() else ())
        if self._lines and _LEDGER_HEADING not in self._lines:
            raise InputError("is not kwfast's list of its outputs; move it, or write elsewhere", self._path)

    @property
    def is_empty(self) -> bool:
        return not any(line.startswith(json.dumps([self.kind])[:-1].encode()) for line in self._lines)

    def owns(self, path: Path) -> bool:
        return path.is_file() and self._line(path, path) in self._lines

    def check(self, *paths: Path) -> None:
        """Refuse now, before any work, what `writing` would refuse."""
        for path in paths:
            if _holds_data(path) and not self.owns(path):
                raise InputError(
                    f"would be lost: kwfast did not write it as {self.kind}, or it has changed since; "
                    "move it, or write elsewhere",
                    path,
                )

    @contextmanager
    def writing(self, path: Path, *, durable: bool = True) -> Iterator[Path]:
        """As `replacing`, unless `path` is someone else's file and differs from the new one."""
        with replacing(path, durable=durable) as temporary:
            yield temporary
            if not (path.is_file() and self._line(path, path) == self._line(path, temporary)):
                self.check(path)
            self.note(path, temporary, durable=durable)  # before the rename, so that a kill leaves no file unowned

    def note(self, path: Path, content: Path | None = None, *, durable: bool = True) -> None:
        """Record that kwfast wrote `path`, or is about to put the file `content` there."""
        if (line := self._line(path, content or path)) not in self._lines:
            with self._path.open("ab", buffering=0) as file:
                file.write((b"" if file.tell() else _LEDGER_HEADING) + b"\n" + line)
                if durable:
                    os.fsync(file.fileno())
            self._lines.add(line)

    def remove(self, path: Path) -> None:
        if self.owns(path):
            path.unlink()

    def _line(self, path: Path, content: Path) -> bytes:
        with content.open("rb") as file:
            digest = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
        return json.dumps([self.kind, path.relative_to(self.folder).as_posix(), digest]).encode()


def _holds_data(path: Path) -> bool:
    """Looks only once: on Windows, a lock's file goes whenever its holder lets go."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return status.st_size > 0 or not stat.S_ISREG(status.st_mode)
