"""Walks over a lattice: an order for its nodes, its posteriors, and its expected N-gram counts.

Link i runs from node `source[i]` to node `target[i]`. Callers check that these are in range.
"""

cimport cython
from libc.math cimport INFINITY, exp, fabs, log
from libc.stdint cimport int64_t, uint64_t

import numpy as np

cpdef enum:
    NULL_LINK = -1  # N-grams pass through it
    BREAK = -2  # no N-gram holds it or crosses it
    SYMBOL_BITS = 14
    ORDER_SHIFT = 42  # a key is its prefix, 2 bits of order, and room for 3 symbols with the last one lowest


@cython.final
cdef class LinksByNode:
    """The links that share each node, as chains: `first[node]`, then `next[link]`, until -1."""

    cdef int64_t[::1] first, next

    def __init__(self, const int64_t[::1] nodes, Py_ssize_t n_nodes):
        self.first, self.next = np.full(n_nodes, -1, np.int64), np.empty(nodes.shape[0], np.int64)
        cdef Py_ssize_t link
        with nogil:
            for link in reversed(range(nodes.shape[0])):
                self.next[link] = self.first[nodes[link]]
                self.first[nodes[link]] = link


def sorted_links(const int64_t[::1] source, const int64_t[::1] target, Py_ssize_t n_nodes):
    """The links, each after all that lead to it. Those on or after a cycle are left out."""
    cdef LinksByNode leaving = LinksByNode(source, n_nodes)
    cdef int64_t[::1] waiting = np.bincount(target, minlength=n_nodes).astype(np.int64)
    cdef int64_t[::1] ready = np.empty(n_nodes, np.int64), order = np.empty(source.shape[0], np.int64)
    cdef Py_ssize_t node, link, n_ready = 0, n_visited = 0, n_sorted = 0
    with nogil:
        for node in range(n_nodes):
            if not waiting[node]:
                ready[n_ready] = node
                n_ready += 1
        while n_visited < n_ready:
            link = leaving.first[ready[n_visited]]
            n_visited += 1
            while link >= 0:
                order[n_sorted] = link
                n_sorted += 1
                waiting[target[link]] -= 1
                if not waiting[target[link]]:
                    ready[n_ready] = target[link]
                    n_ready += 1
                link = leaving.next[link]
    return np.asarray(order)[:n_sorted]


def path_sums(
    const int64_t[:] order,
    const int64_t[::1] source,
    const int64_t[::1] target,
    const double[::1] log_weights,
    Py_ssize_t n_nodes,
    Py_ssize_t start,
):
    """The log of the total weight of the paths from `start` to each node, given the order of `sorted_links`."""
    # A node's sum is held as exp(peak) * ratio, so that a link costs one exp, and a node one log.
    cdef double[::1] peak = np.full(n_nodes, -np.inf), ratio = np.ones(n_nodes)
    cdef Py_ssize_t step, link, node
    cdef double weight
    cdef double factors[2]  # for the lesser and the greater term: a look-up, where a branch could not be predicted
    cdef bint wins
    peak[start], factors[1] = 0, 1
    with nogil:
        for step in range(order.shape[0]):
            link = order[step]
            node = source[link]
            if ratio[node] != 1:
                peak[node] += log(ratio[node])
                ratio[node] = 1
            weight, node = peak[node] + log_weights[link], target[link]
            if weight > -INFINITY:
                wins = weight > peak[node]
                factors[0] = exp(-min(fabs(weight - peak[node]), 60))  # anything less is lost in rounding
                ratio[node] = ratio[node] * factors[not wins] + factors[wins]
                peak[node] = max(peak[node], weight)
    return np.asarray(peak) + np.log(ratio)


cdef packed struct Entry:
    int64_t key
    double value

ENTRY = np.dtype([("key", np.int64), ("value", np.float64)])


