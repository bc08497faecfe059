"""Nuisance attribute projection: remove the directions in which one speaker's sides differ most.

Solomonoff, Campbell and Boardman, "Advances in channel compensation for SVM speaker recognition", ICASSP 2005.
"""

from contextlib import suppress
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from kwfast.backend.arrays import Floats, Indices, as_matrix, members, require_finite
from kwfast.backend.kernels import gram
from kwfast.errors import InputError

_COLUMNS = 8192  # dimensions handled at a time, which bounds the temporary memory
_ROWS = 64  # corrected at a time, so that the correction stays in cache
_LANCZOS_FROM = 25  # rows for each wanted eigenvector, above which iterating beats a dense decomposition


def nuisance_directions(vectors: ArrayLike, speakers: ArrayLike, corank: int) -> Floats:
    """The leading orthonormal eigenvectors (k, D) of the within-speaker scatter of `vectors` (N, D).

    k is `corank`, or the scatter's rank where that is lower. Sides whose speaker is "" are left out.
    """
    vectors = as_matrix(vectors, "the NAP vectors")
    require_finite(vectors, "the NAP vectors")
    groups = _repeated_speakers(speakers, len(vectors))
    freedom, dimensions = sum(len(sides) - 1 for sides in groups), vectors.shape[1]
    if dimensions <= freedom:
        return _with_fixed_signs(_leading_eigenpairs(gram(_contrasts(vectors, groups).T), corank)[1])
    products = gram(_contrasts(vectors[:, :_COLUMNS], groups))
    for first in range(_COLUMNS, dimensions, _COLUMNS):
        products += gram(_contrasts(vectors[:, first : first + _COLUMNS], groups))
    directions = _coefficients(products, groups, len(vectors), corank) @ vectors
    # Rounding leaves weak directions not quite orthogonal. Gram-Schmidt mends each from the stronger ones alone.
    return np.linalg.inv(np.linalg.cholesky(gram(directions))) @ directions


def nuisance_coefficients(gram: ArrayLike, speakers: ArrayLike, corank: int) -> Floats:
    """Coefficients (k, N) from the vectors' Gram matrix (N, N): `coefficients @ vectors` are the directions."""
    gram = as_matrix(gram, "the Gram matrix")
    if gram.shape[0] != gram.shape[1]:
        raise InputError(f"the Gram matrix must be square, not {gram.shape}")
    groups = _repeated_speakers(speakers, len(gram))
    products = _contrasts(np.ascontiguousarray(_contrasts(gram, groups).T), groups)
    return _coefficients(products, groups, len(gram), corank, magnitude=float(gram.diagonal().max()))


def remove_directions(vectors: Floats, directions: Floats) -> None:
    """Project the orthonormal `directions` (k, D) out of `vectors` (T, D), in place."""
    amounts = vectors @ directions.T
    for first in range(0, len(vectors), _ROWS):
        vectors[first : first + _ROWS] -= amounts[first : first + _ROWS] @ directions


def _repeated_speakers(speakers: ArrayLike, sides: int) -> list[Indices]:
    """The sides of each named speaker who has more than one."""
    names = np.asarray(speakers)
    if names.shape != (sides,):
        raise InputError(f"NAP needs one speaker for each of the {sides} vectors, not the shape {names.shape}")
    groups = members(np.unique(names, return_inverse=True)[1])
    return [group for group in groups if len(group) > 1 and names[group[0]] != ""]


def _contrasts(vectors: Floats, groups: list[Indices]) -> Floats:
    """For each speaker's n vectors, n - 1 rows that have the same within-speaker scatter.

    A Householder reflection turns the speaker's mean into the first row, which is dropped. That makes a smaller
    Gram matrix than subtracting the mean would.
    """
    contrasts = np.empty((sum(len(sides) - 1 for sides in groups), vectors.shape[1]), vectors.dtype)
    row = 0
    for sides in groups:
        block = contrasts[row : row + len(sides) - 1]
        np.subtract(vectors[sides[1:]], vectors[sides[0]], out=block)
        block -= block.sum(axis=0) / (len(sides) + len(sides) ** 0.5)
        row += len(block)
    return contrasts


def _coefficients(products: Floats, groups: list[Indices], sides: int, corank: int, magnitude: float = 0.0) -> Floats:
    """The directions as sums of the sides, given the Gram matrix of their contrasts."""
    values, of_contrasts = _leading_eigenpairs(products, corank, magnitude)
    of_contrasts = of_contrasts / np.sqrt(values)[:, None]
    coefficients = np.zeros((len(values), sides), products.dtype)
    row = 0
    for group in groups:  # the transpose of _contrasts
        block = of_contrasts[:, row : row + len(group) - 1]
        block = block - block.sum(axis=1, keepdims=True) / (len(group) + len(group) ** 0.5)
        coefficients[:, group[1:]] = block
        coefficients[:, group[0]] = -block.sum(axis=1)
        row += len(group) - 1
    return _with_fixed_signs(coefficients)


def _leading_eigenpairs(matrix: Floats, count: int, magnitude: float = 0.0) -> tuple[Floats, Floats]:
    """Up to `count` eigenvalues, largest first, and their vectors as rows.

    Those that are mere rounding noise, of the matrix or of the numbers of `magnitude` it came from, are left out.
    """
    if not isinstance(count, Integral) or count < 0:
        raise InputError(f"the NAP corank must be a whole number, zero or more, not {count!r}")
    require_finite(matrix, "the NAP vectors")
    size = len(matrix)
    count = min(count, size)
    if count == 0 or not matrix.any():
        return np.empty(0, matrix.dtype), np.empty((0, size), matrix.dtype)
    values, vectors = _eigenpairs(matrix, int(count))
    noise = np.finfo(matrix.dtype).eps * size**0.5 * max(values[-1], 8 * magnitude) * 2
    kept = np.flatnonzero(values > noise)[::-1]
    return values[kept], vectors.T[kept]


def _eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    from scipy.linalg import eigh, get_blas_funcs
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    size = len(matrix)
    if size > _LANCZOS_FROM * max(count, 40):
        multiply = get_blas_funcs("symv", [matrix])  # reads half the matrix
        unit = matrix.diagonal().max()  # ARPACK's tolerance is absolute for small eigenvalues
        operator = LinearOperator(matrix.shape, lambda x: multiply(1 / unit, matrix.T, x), dtype=matrix.dtype)
        with suppress(ArpackError):
            values, vectors = eigsh(operator, count, which="LA", v0=np.random.default_rng(0).normal(size=size))
            return values * unit, vectors
    return eigh(matrix.T, subset_by_index=(size - count, size - 1), overwrite_a=True, check_finite=False)


def _with_fixed_signs(rows: Floats) -> Floats:
    """An eigenvector's sign is arbitrary: make its largest entry positive."""
    return rows * np.sign(np.take_along_axis(rows, np.abs(rows).argmax(axis=1)[:, None], axis=1))
