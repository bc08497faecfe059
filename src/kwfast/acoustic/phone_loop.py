"""Expected N-gram counts from an open loop over sub-word HMMs, for sides that come without a lattice."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from kwfast._ext.lattice import count_ngrams
from kwfast._ext.loop import loop_lattices
from kwfast.acoustic.ngrams import DEFAULT_BEAM, MAX_SYMBOLS, Counts, Stream, check_beam, checked_tokens, key_prefixes
from kwfast.acoustic.pool import StatePool
from kwfast.acoustic.tokens import ranges
from kwfast.errors import InputError


def loop_counts(
    pool: StatePool,
    unit_chains: Sequence[Sequence[int]],
    frames: np.ndarray,
    spans: ArrayLike,
    keywords: ArrayLike,
    *,
    acoustic_scale: float = 0.2,
    beam: float = DEFAULT_BEAM,
) -> Counts:
    """Expected counts of units, orders 1 to 3, inside each keyword token of one side's (T, D) frames.

    Unit u is the left-to-right chain of pool states `unit_chains[u]`. A path fills its token with whole units, each
    equally likely to come next, so a token shorter than every unit counts for nothing. `spans` is (n, 2) frames
    [start, end) and `keywords` is (n,). Log-densities are multiplied by `acoustic_scale`; a smaller one spreads the
    counts wider. An occurrence of an N-gram is dropped unless its posterior exceeds `beam`, so 0 is exact.
    """
    spans, keywords = checked_tokens(spans, keywords)
    check_beam(beam)
    if not 0 < acoustic_scale < math.inf:
        raise InputError(f"the acoustic scale must be positive, not {acoustic_scale}")
    if spans.max(initial=0) > len(frames):
        raise InputError(f"a keyword token ends at frame {spans.max()}, but the side has {len(frames)} frames")
    offsets, states = _flat_chains(unit_chains, len(pool.self_loops))

    lengths = spans[:, 1] - spans[:, 0]
    emissions = pool.emissions(frames[ranges(spans[:, 0], lengths)], n_threads=1)
    self_loops = pool.self_loops[states].astype(np.float64)
    links, node_posteriors = loop_lattices(emissions, lengths, offsets, states, self_loops, acoustic_scale, beam)
    source, target, units, posteriors = (links[name].copy() for name in ("source", "target", "unit", "posterior"))
    prefixes = np.repeat(key_prefixes(Stream.PHONE, keywords), lengths + 1)[source]
    return Counts(*count_ngrams(source, target, units, posteriors, node_posteriors, prefixes, beam))


def _flat_chains(unit_chains: Sequence[Sequence[int]], n_states: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = [len(states) for states in unit_chains]
    if not 0 < len(sizes) <= MAX_SYMBOLS or 0 in sizes:
        raise InputError(f"the loop needs 1 to {MAX_SYMBOLS:,} units, each with at least one state")
    states = np.fromiter(chain.from_iterable(unit_chains), np.int64)
    if states.min() < 0 or states.max() >= n_states:
        raise InputError(f"a unit names a state outside the pool's {n_states}")
    return np.cumsum([0, *sizes], dtype=np.int64), states
