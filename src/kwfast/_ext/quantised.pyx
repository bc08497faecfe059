"""Products with rows of 8-bit codes, in blocks that each have a scale."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int8_t

from kwfast._ext.simd cimport kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "quantised.h"
    #include "simd.h"
    #define row_product(set, ...) KW_CHOOSE(set, row_product)(__VA_ARGS__)
    """
    enum: CODE_BLOCK
    float row_product(int isa, const int8_t *codes, const float *scales, const float *query, Py_ssize_t blocks)

BLOCK = CODE_BLOCK


def products(const int8_t[:, :, ::1] codes, const float[:, ::1] scales, query, int n_threads):
    """(N,) from `codes` (N, blocks, BLOCK), `scales` (N, blocks) and `query` (blocks, BLOCK)."""
    cdef Py_ssize_t row, rows = codes.shape[0], blocks = codes.shape[1]
    if (scales.shape[0], scales.shape[1], codes.shape[2], *query.shape) != (rows, blocks, BLOCK, blocks, BLOCK):
        raise ValueError("the codes, their scales and the query differ in shape")
    cdef const float[:, :, ::1] dealt = np.ascontiguousarray(query.reshape(blocks, -1, 4).swapaxes(1, 2), np.float32)
    cdef int isa = kw_instruction_set()
    result = np.empty(rows, np.float32)
    cdef float[::1] out = result
    for row in prange(rows, nogil=True, num_threads=n_threads, schedule="static"):
        out[row] = row_product(isa, &codes[row, 0, 0], &scales[row, 0], &dealt[0, 0, 0], blocks)
    return result
