"""Writing a file so that a kill, a full disk or a second writer never leaves half of one."""

import os
import secrets
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kwfast.errors import KwfastError
from kwfast.formats.permissions import make_private

_HEX = "[0-9a-f]"
# Seconds between tries. Windows cannot rename over a file while a reader or a virus scanner has it open.
_PAUSES = [0.01 * 2**step for step in range(9)] if sys.platform == "win32" else []


@contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield an empty file beside `path`, and rename it to `path` if the block ends well.

    A private file is for its owner alone. A durable one is on the disk, under its new name, when the block ends;
    a cache that carries checksums can do without that wait. `store.ownership` says which paths may be replaced.
    """
    with aside(path := Path(path), private=private) as temporary:
        yield temporary
        if durable:
            _sync(temporary, os.O_RDWR)
        _rename(temporary, path)
    if durable:
        with suppress(OSError):  # Windows and some file systems cannot sync a folder
            _sync(path.parent, os.O_RDONLY)


@contextmanager
def aside(path: Path, *, private: bool) -> Iterator[Path]:
    """Yield an empty file beside `path`, which is deleted when the block ends."""
    temporary = path.with_name(f".{_name_hash(path.name)}-{secrets.token_hex(8)}.unfinished")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(mode=0o600 if private else 0o666, exist_ok=False)
        try:
            if private and sys.platform == "win32":  # which ignores the mode
                make_private(temporary)
            yield temporary
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise KwfastError(f"{path}: cannot be written: {error.strerror or error}") from error


def unfinished(folder: Path, name: str | None = None) -> list[Path]:
    """What writers of one file, or of any, have begun in a folder."""
    return list(folder.glob(f".{_HEX * 8 if name is None else _name_hash(name)}-{_HEX * 16}.unfinished"))


def remove_unfinished(folder: Path, name: str | None = None) -> None:
    """Delete what killed writers left. The caller must hold the lock that they take."""
    for path in unfinished(folder, name):
        path.unlink(missing_ok=True)


def _name_hash(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _rename(temporary: Path, path: Path) -> None:
    for pause in _PAUSES:
        with suppress(PermissionError):
            temporary.replace(path)
            return
        time.sleep(pause)
    temporary.replace(path)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode | getattr(os, "O_BINARY", 0))  # or Windows would cut off a last byte of Ctrl-Z
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
