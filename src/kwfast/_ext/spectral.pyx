"""Short-time power spectra, their bands, the Wiener filter, and ranks within a sliding window."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from kwfast._ext.signal_memory cimport aligned_floats
from kwfast._ext.simd cimport KW_MOST_LANES, kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "spectral.h"
    #include "simd.h"
    #define fill_power(set, ...) KW_CHOOSE(set, power_spectra)(__VA_ARGS__)
    #define fill_bands(set, ...) KW_CHOOSE(set, band_energies)(__VA_ARGS__)
    #define fill_clean(set, ...) KW_CHOOSE(set, wiener)(__VA_ARGS__)
    #define window_ranks(set, ...) KW_CHOOSE(set, window_ranks)(__VA_ARGS__)
    """
    void fill_power(int instruction_set, const float *samples, const int64_t *starts, Py_ssize_t frames,
                    const float *window, int width, float emphasis, int half, const float *twiddles,
                    const int32_t *reversed, float *scratch, float *power)
    void fill_bands(int instruction_set, const float *power, Py_ssize_t frames, int bins, const float *weights,
                    const int32_t *limits, int bands, float *scratch, float *energies)
    void fill_clean(int instruction_set, const float *power, const float *noise, const float *overestimates,
                    Py_ssize_t frames, Py_ssize_t bins, float *scratch, float *clean)
    void window_ranks(int instruction_set, const float *frame, const float *rows, int length, int count, int32_t *ranks)


cdef bint all_within(const int64_t[::1] values, Py_ssize_t highest) noexcept:
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        if not 0 <= values[i] <= highest:
            return False
    return True


def power_spectra(const float[::1] samples, const int64_t[::1] starts, float emphasis, const float[::1] window):
    """The power spectrum of the frame at each start, padded with zeros to a power of two."""
    cdef Py_ssize_t width = window.shape[0]
    if not 32 <= width <= 65536 or not all_within(starts, samples.shape[0] - width):
        raise ValueError("frames must have 32 to 65,536 samples and lie inside the signal")
    cdef int k, half = 1 << (int(width - 1).bit_length() - 1), instruction_set = kw_instruction_set()
    cdef int32_t[::1] reversed = np.zeros(half, np.int32)
    for k in range(1, half):
        reversed[k] = reversed[k // 2] // 2 + k % 2 * (half // 2)
    angles = np.pi / half * np.arange(half)
    cdef float[::1] twiddles = np.concatenate([np.cos(angles), np.sin(angles)], dtype=np.float32)
    cdef float[::1] scratch = aligned_floats((3 * half + 1) * KW_MOST_LANES)
    result = np.empty((starts.shape[0], half + 1), np.float32)
    cdef float[:, ::1] power = result
    with nogil:
        fill_power(instruction_set, &samples[0], &starts[0], starts.shape[0], &window[0], width, emphasis, half,
                   &twiddles[0], &reversed[0], &scratch[0], &power[0, 0])
    return result


def band_energies(const float[:, ::1] power, const float[:, ::1] weights):
    """(bands, T): `weights @ power.T`, skipping the zeros on either side of each band."""
    cdef int band, first, end, bands = weights.shape[0], bins = weights.shape[1], instruction_set = kw_instruction_set()
    if not KW_MOST_LANES <= bins == power.shape[1]:
        raise ValueError(f"each band needs a weight for each bin, and there must be at least {KW_MOST_LANES} bins")
    cdef int32_t[:, ::1] limits = np.empty((bands, 2), np.int32)
    cdef float[::1] scratch = aligned_floats(bins * KW_MOST_LANES)
    result = aligned_floats(bands * power.shape[0]).reshape(bands, power.shape[0])
    cdef float[:, ::1] energies = result
    with nogil:
        for band in range(bands):
            first, end = 0, bins
            while end and not weights[band, end - 1]:
                end -= 1
            while first < end and not weights[band, first]:
                first += 1
            limits[band, 0], limits[band, 1] = first, end
        fill_bands(instruction_set, &power[0, 0], power.shape[0], bins, &weights[0, 0], &limits[0, 0], bands,
                   &scratch[0], &energies[0, 0])
    return result


def wiener(const float[:, ::1] power, const float[::1] noise, const float[::1] overestimates):
    """Filter (T, bins) power, given the noise's spectrum and the factor by which each frame overestimates it."""
    cdef Py_ssize_t frames = power.shape[0], bins = power.shape[1]
    if not 0 < bins == noise.shape[0] or overestimates.shape[0] != frames:
        raise ValueError("the noise needs a value for each bin, and the overestimates one for each frame")
    cdef int instruction_set = kw_instruction_set()
    result = np.empty((frames, bins), np.float32)
    cdef float[:, ::1] clean = result
    cdef float[::1] scratch = aligned_floats(6 * (bins + 20))
    with nogil:
        scratch[:] = 0
        fill_clean(instruction_set, &power[0, 0], &noise[0], &overestimates[0], frames, bins, &scratch[0], &clean[0, 0])
    return result


def warp(const float[:, ::1] frames, const float[:, ::1] reference, const int64_t[::1] firsts,
         const float[::1] values):
    """values[twice the mid-rank] of frame t among the len(values) // 2 rows of `reference` from firsts[t] on."""
    cdef Py_ssize_t t, d, group, first, count, dims = frames.shape[1]
    cdef int length = values.shape[0] // 2, instruction_set = kw_instruction_set()
    if not values.shape[0] % 2 or len(firsts) != len(frames) or not all_within(firsts, len(reference) - length):
        raise ValueError("each frame needs a window inside the reference, and each rank a value")
    if reference.shape[1] != dims:
        raise ValueError("the reference needs the frames' width")
    result = np.empty((frames.shape[0], dims), np.float32)
    cdef float[:, ::1] warped = result
    cdef float[:, ::1] rows = aligned_floats(len(reference) * KW_MOST_LANES).reshape(-1, KW_MOST_LANES)
    cdef float[::1] frame = aligned_floats(KW_MOST_LANES)
    cdef int32_t ranks[KW_MOST_LANES]
    with nogil:
        rows[:, :] = 0
        frame[:] = 0
        for group in range((dims + KW_MOST_LANES - 1) // KW_MOST_LANES):  # narrow, so a window stays in the cache
            first = group * KW_MOST_LANES
            count = min(dims - first, <Py_ssize_t>KW_MOST_LANES)
            for t in range(reference.shape[0]):
                for d in range(count):
                    rows[t, d] = reference[t, first + d]
            for t in range(frames.shape[0]):
                for d in range(count):
                    frame[d] = frames[t, first + d]
                window_ranks(instruction_set, &frame[0], &rows[firsts[t], 0], length, count, ranks)
                for d in range(count):
                    warped[t, first + d] = values[ranks[d]]
    return result
