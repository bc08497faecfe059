"""Ranks of values among the background's."""

from cython cimport floating
from cython.parallel cimport prange

from kwfast._ext.simd cimport kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "rank.h"
    #include "simd.h"
    #define rank_float(set, ...) KW_CHOOSE(set, rank_float)(__VA_ARGS__)
    #define rank_double(set, ...) KW_CHOOSE(set, rank_double)(__VA_ARGS__)
    """
    void rank_float(int isa, const float *trees, Py_ssize_t width, const Py_ssize_t *levels, int depth, float size,
                    bint mid, const float *vectors, float *out, Py_ssize_t count, Py_ssize_t stride, int columns)
    void rank_double(int isa, const double *trees, Py_ssize_t width, const Py_ssize_t *levels, int depth, double size,
                     bint mid, const double *vectors, double *out, Py_ssize_t count, Py_ssize_t stride, int columns)


def rank(const floating[:, ::1] trees, const Py_ssize_t[::1] levels, Py_ssize_t size, bint mid,
         const floating[:, ::1] vectors, floating[:, ::1] out, int n_threads):
    """Fill `out` (T, D), which may be `vectors`, with ranks over `size`. `levels` start at these columns of `trees`."""
    cdef Py_ssize_t dimensions = trees.shape[0], width = trees.shape[1], count = vectors.shape[0], first
    cdef int isa = kw_instruction_set(), depth = levels.shape[0]
    for first in prange(0, dimensions, 16, nogil=True, num_threads=n_threads, schedule="static"):
        if floating is float:
            rank_float(isa, &trees[first, 0], width, &levels[0], depth, size, mid, &vectors[0, first], &out[0, first],
                       count, dimensions, min(16, dimensions - first))
        else:
            rank_double(isa, &trees[first, 0], width, &levels[0], depth, size, mid, &vectors[0, first], &out[0, first],
                        count, dimensions, min(16, dimensions - first))
