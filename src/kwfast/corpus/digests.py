"""Hashes of a side's inputs."""

import hashlib
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from kwfast.errors import InputError
from kwfast.formats.text import file_version
from kwfast.formats.transcript import Transcript

_HASHES: dict[str, Callable[[], Any]] = {"xxh3": xxhash.xxh3_128, "sha256": hashlib.sha256}
_locks = [threading.Lock() for _ in range(64)]  # so that two threads do not hash one file at once


def content_digest(
    content: Path | str | bytes | np.ndarray | tuple[np.ndarray, int] | Transcript, algorithm: str = "xxh3"
) -> str:
    """The hash of a file's bytes, read once for each version of the file, or of data given in memory."""
    if isinstance(content, Path):
        version = file_version(content)
        with _locks[hash(version) % len(_locks)]:
            return _file_digest(version, algorithm)
    digest = _HASHES[algorithm]()
    if isinstance(content, tuple):
        content, rate = content
        digest.update(f"{rate} Hz".encode())
    if isinstance(content, Transcript):
        talkers = [] if content.talker is None else content.talker.tolist()
        digest.update(ascii((content.text.tolist(), talkers, content.from_side_start)).encode())
        content = np.stack([content.start, content.end])
    if isinstance(content, np.ndarray):
        digest.update(f"{content.dtype.str}{content.shape}".encode())
        digest.update(np.ascontiguousarray(content).reshape(-1).view(np.uint8))
    else:
        digest.update(content.encode(errors="replace") if isinstance(content, str) else content)
    return digest.hexdigest()


def joint_digest(*parts: object) -> str:
    """The hash of strings, numbers and lists of them."""
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


@lru_cache(maxsize=2**17)
def _file_digest(version: tuple[str, int, int, int], algorithm: str) -> str:
    try:
        with Path(version[0]).open("rb", buffering=0) as file:
            return hashlib.file_digest(file, _HASHES[algorithm]).hexdigest()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", version[0]) from error
