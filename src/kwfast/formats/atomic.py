"""Writing a file so that a kill, a full disk or a second writer never leaves half of one."""

import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kwfast.errors import KwfastError

UNFINISHED = ".*.unfinished"


@contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield an empty file beside `path`, and rename it to `path` if the block ends well.

    A private file is for its owner alone. A durable one is on the disk before it is renamed; a cache that
    carries checksums can do without that wait.
    """
    path = Path(path)
    temporary = path.with_name(_unfinished(path).replace("*", secrets.token_hex(8)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(mode=0o600 if private else 0o666, exist_ok=False)
        try:
            yield temporary
            if durable:
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise KwfastError(f"{path}: cannot be written: {error.strerror or error}") from error


def remove_unfinished(path: Path) -> None:
    """Delete what killed writers of `path` left. The caller must hold the lock that its writers take."""
    for left in path.parent.glob(_unfinished(path)):
        left.unlink(missing_ok=True)


def _unfinished(path: Path) -> str:
    return UNFINISHED.replace("*", f"{zlib.crc32(os.fsencode(path.name)):08x}-*")
