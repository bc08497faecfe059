"""Opening kwfast's own HDF5 files. Each says what it is and which version of the format it has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import xxhash

from kwfast.errors import DamagedFileError, InputError, KwfastError
from kwfast.formats.atomic import replacing
from kwfast.formats.text import PathLike, file_status

FORMAT_VERSION = 1


def checksum(*arrays: np.ndarray) -> int:
    """The 64-bit XXH3 of the arrays' bytes, one after the other."""
    state = xxhash.xxh3_64()
    for array in arrays:
        state.update(np.ravel(array).view(np.uint8).data)
    return state.intdigest()


@contextmanager
def writing(path: PathLike, kind: str, *, durable: bool = True) -> Iterator[h5py.File]:
    """A new file for its owner alone, which takes the place of `path` once it is whole."""
    # Through a Python file, a full disk is an ordinary OSError. From version 1.10 HDF5 checksums its own structures.
    with (
        replacing(path, private=True, durable=durable) as temporary,
        temporary.open("rb+") as stream,
        h5py.File(stream, "w", libver=("v110", "v110")) as file,
    ):
        file.attrs["kwfast"], file.attrs["format_version"] = np.bytes_(kind), FORMAT_VERSION
        yield file


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[h5py.File]:
    """A file of this kind. Whatever HDF5 cannot read in it is reported as damage, by name."""
    file_status(path)
    try:
        with h5py.File(path, "r", locking=False) as file:  # no file is ever changed in place
            if (found := _kind(file)) != kind:
                raise InputError(f"is not a kwfast {kind}" + (f" but a {found}" if found else ""), path)
            if (version := file.attrs["format_version"]) != FORMAT_VERSION:
                raise InputError(f"has format version {version}; upgrade kwfast, which reads {FORMAT_VERSION}", path)
            yield file
    except KwfastError:
        raise
    except PermissionError as error:
        raise InputError("cannot be read: it is private to its owner", path) from error
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise DamagedFileError(f"is damaged, or is not a kwfast {kind} ({error})", path) from error


@contextmanager
def locked(path: Path, waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold a lock file against other threads and processes. If one of them has it, call `waiting`, and wait."""
    from filelock import FileLock, Timeout  # slow to import, and only writers need it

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


def kind_of(path: PathLike) -> str:
    """What one of kwfast's files says it is, such as "model"; empty for any other file."""
    try:
        with h5py.File(Path(path), "r", locking=False) as file:
            return _kind(file)
    except (OSError, KeyError, RuntimeError):
        return ""


def _kind(file: h5py.File) -> str:
    found = file.attrs.get("kwfast")
    return found.decode(errors="replace") if isinstance(found, bytes) else ""
