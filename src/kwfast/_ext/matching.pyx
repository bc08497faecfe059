"""Finding stretches in which two fingerprints agree. frontend/fingerprint.py describes the codes."""

cimport cython
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from kwfast._ext.signal_memory cimport aligned_floats
from kwfast._ext.simd cimport kw_instruction_set

cdef extern from * nogil:
    """
    #define KW_KERNELS "matching.h"
    #include "simd.h"
    #define fill_patterns(set, ...) KW_CHOOSE(set, fill_patterns)(__VA_ARGS__)
    """
    enum: PATTERN_BITS, KEY_BITS, CODE_BANDS
    void fill_patterns(int instruction_set, const float *bands, Py_ssize_t frames, uint32_t *patterns, float *frailties)
    void __builtin_prefetch(const void *address)

BANDS = CODE_BANDS

cpdef enum:
    SPEECH_BIT = 30
    ANCHOR_BIT = 31

cdef enum:
    ANCHOR_SPACING = 12  # frames
    AHEAD = 6  # frames from an anchor to a second code that weeds out chance hits
    SEED_ERRORS = 13  # allowed in those two codes
    BREAK_EVEN = 12  # wrong bits in a code; unrelated ones differ in 15
    SPEECH_WEIGHT = 8  # against a pause's 1: added noise scrambles pauses, and digital silence is alike everywhere
    GLANCE = 40  # frames on either side of a seed
    PROMISING = 40  # the evidence that one side must hold
    GIVE_UP = 150 * SPEECH_WEIGHT
    MOST_REPEATS = 16  # caps the matches of one key or frame in one array, since a steady tone matches everywhere

cdef struct Anchor:
    uint32_t code, code_ahead, owner, frame

cdef struct Codes:
    const uint32_t *at
    Py_ssize_t length

cdef struct Stretch:
    int64_t owner, start, end, shift  # query[start:end] agrees with the owner's [start + shift:end + shift]
    int64_t earlier  # the number of the owner's previous stretch, or 0


