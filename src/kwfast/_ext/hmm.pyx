"""Hands arrays to the HMM kernels. kwfast.acoustic checks shapes and indices first; nothing here does."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint32_t

from kwfast._ext.simd cimport KW_MOST_LANES, kw_instruction_set

import numpy as np

from kwfast.errors import InputError

cdef extern from "hmm_team.h" nogil:
    enum: BLOCK
    ctypedef enum Task: EMISSIONS, FORWARD, VITERBI, BAUM_WELCH, ALIGNED, TOP_N
    ctypedef enum Status: FINE, BAD_FRAME, NO_MEMORY, INTERRUPTED

    ctypedef struct Frames:
        const char *data
        const char *end
        Py_ssize_t row_step, column_step
        bint is_double

    ctypedef struct Pool:
        Py_ssize_t states, gaussians, dim
        const float *scales
        const float *shifts
        const float *constants
        const float *centre
        const double *stay
        const double *leave

    ctypedef struct Job:
        Task task
        Pool pool
        Frames frames
        Py_ssize_t chunks, longest_chain, largest_lattice, models, top
        const int64_t *bounds
        const int64_t *starts
        const int64_t *lengths
        const int64_t *first_positions
        const int64_t *chain_offsets
        const int32_t *chains
        const int64_t *queue
        const int64_t *state_ends
        const int64_t *order
        const int64_t *ordered_frames
        const float *slopes
        const float *offsets
        const float *means
        const float *adapted_means
        double *likelihoods
        int32_t *path
        float *densities
        double *terms
        double *occupancy
        double *first_order
        double *second_order
        int instruction_set, status
        int (*check_signals)() except -1 nogil

    void run_job(Job *job, int threads)

cdef extern from *:
    """
    #define raise_pending() (PyErr_Occurred() ? -1 : 0)
    """
    int raise_pending() except -1

# A chunk is one thread's unit of work: long enough that merging its sums is cheap, and short enough to sum in float32.
cdef int64_t CHUNK_FRAMES = 2048

# From its high bits down, a token's place in the queue is decided by a hash of its chain, its length, and its number.
cdef enum:
    LENGTH_BITS = 12
    NUMBER_BITS = 35


cdef int check_signals() except -1 nogil:
    with gil:
        return PyErr_CheckSignals()


cdef void *address(array, dtype) except? NULL:
    """Of a C-contiguous array that the caller keeps alive, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    if array.dtype != dtype:
        raise TypeError(f"expected {dtype.__name__}, not {array.dtype}")
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void *data = view.buf
    PyBuffer_Release(&view)
    return data


cdef Frames describe(frames) except *:
    cdef Py_buffer view
    cdef Frames described
    PyObject_GetBuffer(frames, &view, PyBUF_STRIDES)
    described.data = <const char *> view.buf
    described.row_step, described.column_step = view.strides[0], view.strides[1]
    described.is_double = view.itemsize == sizeof(double)
    described.end = described.data + view.itemsize
    for axis in range(2):
        described.end += max(0, (view.shape[axis] - 1) * view.strides[axis])
    PyBuffer_Release(&view)
    return described


