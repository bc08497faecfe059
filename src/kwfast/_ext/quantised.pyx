"""Products with rows of 8-bit codes, in blocks that each have a scale, and with coarse rows of 4-bit ones."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int8_t, int32_t, uint8_t

from kwfast._ext.simd cimport kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "quantised.h"
    #include "simd.h"
    #define row_product(set, ...) KW_CHOOSE(set, row_product)(__VA_ARGS__)
    #define nibble_products(set, ...) KW_CHOOSE(set, nibble_products)(__VA_ARGS__)
    """
    enum: CODE_BLOCK
    float row_product(int isa, const int8_t *codes, const float *scales, const float *query, Py_ssize_t blocks)
    void nibble_products(int isa, const uint8_t *nibbles, Py_ssize_t rows, Py_ssize_t blocks, const int8_t *query,
                         int32_t *sums)

BLOCK = CODE_BLOCK

cdef enum:
    CHUNK = 512  # rows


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


def coarse_products(const uint8_t[:, :, ::1] nibbles, const float[::1] gains, const float[::1] offsets, query,
                    int n_threads):
    """(N,) gain x product + offset, from `nibbles` (N, blocks, BLOCK / 2), which stand for -7.5 to 7.5."""
    cdef Py_ssize_t first, rows = nibbles.shape[0], blocks = nibbles.shape[1]
    if (gains.shape[0], offsets.shape[0], 2 * nibbles.shape[2], *query.shape) != (rows, rows, BLOCK, blocks, BLOCK):
        raise ValueError("the codes, their gains and the query differ in shape")
    cdef float step = abs(query).max() / 127 or 1
    rounded = np.rint(query / step).astype(np.int8, order="C")
    cdef const int8_t[:, ::1] codes = rounded
    cdef float middle = 7.5 * rounded.sum()
    cdef int isa = kw_instruction_set()
    result = np.empty(rows, np.float32)
    cdef float[::1] out = result
    for first in prange(0, rows, CHUNK, nogil=True, num_threads=n_threads, schedule="static"):
        coarse_chunk(isa, &nibbles[first, 0, 0], min(<Py_ssize_t>CHUNK, rows - first), blocks, &codes[0, 0], middle,
                     step, &gains[first], &offsets[first], &out[first])
    return result


cdef void coarse_chunk(int isa, const uint8_t *nibbles, Py_ssize_t rows, Py_ssize_t blocks, const int8_t *query,
                       float middle, float step, const float *gains, const float *offsets, float *out) noexcept nogil:
    cdef int32_t sums[CHUNK]
    cdef Py_ssize_t row
    nibble_products(isa, nibbles, rows, blocks, query, sums)
    for row in range(rows):
        out[row] = (sums[row] - middle) * step * gains[row] + offsets[row]
