"""YIN's difference function at 4 kHz, and the cheapest path through its dips."""

import numpy as np

from libc.math cimport INFINITY, exp2f, fabsf, logf
from libc.stdint cimport uint8_t
from libc.string cimport memset

from kwfast._ext.signal_memory cimport aligned_floats
from kwfast._ext.simd cimport KW_MOST_LANES, kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "pitch.h"
    #include "simd.h"
    #define add_filtered(set, ...) KW_CHOOSE(set, add_filtered)(__VA_ARGS__)
    #define find_dips(set, ...) KW_CHOOSE(set, find_dips)(__VA_ARGS__)
    """
    enum: TAPS, HOP, REACH, DIPS, OCTAVE, DEPTH, COST, FIELDS
    void add_filtered(int instruction_set, const float *signal, const float *taps, int count, float *out)
    void find_dips(int instruction_set, const float *signal, Py_ssize_t frames, float octave_cost, float *dips)

cdef enum:
    RATE = 4000
    BLOCK = 1024
    UNVOICED = 4  # the state after those of the DIPS

cdef float UNVOICED_COST = 0.45, SWITCH_COST = 0.3
cdef float JUMP_COST = 0.8  # for an octave between frames
cdef float OCTAVE_COST = 0.04  # favours the shortest of a signal's periods


cdef void decimate(int instruction_set, const float[::1] samples, const float[:, ::1] taps, Py_ssize_t first,
                   float[::1] out) noexcept nogil:
    """out[i] = sum over phase p and k of taps[p, k] * samples[first + (i + k) * phases + p], with zeros outside."""
    cdef Py_ssize_t block, phase, i, at, low, high, phases = taps.shape[0]
    cdef float strand[BLOCK + TAPS]
    for block in range(out.shape[0] // BLOCK):
        memset(&out[block * BLOCK], 0, BLOCK * sizeof(float))
        for phase in range(phases):
            at = first + block * BLOCK * phases + phase
            low = max(0, (phases - 1 - at) // phases)
            high = min(<Py_ssize_t>(BLOCK + TAPS), (samples.shape[0] - at + phases - 1) // phases)
            memset(strand, 0, sizeof(strand))
            if phases == 2:  # telephone audio; the compiler vectorises a stride that it knows
                for i in range(low, high):
                    strand[i] = samples[at + i * 2]
            else:
                for i in range(low, high):
                    strand[i] = samples[at + i * phases]
            add_filtered(instruction_set, strand, &taps[phase, 0], BLOCK, &out[block * BLOCK])


cdef void follow_dips(const float[:, :, ::1] dips, uint8_t[:, ::1] came_from, float[:, ::1] out) noexcept nogil:
    """The Viterbi search. Each dip's total is held as its excess over the unvoiced state's."""
    cdef Py_ssize_t t, frames = out.shape[1]
    cdef int state, before, best
    cdef float totals[DIPS]
    cdef float previous[DIPS]
    cdef float jump, cost, lowest, unvoiced
    for state in range(DIPS):
        previous[state] = INFINITY
    for t in range(frames):
        best, lowest = UNVOICED, 0
        for before in range(DIPS):
            cost = previous[before] + SWITCH_COST
            best, lowest = before if cost < lowest else best, min(cost, lowest)
        unvoiced, came_from[t, UNVOICED] = lowest + UNVOICED_COST, best
        for state in range(DIPS):
            best, lowest = UNVOICED, SWITCH_COST
            for before in range(DIPS):
                jump = fabsf(dips[state, OCTAVE, t] - dips[before, OCTAVE, max(t - 1, 0)])
                cost = previous[before] + JUMP_COST * jump
                best, lowest = before if cost < lowest else best, min(cost, lowest)
            totals[state], came_from[t, state] = lowest + dips[state, COST, t], best
        for state in range(DIPS):
            previous[state] = totals[state] - unvoiced
    best, lowest = UNVOICED, 0
    for state in range(DIPS):
        best, lowest = state if previous[state] < lowest else best, min(previous[state], lowest)
    for t in range(frames - 1, -1, -1):
        out[0, t] = 0 if best == UNVOICED else RATE * exp2f(-dips[best, OCTAVE, t])
        out[1, t] = 1 - dips[0 if best == UNVOICED else best, DEPTH, t]
        best = came_from[t, best]


def track(const float[::1] samples, const float[:, ::1] taps, Py_ssize_t first, Py_ssize_t frames):
    """(2, frames): Hz or 0, and periodicity. The (phases, TAPS) filter takes `samples`, from `first` on, to 4 kHz."""
    if taps.shape[0] < 1 or taps.shape[1] != TAPS or frames < 0:
        raise ValueError(f"the filter needs {TAPS} taps in each phase, and the frames cannot be negative")
    cdef Py_ssize_t padded = (frames // KW_MOST_LANES + 1) * KW_MOST_LANES
    cdef int instruction_set = kw_instruction_set()
    cdef float[::1] signal = aligned_floats((((padded + KW_MOST_LANES) * HOP + REACH) // BLOCK + 1) * BLOCK)
    cdef float[:, :, ::1] dips = aligned_floats(DIPS * FIELDS * padded).reshape(DIPS, FIELDS, padded)
    cdef uint8_t[:, ::1] came_from = np.empty((frames, DIPS + 1), np.uint8)
    result = np.empty((2, frames), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        decimate(instruction_set, samples, taps, first, signal)
        find_dips(instruction_set, &signal[0], padded, OCTAVE_COST, &dips[0, 0, 0])
        follow_dips(dips, came_from, out)
    return result


def log_contour(const float[::1] hertz, float unit):
    """log(hertz / unit), in straight lines across the zeros and level beyond the ends. All 0 if nothing is voiced."""
    result = np.zeros(hertz.shape[0], np.float32)
    cdef float[::1] contour = result
    cdef Py_ssize_t t, i, last = -1
    cdef float slope
    with nogil:
        for t in range(hertz.shape[0]):
            if hertz[t] > 0:
                contour[t] = logf(hertz[t] / unit)
                if t > last + 1:
                    slope = (contour[t] - contour[last]) / (t - last) if last >= 0 else 0
                    for i in range(last + 1, t):
                        contour[i] = contour[t] - slope * (t - i)
                last = t
    if last >= 0:
        contour[last:] = contour[last]
    return result