cdef class Call:
    """One pass over frames. Name the outputs that are wanted, then run it with one of the other methods."""

    cdef Job job
    cdef int threads
    cdef list kept

    def __init__(self, pool, frames, int threads):
        self.threads, self.kept = threads, [frames]
        self.job.instruction_set, self.job.check_signals = kw_instruction_set(), check_signals
        self.job.frames = describe(frames)
        cdef Pool *packed = &self.job.pool
        packed.states, packed.gaussians, packed.dim = pool.scales.shape
        packed.scales = <float *> self.keep(pool.scales, np.float32)
        packed.shifts = <float *> self.keep(pool.shifts, np.float32)
        packed.constants = <float *> self.keep(pool.constants, np.float32)
        packed.centre = <float *> self.keep(pool.centre, np.float32)
        packed.stay = <double *> self.keep(pool.stay, np.float64)
        packed.leave = <double *> self.keep(pool.leave, np.float64)

    cdef void *keep(self, array, dtype) except? NULL:
        self.kept.append(array)
        return address(array, dtype)

    def want_sums(self, occupancy, first_order, second_order):
        self.job.occupancy = <double *> self.keep(occupancy, np.float64)
        self.job.first_order = <double *> self.keep(first_order, np.float64)
        self.job.second_order = <double *> self.keep(second_order, np.float64)

    def want_terms(self, slopes, offsets, terms):
        self.job.slopes = <float *> self.keep(slopes, np.float32)
        self.job.offsets = <float *> self.keep(offsets, np.float32)
        self.job.terms = <double *> self.keep(terms, np.float64)

    def want_path(self, path):
        self.job.path = <int32_t *> self.keep(path, np.int32)

    def emit(self, densities):
        self.job.densities = <float *> self.keep(densities, np.float32)
        self.run(EMISSIONS, even_bounds(len(self.kept[0]), CHUNK_FRAMES))

    def follow_chains(self, tokens):
        """Each token's log-likelihood: by Viterbi if a path is wanted, else by all paths."""
        cdef Job *job = &self.job
        cdef Py_ssize_t count = len(tokens.starts), i, token, states, span, chunks = 0, frames = 0, alike = 0
        likelihoods, bounds = np.empty(count), np.zeros(count + 1, np.int64)
        job.likelihoods = <double *> self.keep(likelihoods, np.float64)
        self.take(tokens)
        cdef int64_t *queue = self.sorted_keys(count)
        cdef int64_t *ends = <int64_t *> address(bounds, np.int64)
        cdef int64_t chain_hash, hash_before = -1
        with nogil:
            for i in range(count):
                chain_hash = queue[i] >> (NUMBER_BITS + LENGTH_BITS)
                token = queue[i] & ((<int64_t> 1 << NUMBER_BITS) - 1)
                alike = alike + 1 if chain_hash == hash_before else 0
                if frames >= (4 if alike % KW_MOST_LANES else 1) * CHUNK_FRAMES:  # avoid splitting a bunch
                    chunks, frames, alike = chunks + 1, 0, 0
                queue[i], ends[chunks + 1], hash_before = token, i + 1, chain_hash
                frames += job.lengths[token]
                states = job.chain_offsets[token + 1] - job.chain_offsets[token]
                span = job.lengths[token] - states + 1
                if span > 0:
                    job.longest_chain = max(job.longest_chain, states)
                    job.largest_lattice = max(job.largest_lattice, states * (span + BLOCK))
        job.queue, chunks = queue, chunks + (count > 0)
        self.run(VITERBI if job.path else BAUM_WELCH if job.occupancy or job.terms else FORWARD, bounds[: chunks + 1])
        return likelihoods

    def follow_alignment(self, tokens, alignment):
        """Returns the frames' total log-density, how many frames and separate stays each state has, and how many
        tokens have any. `alignment` must stay unchanged."""
        cdef Job *job = &self.job
        cdef Py_ssize_t count = len(tokens.starts), token, position, place, shift, aligned_tokens = 0
        cdef int32_t state, before
        cdef bint is_aligned
        self.take(tokens)
        cdef const int32_t *states = <int32_t *> self.keep(alignment, np.int32)
        held, visits = np.zeros(job.pool.states, np.int64), np.zeros(job.pool.states, np.int64)
        cdef int64_t *frame_counts = <int64_t *> address(held, np.int64)
        cdef int64_t *visit_counts = <int64_t *> address(visits, np.int64)
        with nogil:
            for token in range(count):
                before, is_aligned = -1, False
                for position in range(job.first_positions[token], job.first_positions[token + 1]):
                    state = states[position]
                    if state >= 0:
                        frame_counts[state] += 1
                        visit_counts[state] += state != before
                        is_aligned = True
                    before = state
                aligned_tokens += is_aligned

        cdef int64_t *cursors = <int64_t *> self.keep(np.empty(job.pool.states, np.int64), np.int64)
        cdef int64_t total = 0
        for state in range(job.pool.states):
            cursors[state], total = total, total + frame_counts[state]
        cdef int64_t *order = <int64_t *> self.keep(np.empty(total, np.int64) if job.terms else None, np.int64)
        cdef int64_t *frames = <int64_t *> self.keep(np.empty(total, np.int64), np.int64)
        with nogil:
            for token in range(count):
                shift = job.starts[token] - job.first_positions[token]
                for position in range(job.first_positions[token], job.first_positions[token + 1]):
                    state = states[position]
                    if state >= 0:
                        place = cursors[state]
                        frames[place], cursors[state] = position + shift, place + 1
                        if order:
                            order[place] = position
        job.order, job.ordered_frames, job.state_ends = order, frames, cursors
        bounds = even_bounds(total, CHUNK_FRAMES)
        densities = np.empty(len(bounds) - 1)
        job.likelihoods = <double *> self.keep(densities, np.float64)
        self.run(ALIGNED, bounds)
        return densities.sum(), held, visits, aligned_tokens

    def score_top_n(self, padded_means, adapted_means, Py_ssize_t top):
        """Each adapted model's log-likelihood ratio, summed over the frames."""
        bounds = even_bounds(len(self.kept[0]), max(BLOCK, CHUNK_FRAMES * 6 // (top + 1)))
        ratios = np.zeros((len(bounds) - 1, len(adapted_means)))
        self.job.models, self.job.top = len(adapted_means), top
        self.job.means = <float *> self.keep(padded_means, np.float32)
        self.job.adapted_means = <float *> self.keep(adapted_means, np.float32)
        self.job.likelihoods = <double *> self.keep(ratios, np.float64)
        self.run(TOP_N, bounds)
        return ratios.sum(0)

    cdef int64_t *sorted_keys(self, Py_ssize_t count) except? NULL:
        """Keys that bring together the tokens of each chain, the longest first."""
        keys = np.empty(count, np.int64)
        cdef int64_t *key = <int64_t *> self.keep(keys, np.int64)
        cdef int64_t token, place, shortness
        cdef uint32_t chain_hash
        with nogil:
            for token in range(count):
                chain_hash = 0
                for place in range(self.job.chain_offsets[token], self.job.chain_offsets[token + 1]):
                    chain_hash = (chain_hash + self.job.chains[place] + 1U) * 2654435769U
                shortness = max((1 << LENGTH_BITS) - 1 - self.job.lengths[token], 0)
                key[token] = (<int64_t> (chain_hash >> 16) << LENGTH_BITS | shortness) << NUMBER_BITS | token
        keys.sort()
        return key

    cdef take(self, tokens):
        self.job.starts = <int64_t *> self.keep(tokens.starts, np.int64)
        self.job.lengths = <int64_t *> self.keep(tokens.lengths, np.int64)
        self.job.first_positions = <int64_t *> self.keep(tokens.first_positions, np.int64)
        self.job.chain_offsets = <int64_t *> self.keep(tokens.chain_offsets, np.int64)
        self.job.chains = <int32_t *> self.keep(tokens.chains, np.int32)

    cdef run(self, Task task, bounds):
        self.job.task, self.job.chunks = task, len(bounds) - 1
        self.job.bounds = <int64_t *> self.keep(bounds, np.int64)
        with nogil:
            run_job(&self.job, self.threads)
        raise_pending()
        if self.job.status == NO_MEMORY:
            raise MemoryError
        if self.job.status == BAD_FRAME:
            what = "frames or adapted means" if task == TOP_N else "frames"
            raise InputError(f"the {what} hold NaN, infinity or a value beyond 1e15")


cdef even_bounds(int64_t count, int64_t step):
    bounds = np.arange(0, count + step, step, dtype=np.int64)
    bounds[len(bounds) - 1] = count
    return bounds


def map_means(const float[:, ::1] means, const floating[:, ::1] occupancy, const floating[:, :, ::1] first_order,
              double tau, float[:, :, ::1] adapted):
    """(Gaussians, D), (sides, Gaussians), (sides, Gaussians, D). A Gaussian with no data keeps its very bits."""
    cdef Py_ssize_t side, m, d, dim = means.shape[1]
    cdef floating count, weight
    cdef const float *mean
    cdef const floating *total
    cdef float *result
    with nogil:
        for side in range(occupancy.shape[0]):
            for m in range(occupancy.shape[1]):
                count = occupancy[side, m]
                weight = 1 / (count + tau) if count > 0 else 0
                mean, total, result = &means[m, 0], &first_order[side, m, 0], &adapted[side, m, 0]
                for d in range(dim):
                    result[d] = <float> (mean[d] + (total[d] - count * mean[d]) * weight)
