"""Short-time power spectra, and ranks within a sliding window."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

cdef extern from "signal_kernels.h" nogil:
    enum: LANES
    void power_block(const float *samples, const int64_t *starts, int count, const float *window, int width,
                     float emphasis, int half, const float *cosines, const float *sines, const int32_t *reversed,
                     float *scratch, float *power)
    void window_ranks(const float *frame, const float *window, int length, int padded, int32_t *ranks)


cdef aligned_zeros(Py_ssize_t size):
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4:][:size]


def power_spectra(const float[::1] samples, const int64_t[::1] starts, float emphasis, const float[::1] window,
                  const float[:, ::1] twiddles, const int32_t[::1] reversed):
    cdef int half = reversed.shape[0]
    cdef Py_ssize_t block, first, frames = starts.shape[0]
    result = np.empty((frames, half + 1), np.float32)
    cdef float[:, ::1] power = result
    cdef float[::1] scratch = aligned_zeros((3 * half + 2 * LANES) * LANES)
    with nogil:
        for block in range((frames + LANES - 1) // LANES):
            first = block * LANES
            power_block(&samples[0], &starts[first], min(<Py_ssize_t>LANES, frames - first), &window[0], window.shape[0], emphasis,
                        half, &twiddles[0, 0], &twiddles[1, 0], &reversed[0], &scratch[0], &power[first, 0])
    return result


def warp(const float[:, ::1] frames, reference, const int64_t[::1] firsts, const float[::1] values):
    cdef Py_ssize_t t, d, dims = frames.shape[1]
    cdef int padded = (dims + LANES - 1) // LANES * LANES, length = values.shape[0] // 2
    wide = aligned_zeros(len(reference) * padded).reshape(-1, padded)
    wide[:, :dims] = reference
    result = np.empty((frames.shape[0], dims), np.float32)
    cdef float[:, ::1] rows = wide, warped = result
    cdef float[::1] frame = aligned_zeros(padded)
    cdef int32_t[::1] ranks = np.empty(padded, np.int32)
    with nogil:
        for t in range(frames.shape[0]):
            for d in range(dims):
                frame[d] = frames[t, d]
            window_ranks(&frame[0], &rows[firsts[t], 0], length, padded, &ranks[0])
            for d in range(dims):
                warped[t, d] = values[ranks[d]]
    return result
