"""Checks on the arrays and settings that callers hand to the back end."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kwfast.errors import InputError

Floats = NDArray[np.floating]
Doubles = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def as_matrix(values: ArrayLike, what: str, columns: int | None = None) -> Floats:
    """`values` as a float32 or float64 matrix, copied only if it is neither."""
    try:
        matrix = np.asarray(values)
        if matrix.dtype not in (np.float32, np.float64):
            matrix = matrix.astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a matrix of real numbers: {error}") from None
    if matrix.ndim != 2 or matrix.shape[1] == 0 or columns not in (None, matrix.shape[1]):
        raise InputError(f"{what} must have the shape (rows, {columns or 'columns'}), not {matrix.shape}")
    return matrix


def require_finite(values: Floats, what: str) -> None:
    # Both extremes carry a NaN along, and need no mask of the array's size.
    if values.size and not (math.isfinite(values.min()) and math.isfinite(values.max())):
        raise InputError(f"{what} hold NaN or infinite values")


def require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not (isinstance(value, Real) and 0 < value < math.inf):
            raise InputError(f"{name} must be a positive number, not {value!r}")


def as_labels(is_target: ArrayLike, trials: int) -> Mask:
    """One truth value a trial, of which both kinds must occur."""
    given = np.asarray(is_target)
    if given.shape != (trials,) or not (given.dtype == np.bool_ or np.isin(given, (0, 1)).all()):
        raise InputError(f"is_target must hold one true or false value for each of the {trials} trials")
    labels = given.astype(np.bool_, copy=False)
    if labels.all() or not labels.any():
        raise InputError("fitting needs both target and non-target trials")
    return labels


def members(groups: Indices) -> list[Indices]:
    """The positions that hold each of the numbers in `groups`, from the lowest number up."""
    if len(groups) == 0:
        return []
    narrow = groups.astype(np.min_scalar_type(groups.max()))  # NumPy sorts short integers in linear time
    order = np.argsort(narrow, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(narrow[order])) + 1)
