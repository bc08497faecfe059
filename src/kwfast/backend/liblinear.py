"""liblinear-official's solvers, without its Python modules, which import scipy.sparse and numba."""

import ctypes
import os
import threading
from functools import cache
from importlib.util import find_spec

import numpy as np

from kwfast._ext.liblinear import train
from kwfast.backend.arrays import Doubles, Mask
from kwfast.errors import KwfastError

_SQUARED_HINGE_PRIMAL, _HINGE_DUAL = 2, 3
_FUNCTIONS = ("train", "get_decfun_coef", "free_and_destroy_model", "set_print_string_function")
_RIDGE = 1e-8  # added to the diagonal in proportion, so that identical vectors still have a Cholesky factor

# liblinear shuffles with the process-wide rand(), so results are repeatable only if calls do not overlap.
_TURN = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release)


def train_hinge(gram: Doubles, labels: Doubles, costs: tuple[float, float], tolerance: float) -> Doubles | None:
    """The signed dual weights of the hinge-loss SVM without a bias, or None if `gram` has no Cholesky factor.

    The rows of that factor are liblinear's features, and overwrite `gram`. `labels` are +1 and -1, and `costs` those
    of the two classes in that order. liblinear stops silently after 300 passes, so the caller must check the result.
    """
    from scipy.linalg.blas import dtrsv
    from scipy.linalg.lapack import dpotrf

    gram.flat[:: len(gram) + 1] *= 1 + _RIDGE
    factor, failed = dpotrf(gram.T, lower=True, overwrite_a=True)
    if failed:
        return None
    normal = train(_functions(), _TURN, factor, labels, _HINGE_DUAL, *costs, tolerance)
    return dtrsv(factor, normal, lower=True, trans=True)  # solves normal = weights @ factor


def train_squared_hinge(features: Doubles, is_positive: Mask, costs: tuple[float, float]) -> Doubles:
    """The normal of the squared-hinge SVM without a bias, by Newton's method, which suits many rows of few features."""
    labels = np.where(is_positive, 1.0, -1.0)
    return train(_functions(), _TURN, features, labels, _SQUARED_HINGE_PRIMAL, *costs, 1e-7)


@cache
def _functions() -> tuple[int, ...]:
    spec = find_spec("liblinear.clib")
    if spec is None:
        raise KwfastError("training an SVM needs the package liblinear-official")
    library = ctypes.CDLL(spec.origin)
    return tuple(ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in _FUNCTIONS)
