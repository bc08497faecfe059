"""Operations on per-frame series. In NumPy each takes many calls, which make threads contend for the GIL."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset


def moving_average(values, Py_ssize_t width):
    """The centred float32 mean of (T,) values over a width, mirrored at the ends."""
    if width < 1:
        raise ValueError(f"the width must be positive, not {width}")
    cdef const float[::1] source = np.ascontiguousarray(values, np.float32)
    cdef Py_ssize_t t, step, low, high, count = source.shape[0]
    result = np.zeros(count, np.float32)
    if not count:
        return result
    cdef float[::1] means = result
    cdef float share = 1.0 / width
    for step in range(-(width // 2), width - width // 2):
        low = min(max(-step, 0), count)
        high = max(min(count - step, count), low)
        for t in range(low):
            means[t] += share * source[mirrored(t + step, count)]
        for t in range(low, high):
            means[t] += share * source[t + step]
        for t in range(high, count):
            means[t] += share * source[mirrored(t + step, count)]
    return result


cdef inline Py_ssize_t mirrored(Py_ssize_t t, Py_ssize_t count) noexcept:
    t = max(t, -1 - t) % (2 * count)
    return min(t, 2 * count - 1 - t)


def runs(mask):
    """Where each run of True starts, and where it ends (exclusive)."""
    cdef const uint8_t[::1] flags = np.ascontiguousarray(mask, bool).view(np.uint8)
    cdef Py_ssize_t t, count = 0
    result = np.empty(flags.shape[0] + 1, np.int64)
    cdef int64_t[::1] edges = result
    for t in range(flags.shape[0]):
        if (flags[t] != 0) != count & 1:
            edges[count] = t
            count += 1
    edges[count] = flags.shape[0]
    return result[0:count:2].copy(), result[1:count + 1:2].copy()


def covered(starts, ends, Py_ssize_t length):
    """The mask of the frames inside any of the spans, which may overlap or pass the ends."""
    cdef const int64_t[:] firsts = np.asarray(starts, np.int64), lasts = np.asarray(ends, np.int64)
    if firsts.shape[0] != lasts.shape[0]:
        raise ValueError("each span needs a start and an end")
    result = np.zeros(length, bool)
    cdef uint8_t[::1] mask = result.view(np.uint8)
    cdef Py_ssize_t i, start, end
    for i in range(firsts.shape[0]):
        start, end = max(firsts[i], 0), min(lasts[i], length)
        if start < end:
            memset(&mask[start], 1, end - start)
    return result


def best_labels(scores, double penalty):
    """Viterbi: the (T,) labels with the greatest sum of (T, K) `scores`, less `penalty` for each change of label."""
    cdef const double[:, ::1] gains = np.ascontiguousarray(scores, np.float64)
    cdef Py_ssize_t t, k, best = 0, count = gains.shape[0], kinds = gains.shape[1]
    if not kinds:
        raise ValueError("there must be a label to choose")
    result = np.zeros(count, np.int64)
    cdef int64_t[::1] labels = result
    cdef int64_t[:, ::1] origins = np.empty((count, kinds), np.int64)
    cdef double[::1] totals = np.zeros(kinds)
    cdef double changing
    for t in range(count):
        changing = totals[best] - penalty
        for k in range(kinds):
            origins[t, k] = best if changing > totals[k] else k
            totals[k] = max(changing, totals[k]) + gains[t, k]
        for k in range(kinds):
            if totals[k] > totals[best]:
                best = k
    for t in reversed(range(count)):
        labels[t] = best
        best = origins[t, best]
    return result
