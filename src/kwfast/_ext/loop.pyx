"""Forward-backward over an open loop of sub-word HMMs, giving each token's lattice of units.

Any unit can follow any other, so one node at each frame boundary joins all paths that change unit there, and a link
is one unit from one boundary to a later one. The backward pass works in logs, where nothing underflows. It leaves the
posterior probability of each transition, so the forward pass multiplies plain probabilities, and only what is truly
negligible can underflow.
"""

cimport cython
from libc.math cimport INFINITY, expf, log
from libc.stdint cimport int64_t

from kwfast._ext.simd cimport KW_MOST_LANES, kw_instruction_set

import numpy as np

cdef extern from * nogil:
    """
    #define KW_KERNELS "loop.h"
    #include "simd.h"
    #define weigh(set, ...) KW_CHOOSE(set, weigh)(__VA_ARGS__)
    """
    void weigh(int instruction_set, const float* gaps, Py_ssize_t n, float* shares, float* excesses)

cdef double NEGLIGIBLE = 80  # nats below the alternative; exp of minus this is still a normal float


cdef packed struct Link:
    int64_t source, target, unit
    double posterior

LINK = np.dtype([("source", np.int64), ("target", np.int64), ("unit", np.int64), ("posterior", np.float64)])


cdef inline double odds(double gap) noexcept nogil:
    """exp(-gap), or exactly 0 where that is negligible or both alternatives are impossible (NaN)."""
    return expf(<float>-gap) if gap < NEGLIGIBLE else 0


