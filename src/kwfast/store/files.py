"""Opening kwfast's own HDF5 files. Each says what it is and which version of the format it has."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np
import xxhash

from kwfast.errors import DamagedFileError, InputError, KwfastError
from kwfast.formats.atomic import replacing
from kwfast.formats.text import PathLike, file_status
from kwfast.store.ownership import check_replaceable, stated_kind
from kwfast.store.schema import FORMAT_VERSION

_MOST_EMPTY = 2**28  # bytes in one row of an array that has none


def checksum(*arrays: np.ndarray) -> int:
    """The 64-bit XXH3 of the arrays' bytes, one after the other."""
    state = xxhash.xxh3_64()
    for array in arrays:
        state.update(np.ascontiguousarray(array).data)
    return state.intdigest()


def held_dataset(file: h5py.File, name: str) -> h5py.Dataset:
    """A dataset whose values are all in the file. HDF5 lets a small file claim any size, or point to other files."""
    if isinstance(file.get(name, getlink=True), h5py.ExternalLink) or not isinstance(found := file[name], h5py.Dataset):
        raise ValueError(f"{name} is not an array")
    size = math.prod(max(length, 1) for length in found.shape) * found.dtype.itemsize
    if size > (file.id.get_filesize() if found.size else _MOST_EMPTY) or found.dtype.hasobject:
        raise ValueError(f"{name} claims {size:,} bytes that the file does not hold")
    if found.external or found.is_virtual:
        raise ValueError(f"{name} points to another file")
    return found


@contextmanager
def writing(path: PathLike, kind: str, *, durable: bool = True, size: int = 0) -> Iterator[h5py.File]:
    """A new file for its owner alone, which takes the place of `path` once it is whole.

    Writing is a third quicker if room for about `size` bytes is reserved first.
    """
    check_replaceable(path, kind)
    # Through a Python file, a full disk is an ordinary OSError. From version 1.10 HDF5 checksums its own structures.
    with (
        replacing(path, private=True, durable=durable) as temporary,
        temporary.open("rb+") as stream,
        h5py.File(stream, "w", libver=("v110", "v110")) as file,
    ):
        if size and hasattr(os, "posix_fallocate"):
            with suppress(OSError):  # not every file system can, and a full disk shows when it is written to
                os.posix_fallocate(stream.fileno(), 0, size)
        file.attrs.update(kwfast=np.bytes_(kind), format_version=FORMAT_VERSION)
        yield file


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[h5py.File]:
    """A file of this kind. Whatever HDF5 cannot read in it is reported as damage, by name."""
    file_status(path)
    try:
        # Given a name, HDF5 would refuse a file that this process has open with other options.
        with Path(path).open("rb") as stream, h5py.File(stream, "r") as file:
            if (found := stated_kind(file)) != kind:
                raise InputError(f"is not a kwfast {kind}" + (f" but a {found}" if found else ""), path)
            if not 1 <= (version := file.attrs["format_version"]) <= FORMAT_VERSION:
                raise InputError(f"has format version {version}; upgrade kwfast, which reads {FORMAT_VERSION}", path)
            yield file
    except KwfastError:
        raise
    except PermissionError as error:
        raise InputError("cannot be read: it is private to its owner", path) from error
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        raise DamagedFileError(f"is damaged, or is not a kwfast {kind} ({error})", path) from error
