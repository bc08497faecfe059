"""Expected N-gram counts from a recogniser's phone lattice of a whole side."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.lattice import BREAK, NULL_LINK, count_ngrams, path_sums
from kwfast.acoustic.ngrams import DEFAULT_BEAM, MAX_SYMBOLS, Counts, Stream, check_beam, checked_tokens, key_prefixes
from kwfast.acoustic.tokens import ranges
from kwfast.errors import InputError
from kwfast.formats.slf import Lattice
from kwfast.frontend.spectrum import FRAME_RATE


def lattice_counts(
    lattice: Lattice, symbols: Mapping[str, int], spans: ArrayLike, keywords: ArrayLike, *, beam: float = DEFAULT_BEAM
) -> Counts:
    """Expected counts of `symbols`, orders 1 to 3, inside each keyword token, under the lattice's path posteriors.

    `spans` is (n, 2) frames [start, end) and `keywords` is (n,). An N-gram counts for a token if the midpoints of all
    its links lie in the span. It passes through null links, and any other label outside `symbols` breaks it. An
    occurrence is dropped unless its posterior exceeds `beam`, so 0 is exact.
    """
    spans, keywords = checked_tokens(spans, keywords)
    check_beam(beam)
    if not all(0 <= symbol < MAX_SYMBOLS for symbol in symbols.values()):
        raise InputError(f"symbol numbers must lie between 0 and {MAX_SYMBOLS - 1:,}")
    if symbols.keys().isdisjoint(lattice.labels):
        found, known = sorted(set(lattice.labels) - {""})[:5], list(symbols)[:5]
        raise InputError(f"none of the lattice's labels, such as {found}, is a known phone, such as {known}")
    n_nodes, order, forward = len(lattice.node_times), lattice.link_order, lattice.forward
    backward = path_sums(order[::-1], lattice.target, lattice.source, lattice.log_weights, n_nodes, lattice.end)
    backward -= forward[lattice.end]
    log_posteriors = forward[lattice.source] + lattice.log_weights + backward[lattice.target]
    likely = np.flatnonzero(log_posteriors > np.log(max(beam, np.finfo(float).tiny)))
    links, tokens = _links_in_spans(lattice, likely, spans)

    # Tokens may overlap, so each gets its own copy of its nodes, numbered so that every link runs to a higher one.
    ranks = len(order) + np.arange(n_nodes)  # nodes that no link leaves come last
    ranks[lattice.source[order]] = np.arange(len(order))
    ends = np.concatenate([lattice.source[links], lattice.target[links]])
    copies, renumbered = np.unique(np.tile(tokens, 2) * (len(order) + n_nodes) + ranks[ends], return_inverse=True)
    node_posteriors = np.empty(len(copies))
    node_posteriors[renumbered] = np.exp(forward + backward)[ends]

    codes = {**symbols, "": NULL_LINK}
    link_symbols = np.array([codes.get(lattice.labels[link], BREAK) for link in links.tolist()], np.int64)
    source, target = np.split(renumbered, 2)
    posteriors, prefixes = np.exp(log_posteriors[links]), key_prefixes(Stream.PHONE, keywords)[tokens]
    return Counts(*count_ngrams(source, target, link_symbols, posteriors, node_posteriors, prefixes, beam))


def _links_in_spans(lattice: Lattice, links: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of `links` whose midpoint lies in a span, with that span's index; once for each such span."""
    midpoints = (lattice.node_times[lattice.source[links]] + lattice.node_times[lattice.target[links]]) / 2
    midpoints = np.round(midpoints * FRAME_RATE, 4)  # so that 0.29 s is frame 29, and not just under it
    by_time = np.argsort(midpoints, kind="stable")
    firsts, ends = np.searchsorted(midpoints[by_time], spans).T
    return links[by_time[ranges(firsts, ends - firsts)]], np.repeat(np.arange(len(spans)), ends - firsts)
