"""Viterbi search for a text's words in a recording, in time and memory that grow with the frames alone.

A pause may follow any word, and so may a filler, for speech that the text lacks. Scores are relative to the filler, so
waiting there is free. Only a window of words around the best path is searched. It widens while that path gains little,
as where the text has gone astray.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    LEAST_REACH = 8  # words on each side of the best path
    MOST_REACH = 1000
    BACKWARD = 4  # times less far than forward
    WIDENING = 2  # words for each frame of speech that gains nothing
    MOST_WINDOW = 5 * MOST_REACH
    BEAM = 8  # times the cost of a skip; paths so near the best stay in the window, in case that one skipped wrongly


cdef struct Path:
    double score
    int32_t link  # its last whole word, or -1
    int32_t start  # the frame at which it entered its present word


cdef struct Gap:  # the best paths that stand before a word
    Path arriving, pausing, waiting  # straight from the word before; in a pause; in the filler


cdef Path NO_PATH = Path(-INFINITY, -1, 0)
PATH = np.dtype([("score", "f8"), ("link", "i4"), ("start", "i4")])
GAP = np.dtype([(name, PATH) for name in ("arriving", "pausing", "waiting")])


cdef class WordSearch:
    """Word w passes through `chains[offsets[w]:offsets[w + 1]]`, and has at least one state. The caller checks that.

    A path pays `pause` to enter a pause, `stray` to enter the filler, and `skip` to leave out some words, with
    `each_skipped` for each of them. One that gains under `least_gain` in a frame of speech is taken to be lost.
    """

    cdef const int32_t[::1] chains
    cdef const int64_t[::1] offsets
    cdef Path[::1] inside  # each state of each word
    cdef Gap[::1] gaps
    cdef int32_t[:, ::1] links  # a word, its first frame, the frame after its last, and the link before
    cdef Py_ssize_t words, linked, frame, low, high
    cdef Py_ssize_t front, anchor  # the word that the best path has reached; and where it was when last it was not lost
    cdef double pause, stray, skip, each_skipped, least_gain, best, reach

    def __init__(self, chains, offsets, *, pause, stray, skip, each_skipped, least_gain):
        self.chains, self.offsets, self.words = chains, offsets, len(offsets) - 1
        self.pause, self.stray, self.skip, self.each_skipped = pause, stray, skip, each_skipped
        self.least_gain = least_gain
        nowhere = np.array([(-INFINITY, -1, 0)], PATH)
        self.inside, self.gaps = nowhere.repeat(len(chains)), nowhere.repeat(3 * len(offsets)).view(GAP)
        self.gaps[0].pausing.score, self.gaps[0].waiting.score = 0, -stray
        self.links = np.empty((2 * MOST_WINDOW, 4), np.int32)

    def advance(self, const float[:, ::1] densities, const float[::1] filler, const uint8_t[::1] is_speech):
        """Take in more frames: their (T, states) log-densities, of which the pause's come last, and the filler's."""
        cdef Py_ssize_t t = 0
        while t < densities.shape[0]:
            if not self.has_room():
                self.links = np.concatenate([self.links, np.empty_like(self.links)])
            with nogil:
                while t < densities.shape[0] and self.has_room():
                    self.move_window()
                    self.step(&densities[t, 0], densities[t, densities.shape[1] - 1], filler[t], is_speech[t])
                    t += 1

    def spans(self):
        """(words, 2): each one's first frame and the frame after its last, on the best path; -1 if it is left out."""
        cdef Path best = NO_PATH
        cdef Py_ssize_t word
        for word in range(self.words + 1):
            best = better(best, charged(best_in(&self.gaps[word]), self.skip if word < self.words else 0))
        spans = np.full((self.words, 2), -1, np.int32)
        cdef int32_t[:, ::1] found = spans
        cdef int64_t link = best.link
        while link >= 0:
            found[self.links[link, 0], :] = self.links[link, 1:3]
            link = self.links[link, 3]
        return spans

    cdef bint has_room(self) noexcept nogil:
        return self.linked + MOST_WINDOW <= self.links.shape[0]

    cdef void move_window(self) noexcept nogil:
        """Paths in the words and pauses that it leaves are dropped. Those in the filler wait for it to come back."""
        cdef Py_ssize_t word, state, reach = <Py_ssize_t> self.reach
        if not self.reach:
            self.anchor = self.front
        self.anchor = min(max(self.anchor, self.front - 2 * MOST_REACH), self.front + MOST_REACH)
        cdef Py_ssize_t needed = min(self.anchor - LEAST_REACH - reach // BACKWARD, self.front - LEAST_REACH)
        cdef Py_ssize_t low = max(min(self.low, needed), needed - MOST_REACH, 0)
        cdef Py_ssize_t high = min(max(self.anchor + reach, self.front) + LEAST_REACH, self.words)
        while low < needed and self.gaps[low].waiting.score < self.best - BEAM * self.skip:
            low += 1
        for word in range(self.low, self.high + 1):
            if not low <= word <= high:
                self.gaps[word].arriving = self.gaps[word].pausing = NO_PATH
            if not low <= word < high and word < self.words:
                for state in range(self.offsets[word], self.offsets[word + 1]):
                    self.inside[state] = NO_PATH
        self.low, self.high = low, high

    cdef void step(self, const float *densities, float silence, float filler, bint is_speech) noexcept nogil:
        cdef Path entering, before, ended = NO_PATH, skipping = NO_PATH
        cdef Gap *gap
        cdef Py_ssize_t word, first, size
        cdef double earlier = self.best
        cdef double margin = self.skip * self.reach / MOST_REACH / 2  # in a wide window, chance fits would fill memory
        for word in range(self.low, self.high + 1):
            gap = &self.gaps[word]
            entering = best_in(gap)
            gap.pausing = charged(better(gap.pausing, charged(gap.arriving, self.pause)), filler - silence)
            gap.arriving = NO_PATH
            if ended.score > max(gap.waiting.score, skipping.score + margin):
                self.end_word(word - 1, ended)
            if word == self.high:
                break
            before = better(entering, skipping)
            before.start = self.frame
            skipping = charged(better(skipping, charged(entering, self.skip)), self.each_skipped)
            first, size = self.offsets[word], self.offsets[word + 1] - self.offsets[word]
            ended = advanced(&self.inside[first], &self.chains[first], size, before, densities, filler)
        self.frame += 1
        self.reach += WIDENING * (is_speech - (self.best - earlier) / self.least_gain)
        self.reach = min(max(self.reach, 0), MOST_REACH)

    cdef void end_word(self, Py_ssize_t word, Path path) noexcept nogil:
        cdef int32_t *link = &self.links[self.linked, 0]
        cdef Gap *gap = &self.gaps[word + 1]
        link[0], link[1], link[2], link[3] = word, path.start, self.frame + 1, path.link
        path.link = self.linked
        self.linked += 1
        gap.arriving, gap.waiting = path, better(gap.waiting, charged(path, self.stray))
        if path.score > self.best:
            self.best, self.front = path.score, word + 1


cdef inline Path advanced(Path *paths, const int32_t *chain, Py_ssize_t size, Path entering, const float *densities,
                          float filler) noexcept nogil:
    """Move the paths in one word on by a frame, and give the one in its last state. Nothing branches on a score."""
    cdef Py_ssize_t state
    for state in range(size - 1, 0, -1):
        paths[state] = paths[state - (paths[state - 1].score > paths[state].score)]
        paths[state].score += densities[chain[state]] - filler
    paths[0] = charged(better(paths[0], entering), filler - densities[chain[0]])
    return paths[size - 1]


cdef inline Path best_in(const Gap *gap) noexcept nogil:
    return better(better(gap.arriving, gap.pausing), gap.waiting)


cdef inline Path better(Path a, Path b) noexcept nogil:
    return b if b.score > a.score else a


cdef inline Path charged(Path path, double cost) noexcept nogil:
    path.score -= cost
    return path
