"""YIN's difference function at 4 kHz, and the cheapest path through its dips."""

import numpy as np

from libc.math cimport INFINITY, fabsf, log2f
from libc.stdint cimport uint8_t
from libc.string cimport memset

from kwfast._ext.simd cimport kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "signal_kernels.h"
    #include "simd.h"
    #define add_filtered(set, ...) KW_CHOOSE(set, add_filtered)(__VA_ARGS__)
    #define squared_differences(set, ...) KW_CHOOSE(set, squared_differences)(__VA_ARGS__)
    """
    void add_filtered(int instruction_set, const float *signal, const float *taps, int n_taps, int count, float *out)
    void squared_differences(int instruction_set, const float *signal, int length, float *out)

cdef enum:
    RATE = 4000
    HOP = 40
    HOPS = 3  # in one frame's window
    LAGS = 80  # the kernel's PITCH_LAGS
    SHORTEST = 10  # 400 Hz
    LONGEST = 67  # 60 Hz
    BLOCK = 1024
    STATES = 5  # unvoiced, then the best dips

cdef struct Dip:
    float octave  # log2 of the period in samples
    float depth  # the normalised difference: 0 if perfectly periodic, about 1 for noise
    float cost


def decimate(const float[::1] samples, const float[:, ::1] taps, Py_ssize_t first, Py_ssize_t count):
    """out[i] = sum over phase p and k of taps[p, k] * samples[first + (i + k) * phases + p], with zeros outside."""
    cdef Py_ssize_t block, phase, i, at, low, high, phases = taps.shape[0], span = BLOCK + taps.shape[1]
    cdef Py_ssize_t blocks = (count + BLOCK - 1) // BLOCK
    cdef int instruction_set = kw_instruction_set()
    result = np.zeros(blocks * BLOCK, np.float32)
    cdef float[::1] out = result, strand = np.empty(span, np.float32)
    with nogil:
        for block in range(blocks):
            for phase in range(phases):
                at = first + block * BLOCK * phases + phase
                low = max(0, (phases - 1 - at) // phases)
                high = min(span, (samples.shape[0] - at + phases - 1) // phases)
                memset(&strand[0], 0, span * sizeof(float))
                for i in range(low, high):
                    strand[i] = samples[at + i * phases]
                add_filtered(instruction_set, &strand[0], &taps[phase, 0], taps.shape[1], BLOCK, &out[block * BLOCK])
    return result[:count]


cdef void find_dips(const float *difference, Dip *dips, float octave_cost) noexcept nogil:
    """Fill dips[1:STATES] with the cheapest local minima, each refined by a parabola."""
    cdef int lag, i, slot, found = 0
    cdef int lags[LAGS]
    cdef float totals[LAGS]
    cdef float total = 0, slope, shift
    cdef Dip dip
    for lag in range(1, LONGEST + 1):
        total += difference[lag]
        totals[lag] = total
        lags[found] = lag  # kept only if it is a dip: a branch here would be mispredicted
        found += ((lag >= SHORTEST) & (difference[lag] < difference[lag - 1]) & (difference[lag] <= difference[lag + 1])
                  & (difference[lag] * lag < <float>0.8 * total))
    for slot in range(1, STATES):
        dips[slot] = Dip(0, 1, INFINITY)
    for i in range(found):
        lag = lags[i]
        slope = difference[lag - 1] - difference[lag + 1]
        shift = slope / (2 * ((difference[lag - 1] - difference[lag]) + (difference[lag + 1] - difference[lag])))
        dip.octave = log2f(lag + shift)
        dip.depth = max(<float>0, difference[lag] - slope * shift / 4) * lag / totals[lag]
        dip.cost = dip.depth + octave_cost * (dip.octave - <float>3.32)
        slot = STATES - 1
        if dip.cost < dips[slot].cost:
            while slot > 1 and dip.cost < dips[slot - 1].cost:
                dips[slot] = dips[slot - 1]
                slot -= 1
            dips[slot] = dip


def track(const float[::1] signal, float unvoiced_cost, float switch_cost, float jump_cost, float octave_cost):
    cdef Py_ssize_t t, frames = (signal.shape[0] - LAGS) // HOP - HOPS + 1
    if frames < 1:
        raise ValueError("the signal is shorter than one frame")
    cdef int hop, lag, state, before, best, instruction_set = kw_instruction_set()
    cdef float hops[HOPS][LAGS]
    cdef float difference[LAGS]
    cdef float totals[STATES]
    cdef float previous[STATES]
    cdef float cost, lowest
    cdef float[:, :, ::1] storage = np.zeros((frames + 1, STATES, 3), np.float32)
    cdef Dip *dips = <Dip *>&storage[1, 0, 0]
    cdef Dip *now
    cdef uint8_t[:, ::1] came_from = np.empty((frames, STATES), np.uint8)
    result = np.empty((2, frames), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        for hop in range(HOPS - 1):
            squared_differences(instruction_set, &signal[hop * HOP], HOP, hops[hop])
        for state in range(STATES):
            previous[state] = INFINITY if state else 0
        for t in range(frames):
            squared_differences(instruction_set, &signal[(t + HOPS - 1) * HOP], HOP, hops[(t + HOPS - 1) % HOPS])
            for lag in range(LAGS):
                difference[lag] = hops[0][lag] + hops[1][lag] + hops[2][lag]
            now = dips + t * STATES
            find_dips(difference, now, octave_cost)
            now[0] = Dip(0, now[1].depth, unvoiced_cost)
            for state in range(STATES):
                best, lowest = 0, previous[0] + (switch_cost if state else 0)
                for before in range(1, STATES):
                    cost = previous[before] + (
                        jump_cost * fabsf(now[state].octave - now[before - STATES].octave) if state else switch_cost
                    )
                    best = before if cost < lowest else best
                    lowest = min(cost, lowest)
                totals[state], came_from[t, state] = lowest + now[state].cost, best
            for state in range(STATES):
                previous[state] = totals[state] - totals[0]
        best = 0
        for state in range(STATES):
            best = state if previous[state] < previous[best] else best
        for t in range(frames - 1, -1, -1):
            now = dips + t * STATES + best
            out[0, t] = RATE * 2 ** -now.octave if best else 0
            out[1, t] = 1 - now.depth
            best = came_from[t, best]
    return result[0], result[1]
