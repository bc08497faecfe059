"""Checks arrays on their way to the kernels, which trust what they are given."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kwfast.errors import InputError

Shape = tuple[int | str, ...]  # a name stands for any size


def numbers(name: str, values: ArrayLike, shape: Shape, *, whole: bool = False) -> NDArray[Any]:
    """`values` as an array of real or whole numbers of that shape, not copied if it is one already."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array") from error
    if array.dtype.kind not in ("iu" if whole and array.size else "iuf"):
        raise InputError(f"{name} must hold {'whole' if whole else 'real'} numbers, not {array.dtype}")
    if array.ndim != len(shape) or any(
        size != wanted and not isinstance(wanted, str) for size, wanted in zip(array.shape, shape, strict=True)
    ):
        raise InputError(f"{name} must have shape ({', '.join(map(str, shape))}), not {array.shape}")
    return array


def frozen(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """A contiguous, read-only copy, so that what was checked stays true."""
    with np.errstate(over="ignore"):
        copy = np.array(array, dtype, order="C")
    copy.flags.writeable = False
    return copy


def checked_frames(frames: ArrayLike, dim: int | str) -> NDArray[np.floating]:
    """Kernels read float32 and float64 in place, at any strides, and find NaN themselves."""
    array = numbers("frames", frames, ("frames", dim))
    return array if array.dtype in (np.float32, np.float64) and array.flags.aligned else array.astype(np.float32)
