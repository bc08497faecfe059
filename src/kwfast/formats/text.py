"""The one place where a user's file becomes bytes or text."""

import gzip
import os
import stat
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from kwfast.errors import InputError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**31
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MISSING = ["na", "n/a", "#n/a", "nan", "-nan", "null", "none"]  # in place of a number, in any letter case


def file_status(path: PathLike) -> os.stat_result:
    """The status of a regular file. Folders, pipes and devices are refused: reading one might never end."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}", path) from error
    if not stat.S_ISREG(status.st_mode):
        raise InputError("is not a regular file", path)
    return status


def file_version(path: PathLike) -> tuple[str, int, int, int]:
    """A key under which to remember something about a file, until it changes."""
    status = file_status(path)
    return os.fspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def plain_suffix(path: PathLike) -> str:
    """The lower-case suffix of a name, looking through a final `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def read_bytes(path: PathLike, *, limit: int) -> bytes:
    """The content of a file, unpacked if its name ends in `.gz`, and refused if that is over `limit` bytes."""
    size = file_status(path).st_size
    try:
        if size <= limit and str(path).lower().endswith(".gz"):
            with gzip.open(path) as file:
                while (block := file.read(2**24)) and file.tell() <= limit:  # only measure: it may be huge
                    del block
                size = file.tell()
                file.rewind()
                if size <= limit:
                    return file.read(size)
        elif size <= limit:
            return Path(path).read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}", path) from error
    raise InputError(f"is larger than the limit of {limit / 2**20:,.0f} MiB", path)


def read_text(path: PathLike, *, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, gzipped or not, with every line ending as a line feed."""
    content = read_bytes(path, limit=limit)
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    match = min(matches, key=lambda each: ENCODINGS.index(each.encoding), default=None)  # the first listed that fits
    if match is None or "\0" in (text := str(match)):
        raise InputError("is not text; save it as UTF-8", path)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
