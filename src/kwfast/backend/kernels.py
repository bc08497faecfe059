"""SVM kernels as functions of dot products, so that all of them start from one matrix product."""

import math

import numpy as np

from kwfast.backend.arrays import Floats, require_positive
from kwfast.errors import InputError, suggestion
from kwfast.store import schema

KERNEL_NAMES = ("linear", "poly", "rbf")


@schema.stored(schema.KERNEL)
class Kernel:
    """linear: a.b; poly: (gamma a.b + coef0) ** degree; rbf: exp(-gamma |a - b| ** 2)."""

    name: str = "linear"
    degree: int = 3
    gamma: float = 1.0
    coef0: float = 0.0

    def __post_init__(self) -> None:
        if self.name not in KERNEL_NAMES:
            raise InputError(f"unknown kernel {self.name!r}{suggestion(str(self.name), KERNEL_NAMES)}")
        require_positive(gamma=self.gamma, degree=self.degree)
        if self.degree != int(self.degree):
            raise InputError(f"degree must be a whole number, not {self.degree!r}")
        if not 0 <= self.coef0 < math.inf:  # below zero the training problem is not convex
            raise InputError(f"coef0 must be zero or more, not {self.coef0!r}")

    def from_products(self, products: Floats, squares_a: Floats, squares_b: Floats) -> Floats:
        """The kernel (A, B), from dot products (A, B) and squared lengths (A,) and (B,). Linear returns `products`."""
        if self.name == "linear":
            return products
        # Polynomial and RBF values can be nearly constant, and float32 would round away their differences.
        values = products.astype(np.float64)
        if self.name == "poly":
            values *= self.gamma
            values += self.coef0
            values **= int(self.degree)
            return values
        values *= 2
        values -= squares_a[:, None]
        values -= squares_b
        np.minimum(values, 0, out=values)
        values *= self.gamma
        return np.exp(values, out=values)


def gram(vectors: Floats) -> Floats:
    """The dot products (N, N) of the rows of `vectors` (N, D)."""
    # NumPy sees that the factors share their memory and computes one triangle only.
    return vectors @ vectors.T


def squared_lengths(vectors: Floats) -> Floats:
    return np.vecdot(vectors, vectors)
