"""The loops over a Gram matrix that choose liblinear's working set and check its result."""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY

from kwfast._ext.simd cimport kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "dual.h"
    #include "simd.h"
    #define add_float_rows(set, ...) KW_CHOOSE(set, add_float_rows)(__VA_ARGS__)
    #define add_double_rows(set, ...) KW_CHOOSE(set, add_double_rows)(__VA_ARGS__)
    """
    void add_float_rows(int isa, double *, const float *, double, const float *, double, Py_ssize_t size)
    void add_double_rows(int isa, double *, const double *, double, const double *, double, Py_ssize_t size)

# A sweep updates the vectors whose residuals are within this share of the residuals' range from either extreme.
cdef double OUTER_SHARE = 0.35


def working_gram(const floating[:, ::1] gram, const double[:, ::1] cross, const double[:, ::1] own,
                 const Py_ssize_t[::1] chosen):
    """The Gram matrix of the n positives followed by the `chosen` impostors, from (N, N), (n, N) and (n, n)."""
    cdef Py_ssize_t n = own.shape[0], count = chosen.shape[0], i, j
    cdef const floating *row
    result = np.empty((n + count, n + count))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(n):
            for j in range(n):
                out[i, j] = own[max(i, j), min(i, j)]
            for j in range(count):
                out[i, n + j] = out[n + j, i] = cross[i, chosen[j]]
        for i in range(count):
            row = &gram[chosen[i], 0]
            for j in range(i, count):
                out[n + i, n + j] = out[n + j, n + i] = row[chosen[j]]
    return result


def add_rows(const floating[:, ::1] matrix, const Py_ssize_t[::1] rows, const double[::1] weights, double[::1] sums):
    """sums += weights @ matrix[rows], in float64 and without gathering the rows."""
    cdef Py_ssize_t i, j, count = rows.shape[0], size = sums.shape[0]
    cdef double second
    cdef int isa = kw_instruction_set()
    with nogil:
        for i in range(0, count, 2):
            j = min(i + 1, count - 1)
            second = weights[j] if j > i else 0
            if floating is float:
                add_float_rows(isa, &sums[0], &matrix[rows[i], 0], weights[i], &matrix[rows[j], 0], second, size)
            else:
                add_double_rows(isa, &sums[0], &matrix[rows[i], 0], weights[i], &matrix[rows[j], 0], second, size)


def descend(const double[:, ::1] gram, const double[::1] labels, const double[::1] lower, const double[::1] upper,
            double[::1] weights, double tolerance, int sweeps):
    """Improve the SVM's signed dual `weights` in place, in pairs so that their sum stays zero.

    A residual is a label minus its decision value without the bias. The weights are optimal when none that can rise
    has a residual more than `tolerance` above that of one that can fall. Returns whether that was reached.
    """
    cdef Py_ssize_t size = labels.shape[0], i, top, bottom, risers, fallers
    cdef double[::1] residuals = np.array(labels)
    cdef Py_ssize_t[:, ::1] queues = np.empty((2, size + 1), np.intp)
    cdef double high = 0, low = 0, band, value
    cdef int sweep, isa = kw_instruction_set()
    with nogil:
        for i in range(size):
            if weights[i] != 0:
                add_double_rows(isa, &residuals[0], &gram[i, 0], -weights[i], &gram[i, 0], 0, size)
        for sweep in range(sweeps + 1):
            high, low, top, bottom = -INFINITY, INFINITY, 0, 0
            for i in range(size):
                value = residuals[i]
                if value > high and weights[i] < upper[i]:
                    high, top = value, i
                if value < low and weights[i] > lower[i]:
                    low, bottom = value, i
            if not tolerance < high - low < INFINITY or sweep == sweeps:
                break
            band = OUTER_SHARE * (high - low)
            risers = fallers = 0
            for i in range(size):
                queues[0, risers] = queues[1, fallers] = i
                risers += (residuals[i] >= high - band) & (weights[i] < upper[i])
                fallers += (residuals[i] <= low + band) & (weights[i] > lower[i])
            # Updating the worst pair guarantees convergence. The other pairs add progress without a new search.
            trade(isa, gram, &lower[0], &upper[0], &weights[0], &residuals[0], top, bottom)
            for i in range(max(risers, fallers)):
                trade(isa, gram, &lower[0], &upper[0], &weights[0], &residuals[0],
                      queues[0, i % risers], queues[1, i % fallers])
    return high - low <= tolerance


cdef inline void trade(int isa, const double[:, ::1] gram, const double *lower, const double *upper, double *weights,
                       double *residuals, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Move the best amount of weight from j to i."""
    cdef double gain = residuals[i] - residuals[j], curvature = gram[i, i] + gram[j, j] - 2 * gram[i, j]
    cdef double headroom = upper[i] - weights[i], footroom = weights[j] - lower[j], step = min(headroom, footroom)
    if gain <= 0 or step <= 0:
        return
    if gain < step * curvature:
        step = gain / curvature
    weights[i] = upper[i] if step == headroom else weights[i] + step
    weights[j] = lower[j] if step == footroom else weights[j] - step
    add_double_rows(isa, residuals, &gram[i, 0], -step, &gram[j, 0], step, gram.shape[0])
