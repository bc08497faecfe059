"""Ranks of values among sorted background values."""

from cython cimport floating
from cython.parallel cimport prange

cdef enum:
    # Dimensions searched side by side. Their loads overlap, and their rows stay in cache for the next vector.
    LANES = 16

cdef extern from *:
    void __builtin_prefetch(const void *) noexcept nogil


cdef inline void search(
    const floating *table, Py_ssize_t size, const floating *values, int lanes, bint past_ties, Py_ssize_t *counts
) noexcept nogil:
    """Count the entries of each lane's row that lie below its value, or not above it. No branch depends on data."""
    cdef Py_ssize_t at[LANES]
    cdef Py_ssize_t half, left = size
    cdef int lane
    for lane in range(lanes):
        at[lane] = lane * size
    while left > 1:
        half = left // 2
        left -= half
        for lane in range(lanes):
            at[lane] += half * precedes(table[at[lane] + half], values[lane], past_ties)
    for lane in range(lanes):
        counts[lane] = at[lane] - lane * size + precedes(table[at[lane]], values[lane], past_ties)


cdef inline bint precedes(floating entry, floating value, bint past_ties) noexcept nogil:
    return entry <= value if past_ties else entry < value


cdef inline void rank_lanes(
    const floating *table, Py_ssize_t size, const floating *values, int lanes, bint mid, floating *ranks
) noexcept nogil:
    cdef Py_ssize_t below[LANES]
    cdef Py_ssize_t not_above[LANES]
    cdef const floating *row
    cdef bint long_tie = False
    cdef int lane
    search(table, size, values, lanes, False, below)
    for lane in range(lanes):
        not_above[lane] = below[lane]
    if mid:
        # A background vector ties with itself, so only a tie of two or more is worth a second search.
        for lane in range(lanes):
            row = table + lane * size
            not_above[lane] += row[min(below[lane], size - 1)] == values[lane]
            long_tie |= row[min(below[lane] + 1, size - 1)] == values[lane]
        if long_tie:
            search(table, size, values, lanes, True, not_above)
    for lane in range(lanes):
        ranks[lane] = <floating>(below[lane] + not_above[lane]) / <floating>(2 * size)


def rank(const floating[:, ::1] table, const floating[:, ::1] vectors, floating[:, ::1] out, bint mid, int n_threads):
    """Fill `out` (T, D), which may be `vectors`, with ranks among the sorted rows of `table` (D, N), over N."""
    cdef Py_ssize_t dimensions = table.shape[0], size = table.shape[1], count = vectors.shape[0], first, t
    for first in prange(0, dimensions, LANES, nogil=True, num_threads=n_threads, schedule="static"):
        for t in range(count):
            if t + 4 < count:  # the vectors lie too far apart for the processor to see the pattern
                __builtin_prefetch(&vectors[t + 4, first])
                __builtin_prefetch(&out[t + 4, first])
            if first + LANES <= dimensions:  # a constant count lets the compiler unroll
                rank_lanes(&table[first, 0], size, &vectors[t, first], LANES, mid, &out[t, first])
            else:
                rank_lanes(&table[first, 0], size, &vectors[t, first], dimensions - first, mid, &out[t, first])