@cython.final
cdef class Tally:
    """Sums of values by positive key, in a hash table that is kept under half full."""

    cdef Entry[::1] slots
    cdef Py_ssize_t used

    def __init__(self):
        self.slots = np.zeros(1 << 14, ENTRY)

    cdef inline int add(self, int64_t key, double value) except -1 nogil:
        cdef uint64_t mask = self.slots.shape[0] - 1, mixed = <uint64_t>key * 0x9E3779B97F4A7C15ULL
        cdef uint64_t slot = ((mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL >> 32) & mask
        while self.slots[slot].key != key:
            if not self.slots[slot].key:
                self.slots[slot].key = key
                self.used += 1
                break
            slot = (slot + 1) & mask
        self.slots[slot].value += value
        if 2 * self.used > self.slots.shape[0]:
            with gil:
                self.grow()
        return 0

    cdef grow(self):
        cdef Entry[::1] old = self.slots
        cdef Py_ssize_t slot
        self.slots, self.used = np.zeros(4 * old.shape[0], ENTRY), 0
        with nogil:
            for slot in range(old.shape[0]):
                if old[slot].key:
                    self.add(old[slot].key, old[slot].value)

    def add_all(self, const int64_t[::1] keys, const float[::1] values):
        cdef Py_ssize_t index
        with nogil:
            for index in range(min(keys.shape[0], values.shape[0])):
                self.add(keys[index], values[index])

    def totals(self):
        """The keys in rising order, and their float32 sums."""
        cdef int64_t[::1] keys = np.empty(self.used + 1, np.int64)
        cdef float[::1] values = np.empty(self.used + 1, np.float32)
        cdef Py_ssize_t slot, found = 0
        with nogil:
            for slot in range(self.slots.shape[0]):
                keys[found], values[found] = self.slots[slot].key, <float>self.slots[slot].value
                found += self.slots[slot].key != 0
        order = np.argsort(keys[:found])
        return np.asarray(keys)[order], np.asarray(values)[order]


@cython.final
cdef class Neighbours:
    """For each node, the symbols that can stand next to it on one side, looking through null links.

    `entries[start[node]:stop[node]]` holds each symbol with its probability given the node, likeliest first.
    """

    cdef Entry[::1] entries
    cdef int64_t[::1] start, stop

    def __init__(
        self,
        const int64_t[::1] near,
        const int64_t[::1] far,
        const int64_t[::1] symbols,
        const double[::1] posteriors,
        const double[::1] node_posteriors,
        double beam,
        bint backwards,
    ):
        cdef Py_ssize_t n_nodes = node_posteriors.shape[0], n_symbols = np.max(symbols, initial=0) + 1
        cdef LinksByNode touching = LinksByNode(near, n_nodes)
        cdef double[::1] joint = np.zeros(n_symbols)
        cdef int64_t[::1] seen = np.empty(n_symbols + 1, np.int64)
        cdef Py_ssize_t step, node, link, index, place, symbol, n_seen, used = 0
        cdef double share
        self.entries = np.empty(near.shape[0] + n_symbols, ENTRY)
        self.start, self.stop = np.zeros(n_nodes, np.int64), np.zeros(n_nodes, np.int64)
        with nogil:
            for step in range(n_nodes):
                node = n_nodes - 1 - step if backwards else step
                link, n_seen = touching.first[node], 0
                while link >= 0:
                    if symbols[link] >= 0:
                        n_seen = gather(symbols[link], posteriors[link], &joint[0], &seen[0], n_seen)
                    elif symbols[link] == NULL_LINK:
                        for index in range(self.start[far[link]], self.stop[far[link]]):
                            share = self.entries[index].value * posteriors[link]
                            n_seen = gather(self.entries[index].key, share, &joint[0], &seen[0], n_seen)
                    link = touching.next[link]

                if used + n_seen > self.entries.shape[0]:
                    with gil:
                        self.entries = np.resize(self.entries, 2 * self.entries.shape[0])
                self.start[node] = used
                for index in range(n_seen):
                    symbol = seen[index]
                    if joint[symbol] > beam:
                        share, place = joint[symbol] / node_posteriors[node], used
                        while place > self.start[node] and self.entries[place - 1].value < share:
                            self.entries[place] = self.entries[place - 1]
                            place -= 1
                        self.entries[place] = Entry(symbol, share)
                        used += 1
                    joint[symbol] = 0
                self.stop[node] = used


cdef inline Py_ssize_t gather(
    int64_t symbol, double posterior, double* joint, int64_t* seen, Py_ssize_t n_seen
) noexcept nogil:
    """Adds to a symbol's posterior, and lists the symbol if it is new. Returns the length of the list."""
    if not posterior > 0:
        return n_seen
    seen[n_seen] = symbol
    n_seen += joint[symbol] == 0
    joint[symbol] += posterior
    return n_seen


def count_ngrams(
    const int64_t[::1] source,
    const int64_t[::1] target,
    const int64_t[::1] symbols,
    const double[::1] posteriors,
    const double[::1] node_posteriors,
    const int64_t[::1] prefixes,
    double beam,
):
    """Expected counts of orders 1 to 3, as sorted keys and values. Each link must run to a higher node.

    What comes before a node and what comes after it are independent, given the node. So the posterior of "a, this
    link, c" is the link's, times that of a before its source, times that of c after its target. Such terms are dropped
    unless they exceed `beam`. `prefixes` holds the high bits of each link's keys.
    """
    cdef Neighbours before = Neighbours(target, source, symbols, posteriors, node_posteriors, beam, False)
    cdef Neighbours after = Neighbours(source, target, symbols, posteriors, node_posteriors, beam, True)
    cdef Tally tally = Tally()
    cdef Py_ssize_t link, left, right
    cdef int64_t pair, one_order = <int64_t>1 << ORDER_SHIFT
    cdef double of_pair, of_triple
    with nogil:
        for link in range(source.shape[0]):
            if symbols[link] < 0:
                continue
            tally.add(prefixes[link] | one_order | symbols[link], posteriors[link])
            for left in range(before.start[source[link]], before.stop[source[link]]):
                of_pair = before.entries[left].value * posteriors[link]
                if not of_pair > beam:
                    break
                pair = before.entries[left].key << SYMBOL_BITS | symbols[link]
                tally.add(prefixes[link] | 2 * one_order | pair, of_pair)
                for right in range(after.start[target[link]], after.stop[target[link]]):
                    of_triple = of_pair * after.entries[right].value
                    if not of_triple > beam:
                        break
                    tally.add(
                        prefixes[link] | 3 * one_order | pair << SYMBOL_BITS | after.entries[right].key, of_triple
                    )
    return tally.totals()


def sequence_ngrams(const int64_t[::1] symbols, const int64_t[:, ::1] spans, const int64_t[::1] prefixes):
    """The key of every N-gram of orders 1 to 3 in each (start, end) span of one sequence, which BREAK may interrupt."""
    cdef Py_ssize_t span, place, room = 0, found = 0
    cdef int64_t order, longest, recent
    for span in range(spans.shape[0]):
        room += 3 * (spans[span, 1] - spans[span, 0])
    keys = np.empty(room, np.int64)
    cdef int64_t[::1] key = keys
    with nogil:
        for span in range(spans.shape[0]):
            longest = 0
            for place in range(spans[span, 0], spans[span, 1]):
                longest, recent = 0 if symbols[place] == BREAK else min(longest + 1, 3), 0
                for order in range(1, longest + 1):
                    recent |= symbols[place + 1 - order] << SYMBOL_BITS * (order - 1)
                    key[found] = prefixes[span] | order << ORDER_SHIFT | recent
                    found += 1
    return keys[:found]
