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

# liblinear shuffles with the C library's one rand(). Seeding it and taking turns makes every result repeatable.
_TURN = threading.Lock()
os.register_at_fork(before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release)


def train_hinge(factor: Doubles, labels: Doubles, costs: tuple[float, float], tolerance: float) -> Doubles:
    """The normal of the hinge-loss SVM without a bias, for a lower triangle of features and labels of +1 and -1.

    `costs` are those of the positives and the negatives. liblinear gives up silently after 300 passes.
    """
    return train(_functions(), _TURN, factor, labels, True, _HINGE_DUAL, *costs, tolerance)


def train_squared_hinge(features: Doubles, is_positive: Mask, costs: tuple[float, float]) -> Doubles:
    """The normal of the squared-hinge SVM without a bias, by Newton's method, which suits many rows of few features."""
    labels = np.where(is_positive, 1.0, -1.0)
    return train(_functions(), _TURN, features, labels, False, _SQUARED_HINGE_PRIMAL, *costs, 1e-7)


@cache
def _functions() -> tuple[int, ...]:
    spec = find_spec("liblinear.clib")
    if spec is None:
        raise KwfastError("training an SVM needs the package liblinear-official")
    library = ctypes.CDLL(spec.origin)
    return tuple(ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in _FUNCTIONS)
