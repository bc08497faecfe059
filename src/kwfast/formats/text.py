"""The one place where a user's file becomes bytes or text."""

import gzip
import mmap
import os
import re
import stat
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from kwfast.errors import InputError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**30
MAX_PACKING = 200  # times that a file may grow when unpacked; the most regular trial lists grow about 50 times
MAX_LINES = 5_000_000  # of a list that is held as Python objects
MAX_LINE_LENGTH = 100_000
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MISSING = ["na", "n/a", "#n/a", "nan", "-nan", "null", "none"]  # in place of a number, in any letter case
ODD_SPACE = "[\xa0\u2000-\u200a\u202f\u205f\u3000]"
INVISIBLE = "[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"

_ALWAYS_UNPACKED = 2**22  # bytes
_BLOCK = 2**22  # characters
# Almost any bytes pass for Windows-1252. Other scripts then come out as runs and signs that Western text never has.
_GARBLED = re.compile(r"[¡-ÿ]{4}|(?<![A-Za-z¡-ÿ])[¡-ÿ]{2,3}(?![A-Za-z¡-ÿ])|[ÂÃ][¡-¿]|â€|[ƒˆ†‡‰¤¦¨¬¯]|[£³¹][a-z]")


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


def plain_name(name: str) -> str:
    """An id as it looks: composed, with plain spaces, and without invisible characters."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", re.sub(ODD_SPACE, " ", re.sub(INVISIBLE, "", name)))
    return name.strip()


def require_memory(size: int, path: PathLike) -> None:
    """Refuse a file that needs `size` more bytes than can be had. Polars would abort the process instead."""
    try:
        mmap.mmap(-1, size + 1, access=mmap.ACCESS_COPY).close()  # never touched, so it costs nothing
    except OSError:
        raise InputError(f"is too large: reading it needs {size / 2**20:,.0f} MiB more memory", path) from None


def read_bytes(path: PathLike, *, limit: int) -> bytes:
    """The content of a file, unpacked if its name ends in `.gz`, and refused if that is over `limit` bytes."""
    size = stored = file_status(path).st_size
    is_packed, most = str(path).lower().endswith(".gz"), min(limit, max(_ALWAYS_UNPACKED, MAX_PACKING * stored))
    try:
        with gzip.open(path) if is_packed else Path(path).open("rb") as file:
            if is_packed and stored <= limit:
                size = file.seek(most + 1)  # only measures, and stops at the end
                file.seek(0)
            if size <= most:
                require_memory(size, path)
                return file.read(size if is_packed else -1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}", path) from error
    if most < limit:
        raise InputError(f"unpacks to more than the limit of {MAX_PACKING} times its size", path)
    raise InputError(f"is larger than the limit of {limit / 2**20:,.0f} MiB", path)


def read_text(path: PathLike, *, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, gzipped or not, with every line ending as a line feed."""
    try:
        text = _decoded(read_bytes(path, limit=limit), path)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    except MemoryError:
        raise InputError("is too large for the memory that is left", path) from None


def _decoded(content: bytes, path: PathLike) -> str:
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    match = min(matches, key=lambda each: ENCODINGS.index(each.encoding), default=None)  # the first listed that fits
    if match is None or "\0" in (text := str(match)):
        if plain_suffix(path) in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
            raise InputError("is a workbook; save its sheet as CSV UTF-8", path)
        raise InputError("is not text in an encoding that kwfast reads; save it as UTF-8", path)
    if match.encoding == "cp1252" and (garbled := _GARBLED.search(text)):
        line = text.count("\n", 0, garbled.start()) + 1
        raise InputError("is neither UTF-8 nor Western European text; save it as UTF-8", path, line)
    return text


def blocks_of(text: str) -> Iterator[str]:
    """Whole lines, a few megabytes at a time, so that no step copies all of a large file."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield text[start:end]
        start = end


def read_lines(path: PathLike, *, limit: int = MAX_TEXT_BYTES, most: int = MAX_LINES) -> Iterator[tuple[int, str]]:
    """The number and the stripped text of each line that is not blank, in a list of at `most` lines."""
    text = read_text(path, limit=limit)
    if (count := text.count("\n")) > most:
        raise InputError(f"has more than the limit of {most:,} lines", path)
    require_memory(500 * count + 6 * len(text), path)  # about what callers keep
    lines = (line for block in blocks_of(text) for line in block.removesuffix("\n").split("\n"))
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters", path, number)
        if line := line.strip().lstrip("\ufeff"):  # joined files have a byte-order mark each
            yield number, line