def encode(const float[:, ::1] bands, const uint8_t[::1] speech):
    """The codes of (BANDS, T) energies. In each group of frames, the anchor is the speech with the most stable key."""
    cdef Py_ssize_t group, t, anchor, frames = bands.shape[1]
    if bands.shape[0] != CODE_BANDS or speech.shape[0] != frames:
        raise ValueError(f"codes need {CODE_BANDS} bands, and the speech mask one value for each frame")
    cdef int instruction_set = kw_instruction_set()
    result = aligned_floats(frames).view(np.uint32)
    cdef uint32_t[::1] codes = result
    cdef float[::1] frailties = aligned_floats(frames)
    with nogil:
        fill_patterns(instruction_set, &bands[0, 0], frames, &codes[0], &frailties[0])
        for group in range((frames + ANCHOR_SPACING - 1) // ANCHOR_SPACING):
            anchor = -1
            for t in range(group * ANCHOR_SPACING, min((group + 1) * ANCHOR_SPACING, frames)):
                if speech[t]:
                    codes[t] |= 1U << SPEECH_BIT
                    anchor = t if anchor < 0 or frailties[t] < frailties[anchor] else anchor
            if anchor >= 0:
                codes[anchor] |= 1U << ANCHOR_BIT
    return result


cdef inline int errors(uint32_t a, uint32_t b) noexcept nogil:
    cdef uint32_t x = (a ^ b) << (32 - PATTERN_BITS)
    x -= x >> 1 & 0x55555555U
    x = (x & 0x33333333U) + (x >> 2 & 0x33333333U)
    x = x + (x >> 4) & 0x0F0F0F0FU
    x += x >> 8
    return x + (x >> 16) & 0xFFU


cdef inline bint is_promising(const uint32_t *a, const uint32_t *b, int count) noexcept nogil:
    """A quick, vectorised test that rejects nearly all chance matches before the slower `extend`."""
    cdef int n, evidence = 0
    for n in range(count):
        evidence += (BREAK_EVEN - errors(a[n], b[n])) & -<int>((a[n] & b[n]) >> SPEECH_BIT & 1)
    return evidence >= PROMISING


cdef Py_ssize_t extend(
    const uint32_t *a, const uint32_t *b, int step, Py_ssize_t room, int64_t *evidence
) noexcept nogil:
    """How many frames the agreement lasts from here in one direction. Adds what its speech gained to `evidence`."""
    cdef Py_ssize_t n, reach = 0
    cdef int64_t gain, is_speech, score = 0, best = 0, in_speech = 0, best_in_speech = 0
    for n in range(room):
        gain = BREAK_EVEN - errors(a[n * step], b[n * step])
        is_speech = (a[n * step] & b[n * step]) >> SPEECH_BIT & 1
        score += gain * (1 + (SPEECH_WEIGHT - 1) * is_speech)
        in_speech += gain * is_speech
        if score > best:
            best, best_in_speech, reach = score, in_speech, n + 1
        elif score < best - GIVE_UP:
            break
    evidence[0] += best_in_speech
    return reach


cdef bint is_known(const Stretch *stretches, int64_t latest, Py_ssize_t t, Py_ssize_t shift) noexcept nogil:
    """Whether an owner's stretches already hold frame t, at about this shift or too many times."""
    cdef int holding = 0
    for _ in range(MOST_REPEATS):
        if not latest:
            break
        if t < stretches[latest].end:
            if -3 <= shift - stretches[latest].shift <= 3:
                return True
            holding += 1
        latest = stretches[latest].earlier
    return holding > MOST_REPEATS // 2


@cython.final
cdef class AnchorTable:
    """A hash table of the frames of many code arrays that have `bit` set. It refers to the arrays, and copies none."""

    cdef list views
    cdef object storage
    cdef Codes *owners
    cdef Anchor *anchors
    cdef int64_t[::1] bucket_starts
    cdef int shift

    def __cinit__(self, arrays, int bit):
        cdef const uint32_t[::1] codes
        cdef Py_ssize_t total = 0
        self.views, arrays = [], tuple(arrays)
        cdef uint8_t[::1] owners = np.empty((len(arrays) + 1) * sizeof(Codes), np.uint8)
        self.owners = <Codes *>&owners[0]
        for codes in arrays:
            self.owners[len(self.views)] = Codes(&codes[0], codes.shape[0])
            self.views.append(codes)
            total += codes.shape[0]
        self.shift = 32 - min(<int>KEY_BITS, max(1, int(total).bit_length()))
        self.bucket_starts = starts = np.zeros((1 << 32 - self.shift) + 2, np.int64)
        self.deal(bit, False)
        np.cumsum(starts, out=starts)
        cdef uint8_t[::1] anchors = np.empty((starts[len(starts) - 1] + 1) * sizeof(Anchor), np.uint8)
        self.anchors = <Anchor *>&anchors[0]
        self.storage = owners, anchors
        self.deal(bit, True)
        self.drop_repeats()

    cdef inline uint32_t bucket(self, uint32_t code) noexcept nogil:
        return <uint32_t>(code * 0x9E3779B1U << (32 - KEY_BITS)) >> self.shift

    cdef void deal(self, int bit, bint place) noexcept:
        """One of a counting sort's two passes: size the buckets, or fill them."""
        cdef Py_ssize_t owner, t, count = len(self.views)
        cdef const uint32_t *codes
        cdef int64_t *cursor
        with nogil:
            for owner in range(count):
                codes = self.owners[owner].at
                for t in range(self.owners[owner].length - AHEAD):
                    if codes[t] >> bit & 1:
                        cursor = &self.bucket_starts[self.bucket(codes[t]) + 2 - place]
                        if place:
                            self.anchors[cursor[0]] = Anchor(codes[t], codes[t + AHEAD], owner, t)
                        cursor[0] += 1

    cdef void drop_repeats(self) noexcept:
        cdef Py_ssize_t bucket, i, first, end = 0, kept = 0
        with nogil:
            for bucket in range(self.bucket_starts.shape[0] - 2):
                first, end = end, self.bucket_starts[bucket + 1]
                for i in range(first, end):
                    self.anchors[kept] = self.anchors[i]
                    kept += (kept - self.bucket_starts[bucket] < MOST_REPEATS
                             or self.anchors[kept - MOST_REPEATS].owner != self.anchors[i].owner)
                self.bucket_starts[bucket + 1] = kept

    cdef bint grow(self, Codes query, Py_ssize_t t, Anchor anchor, int enough, Stretch *stretch) noexcept nogil:
        """Grow a stretch both ways from a seed. True if it holds `enough` evidence."""
        cdef Codes other = self.owners[anchor.owner]
        cdef Py_ssize_t at = anchor.frame, before = min(t, at), after = min(query.length - t, other.length - at)
        cdef int behind = min(before, <Py_ssize_t>GLANCE), ahead = min(after, <Py_ssize_t>GLANCE)
        cdef int64_t evidence = 0
        if not (is_promising(query.at + t, other.at + at, ahead)
                or is_promising(query.at + t - behind, other.at + at - behind, behind)):
            return False
        stretch.owner, stretch.shift = anchor.owner, at - t
        stretch.start = t - extend(query.at + t - 1, other.at + at - 1, -1, before, &evidence)
        stretch.end = t + extend(query.at + t, other.at + at, 1, after, &evidence)
        return evidence >= enough

    def search(self, const uint32_t[::1] query, int enough):
        """Rows (owner, start, end, shift) of the stretches with `enough` evidence."""
        cdef int64_t[:, ::1] rows = np.zeros((64, 5), np.int64)
        cdef int64_t[::1] latest = np.zeros(len(self.views), np.int64)
        cdef Stretch *stretches = <Stretch *>&rows[0, 0]
        cdef Py_ssize_t t, i, count = 1
        cdef uint32_t bucket
        cdef Anchor anchor
        with nogil:
            for t in range(query.shape[0] - AHEAD):
                __builtin_prefetch(&self.bucket_starts[self.bucket(query[t + AHEAD])])
                __builtin_prefetch(self.anchors + self.bucket_starts[self.bucket(query[t + 2])])
                if not query[t] >> SPEECH_BIT & 1:
                    continue
                bucket = self.bucket(query[t])
                for i in range(self.bucket_starts[bucket], self.bucket_starts[bucket + 1]):
                    anchor = self.anchors[i]
                    if (
                        errors(query[t], anchor.code) + errors(query[t + AHEAD], anchor.code_ahead) > SEED_ERRORS
                        or is_known(stretches, latest[anchor.owner], t, anchor.frame - t)
                        or not self.grow(Codes(&query[0], query.shape[0]), t, anchor, enough, stretches + count)
                    ):
                        continue
                    stretches[count].earlier, latest[anchor.owner] = latest[anchor.owner], count
                    count += 1
                    if count == rows.shape[0]:
                        with gil:
                            rows = np.concatenate([rows, rows])
                            stretches = <Stretch *>&rows[0, 0]
        return np.asarray(rows)[1:count, :4]
