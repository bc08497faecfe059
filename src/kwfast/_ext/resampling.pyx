"""The inner loop of resampling speakers."""

from libc.stdint cimport int64_t

import numpy as np


def weighted_sums(
    const double[::1] values,
    const int64_t[::1] cells,
    const int64_t[::1] firsts,
    const int64_t[::1] seconds,
    const double[:, ::1] weights,
    Py_ssize_t n_cells,
):
    """The (cells, resamples) sums of each value times the `weights` (speakers, resamples) of its two speakers.

    Callers check the indices.
    """
    cdef double[:, ::1] sums = np.zeros((n_cells, weights.shape[1]))
    cdef Py_ssize_t index, resample
    cdef const double* first
    cdef const double* second
    cdef double* total
    cdef double value
    with nogil:
        for index in range(values.shape[0]):
            value, total = values[index], &sums[cells[index], 0]
            first, second = &weights[firsts[index], 0], &weights[seconds[index], 0]
            for resample in range(weights.shape[1]):
                total[resample] += value * first[resample] * second[resample]
    return np.asarray(sums)