@cython.final
cdef class Loop:
    """Unit u holds places `offsets[u]` to `offsets[u + 1]`, and place q emits through pool state `states[q]`."""

    cdef const int64_t[::1] offsets, states
    cdef const double[::1] log_stay, log_move  # (places,)
    cdef float[:, ::1] stays  # (frames, places) posterior of staying after a frame, given the place
    cdef double[:, ::1] enters  # (frames, units) posterior of each unit, given that one starts at the frame
    cdef double[::1] here  # (places,) scratch
    cdef float[::1] gaps, excesses  # (places,) scratch for `weigh`
    cdef int instruction_set
    cdef Link[::1] links
    cdef Py_ssize_t n_units, n_links

    def __init__(self, offsets, states, self_loops, Py_ssize_t max_frames):
        self.offsets, self.states, self.n_units = offsets, states, len(offsets) - 1
        with np.errstate(divide="ignore"):
            self.log_stay, self.log_move = np.log(self_loops), np.log1p(-self_loops)
        padded = len(states) + KW_MOST_LANES
        self.stays, self.enters = np.empty((max_frames, padded), np.float32), np.empty((max_frames, self.n_units))
        self.gaps, self.excesses = np.zeros((2, padded), np.float32)
        self.instruction_set = kw_instruction_set()
        self.here, self.links = np.empty(len(states)), np.empty(1 << 14, LINK)

    cdef bint backward(self, const float[:, ::1] emissions, double scale) noexcept nogil:
        """Fills `stays` and `enters`. False if no path fits the token."""
        cdef double* rest = &self.here[0]  # log probability of this frame and all later ones, from each place
        cdef double rest_at_node = 0, log_units = log(self.n_units), stay, move, best, total
        cdef Py_ssize_t frame, unit, place, last
        self.here[:] = -INFINITY
        for frame in reversed(range(emissions.shape[0])):
            best, total = -INFINITY, 0
            for unit in range(self.n_units):
                last = self.offsets[unit + 1] - 1
                for place in range(self.offsets[unit], last + 1):
                    stay = self.log_stay[place] + rest[place]
                    move = self.log_move[place] + (rest[place + 1] if place < last else rest_at_node)
                    self.gaps[place], rest[place] = <float>(stay - move), max(stay, move)
            weigh(self.instruction_set, &self.gaps[0], self.states.shape[0], &self.stays[frame, 0], &self.excesses[0])
            for place in range(self.states.shape[0]):
                rest[place] += self.excesses[place] + scale * emissions[frame, self.states[place]]
            for unit in range(self.n_units):
                best = max(best, rest[self.offsets[unit]])
            for unit in range(self.n_units):
                self.enters[frame, unit] = odds(best - rest[self.offsets[unit]])
                total += self.enters[frame, unit]
            if total > 0:
                for unit in range(self.n_units):
                    self.enters[frame, unit] *= 1 / total
            rest_at_node = best + log(total) - log_units
        return rest_at_node > -INFINITY

    cdef inline double advance(self, Py_ssize_t frame, Py_ssize_t unit, double entering) noexcept nogil:
        """Moves a unit's probabilities in `here` past one frame. Returns what leaves the unit."""
        cdef Py_ssize_t place
        cdef double present, moving = 0
        self.here[self.offsets[unit]] += entering
        for place in range(self.offsets[unit], self.offsets[unit + 1]):
            present = self.here[place]
            self.here[place] = present * self.stays[frame, place] + moving
            moving = present * (1 - self.stays[frame, place])
        return moving

    cdef void forward(self, double* node_posteriors, Py_ssize_t n_frames) noexcept nogil:
        cdef Py_ssize_t frame, unit
        cdef double leaving
        self.here[:] = 0
        node_posteriors[0] = 1
        for frame in range(n_frames):
            leaving = 0
            for unit in range(self.n_units):
                leaving += self.advance(frame, unit, node_posteriors[frame] * self.enters[frame, unit])
            node_posteriors[frame + 1] = leaving

    cdef int add_links(
        self, const double* node_posteriors, Py_ssize_t n_frames, Py_ssize_t first_node, double beam
    ) except -1 nogil:
        """Follows each unit from each frame where it may start, until no more than `beam` of it remains."""
        cdef Py_ssize_t start, frame, unit, place
        cdef double entering, remaining, leaving
        for start in range(n_frames):
            for unit in range(self.n_units):
                remaining = entering = node_posteriors[start] * self.enters[start, unit]
                if not entering > beam:
                    continue
                if self.n_links + n_frames > self.links.shape[0]:
                    with gil:
                        self.links = np.resize(self.links, 2 * self.links.shape[0] + n_frames)
                for place in range(self.offsets[unit], self.offsets[unit + 1]):
                    self.here[place] = 0
                for frame in range(start, n_frames):
                    leaving = self.advance(frame, unit, entering)
                    self.links[self.n_links] = Link(first_node + start, first_node + frame + 1, unit, leaving)
                    self.n_links += leaving > beam
                    entering = remaining = 0
                    for place in range(self.offsets[unit], self.offsets[unit + 1]):
                        remaining += self.here[place]
                    if not remaining > beam:
                        break
        return 0


def loop_lattices(
    const float[:, ::1] emissions, const int64_t[::1] lengths, offsets, states, self_loops, double scale, double beam
):
    """The lattices of tokens whose (frames, pool states) `emissions` lie back to back. Callers check the indices.

    `states` and `self_loops` hold one value for each place, as `Loop` describes. A token of n frames takes the next
    n + 1 node numbers. Returns the links whose posterior exceeds `beam`, and every node's exact posterior.
    """
    cdef Loop loop = Loop(offsets, states, self_loops, np.max(lengths, initial=0))
    cdef double[::1] node_posteriors = np.zeros(emissions.shape[0] + lengths.shape[0])
    cdef Py_ssize_t token, start = 0
    with nogil:
        for token in range(lengths.shape[0]):
            if loop.backward(emissions[start : start + lengths[token]], scale):
                loop.forward(&node_posteriors[start + token], lengths[token])
                loop.add_links(&node_posteriors[start + token], lengths[token], start + token, beam)
            start += lengths[token]
    return np.asarray(loop.links)[: loop.n_links], np.asarray(node_posteriors)
