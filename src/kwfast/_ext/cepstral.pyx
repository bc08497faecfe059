"""Log energies packed into bytes, and the normalised cepstra and deltas that follow from them."""

cimport cython
import numpy as np

from libc.float cimport FLT_MIN
from libc.math cimport logf, sqrt
from libc.stdint cimport uint8_t

from kwfast._ext.signal_memory cimport aligned_floats
from kwfast._ext.simd cimport KW_MOST_LANES, kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "cepstral.h"
    #include "simd.h"
    #define greatest(set, ...) KW_CHOOSE(set, greatest)(__VA_ARGS__)
    #define fill_depths(set, ...) KW_CHOOSE(set, fill_depths)(__VA_ARGS__)
    #define fill_frames(set, ...) KW_CHOOSE(set, fill_frames)(__VA_ARGS__)
    #define add_moments(set, ...) KW_CHOOSE(set, add_moments)(__VA_ARGS__)
    #define shift_and_scale(set, ...) KW_CHOOSE(set, shift_and_scale)(__VA_ARGS__)
    """
    enum: TILE_ROW
    ctypedef struct FrameJob:
        const uint8_t *depths
        const float *matrix
        const float *extras
        const int *spans
        Py_ssize_t frames
        int filters, cepstra, n_extras, orders
    float greatest(int instruction_set, const float *values, Py_ssize_t size, float least)
    void fill_depths(int instruction_set, const float *energies, Py_ssize_t size, float floor, float peak, float step,
                     uint8_t *depths)
    void fill_frames(int instruction_set, const FrameJob *job, float *scratch, float *out)
    void add_moments(int instruction_set, const float *frames, Py_ssize_t count, Py_ssize_t width,
                     const uint8_t *chosen, const float *pivot, double *sums, double *squares)
    void shift_and_scale(int instruction_set, float *values, Py_ssize_t size, const float *shifts, const float *scales,
                         Py_ssize_t period)

cdef enum:
    MOST_ORDERS = 4

cdef double LEAST_DEVIATION = 1e-3  # keeps a constant feature's rounding errors from being blown up


def pack(const float[:, ::1] energies, float step, float lowest):
    """The greatest log energy, and how many steps each lies below it. The floor is `lowest` times the greatest."""
    cdef Py_ssize_t size = energies.shape[0] * energies.shape[1]
    cdef int instruction_set = kw_instruction_set()
    cdef float most, floor
    result = np.empty((energies.shape[0], energies.shape[1]), np.uint8)
    cdef uint8_t[:, ::1] depths = result
    with nogil:
        most = greatest(instruction_set, &energies[0, 0], size, FLT_MIN)
        floor = max(lowest * most, FLT_MIN)
        fill_depths(instruction_set, &energies[0, 0], size, floor, logf(most), step, &depths[0, 0])
    return logf(most), result


@cython.final
cdef class Standardiser:
    """Subtracts the mean of the speech from the first `columns` of frames, and may divide by its deviation."""

    cdef const uint8_t[::1] speech
    cdef double[::1] sums, squares
    cdef float[::1] shifts, scales  # repeated to fill whole vectors
    cdef Py_ssize_t width, columns
    cdef bint divide

    def __cinit__(self, speech, Py_ssize_t count, Py_ssize_t width, Py_ssize_t columns, bint divide):
        self.speech = speech.view(np.uint8)
        if self.speech.shape[0] != count:
            raise ValueError("the speech mask needs one value for each frame")
        self.width, self.columns, self.divide = width, columns, divide
        self.sums, self.squares = np.zeros((2, width + KW_MOST_LANES))
        self.shifts, self.scales = aligned_floats(2 * width * KW_MOST_LANES).reshape(2, width * KW_MOST_LANES)

    cdef void apply(self, int instruction_set, float *frames) noexcept nogil:
        cdef Py_ssize_t t, d, first = 0, chosen = 0, count = self.speech.shape[0], width = self.width
        cdef double mean, deviation
        for t in range(count):
            chosen += self.speech[t] != 0
        if not chosen or not self.columns:
            return
        while not self.speech[first]:
            first += 1
        cdef const float *pivot = frames + first * width  # near the mean, so that the squares keep their precision
        add_moments(instruction_set, frames, count, width, &self.speech[0], pivot, &self.sums[0], &self.squares[0])
        for d in range(width):
            mean = self.sums[d] / chosen
            deviation = sqrt(max(self.squares[d] / chosen - mean * mean, LEAST_DEVIATION * LEAST_DEVIATION))
            for t in range(KW_MOST_LANES):
                self.shifts[t * width + d] = pivot[d] + mean if d < self.columns else 0
                self.scales[t * width + d] = 1 / deviation if d < self.columns and self.divide else 1
        shift_and_scale(instruction_set, frames, count * width, &self.shifts[0], &self.scales[0], len(self.shifts))


def standardised(frames, speech, bint divide):
    """(T, D) frames less the mean of those in `speech`, and if `divide`, over their standard deviation."""
    count, width = frames.shape
    cdef Standardiser standardiser = Standardiser(speech, count, width, width, divide)
    cdef int instruction_set = kw_instruction_set()
    result = aligned_floats(count * width).reshape(count, width)
    result[:] = frames
    cdef float[:, ::1] out = result
    with nogil:
        standardiser.apply(instruction_set, &out[0, 0])
    return result


def unpack(const uint8_t[:, ::1] depths, const float[:, ::1] matrix, const float[:, ::1] extras, spans, speech,
           bint centre, bint divide):
    """(T, D) frames: the cepstra `matrix @ [depths; 1]` and their deltas, then the (n, T) extras and theirs.

    `centre` and `divide` standardise the cepstra and their deltas.
    """
    if not 0 < depths.shape[0] == matrix.shape[1] - 1 or not matrix.shape[0] or extras.shape[1] != depths.shape[1]:
        raise ValueError("the matrix needs a column for each filter and one more, and the extras one for each frame")
    if len(spans) > MOST_ORDERS or not all([1 <= span <= KW_MOST_LANES for span in spans]):
        raise ValueError(f"there can be {MOST_ORDERS} orders of deltas, each over 1 to {KW_MOST_LANES} frames")
    cdef int each_span[MOST_ORDERS]
    for order, span in enumerate(spans):
        each_span[order] = span
    cdef FrameJob job = FrameJob(&depths[0, 0], &matrix[0, 0], &extras[0, 0], &each_span[0], depths.shape[1],
                                 depths.shape[0], matrix.shape[0], extras.shape[0], len(spans))
    cdef Py_ssize_t columns = job.cepstra * (job.orders + 1), width = columns + job.n_extras * (job.orders + 1)
    cdef Standardiser standardiser = Standardiser(speech, job.frames, width, columns * centre, divide)
    cdef int instruction_set = kw_instruction_set()
    cdef float[::1] scratch = aligned_floats((job.filters + width + KW_MOST_LANES) * TILE_ROW)
    result = aligned_floats(job.frames * width).reshape(job.frames, width)
    cdef float[:, ::1] out = result
    with nogil:
        scratch[:] = 0
        fill_frames(instruction_set, &job, &scratch[0], &out[0, 0])
        standardiser.apply(instruction_set, &out[0, 0])
    return result
