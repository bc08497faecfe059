from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.acoustic.lattice_counts import lattice_counts
from kwfast.acoustic.ngrams import MAX_KEYWORDS, MAX_SYMBOLS, Stream
from kwfast.errors import InputError
from kwfast.formats.slf import Lattice, read_slf
from tests.acoustic.ngram_oracle import as_dict, assert_counts, assert_pruned, expected_counts

SYMBOLS = {"a": 0, "b": 1, "c": MAX_SYMBOLS - 1}


def random_lattice(seed, n_nodes=8, n_extra=12, labels=("a", "b", "c", "", "", "noise")):
    """Shuffled ids and links, some of no duration; one node is a dead end, and the start does not lead to another."""
    rng = np.random.default_rng(seed)
    pairs = [(node, node + 1) for node in range(n_nodes - 1)] + [(1, n_nodes), (n_nodes + 1, 3)]
    pairs += [sorted(rng.choice(n_nodes, 2, replace=False)) for _ in range(n_extra)]
    times = np.cumsum(rng.integers(0, 8, n_nodes)) / 100
    ids = rng.permutation(n_nodes + 2)
    source, target = ids[rng.permutation(pairs)].T
    names = ("a", *map(str, rng.choice(labels, len(pairs) - 1)))
    times = np.append(times, [1, 0])[np.argsort(ids)]
    return Lattice(times, source, target, names, rng.normal(0, 2, len(pairs)), ids[0], ids[n_nodes - 1])


def paths_from(lattice, node):
    if node == lattice.end:
        return [[]]
    leaving = np.flatnonzero(lattice.source == node)
    return [[link, *rest] for link in leaving for rest in paths_from(lattice, lattice.target[link])]


def by_enumeration(lattice, symbols, spans, keywords):
    frames = np.rint(100 * lattice.node_times)
    midpoints = (frames[lattice.source] + frames[lattice.target]) / 2
    total = Counter()
    for (start, end), keyword in zip(spans, keywords, strict=True):
        paths = []
        for path in paths_from(lattice, lattice.start):
            inside = [lattice.labels[link] for link in path if start <= midpoints[link] < end]
            paths.append(([symbols.get(label) for label in inside if label], lattice.log_weights[path].sum()))
        total.update(expected_counts(Stream.PHONE, keyword, paths))
    return total


@given(st.integers(0, 10**6))
def test_counts_match_enumerated_paths(seed):
    lattice = random_lattice(seed)
    spans, keywords = [(12, 40), (0, 12), (5, 20), (0, 99), (7, 7)], [0, 0, 3, MAX_KEYWORDS - 1, 4]
    counts = lattice_counts(lattice, SYMBOLS, spans, keywords, beam=0)
    assert_counts(counts, by_enumeration(lattice, SYMBOLS, spans, keywords))


@pytest.mark.parametrize("name", ["words_on_links", "words_on_nodes"])
def test_real_lattices_whose_weights_would_underflow(shared, name):
    lattice = read_slf(shared / f"samples/htk_slf/{name}.slf")
    symbols = {label: index for index, label in enumerate(sorted(set(lattice.labels))) if label.islower()}
    expected = by_enumeration(lattice, symbols, [(0, 300)], [1])
    assert max(value for (_, _, ngram), value in expected.items() if len(ngram) == 3) > 0.5
    assert_counts(lattice_counts(lattice, symbols, [(0, 300)], [1], beam=0), expected)


def test_null_links_join_and_unknown_labels_break():
    labels = ("a", "", "", "b", "noise", "a")
    lattice = Lattice(np.arange(7) / 10, np.arange(6), np.arange(1, 7), labels, np.zeros(6), 0, 6)
    counts = as_dict(lattice_counts(lattice, SYMBOLS, [(0, 60)], [2]))
    assert counts == {(Stream.PHONE, 2, (0,)): 2, (Stream.PHONE, 2, (1,)): 1, (Stream.PHONE, 2, (0, 1)): 1}


def test_a_midpoint_on_a_boundary_belongs_to_the_later_token():
    lattice = Lattice([0.0, 0.58], [0], [1], ("a",), [0], 0, 1)
    assert as_dict(lattice_counts(lattice, SYMBOLS, [(0, 29), (29, 58)], [0, 1])) == {(Stream.PHONE, 1, (0,)): 1}


def test_the_beam_keeps_counts_sparse():
    symbols = {letter: index for index, letter in enumerate("abcdefghijklmnopqrst")}
    lattice = random_lattice(0, n_extra=150, labels=[*symbols, ""])
    pruned, exact = (lattice_counts(lattice, symbols, [(0, 99)], [0], beam=beam) for beam in (1e-3, 0))
    assert_pruned(pruned, exact, least_share=0.8)


def test_no_tokens_give_no_counts():
    assert as_dict(lattice_counts(random_lattice(0), SYMBOLS, [], [])) == {}


@pytest.mark.parametrize(
    ("symbols", "beam", "message"),
    [({"A": 0}, 0, "none of the lattice's labels"), ({"a": MAX_SYMBOLS}, 0, "symbol numbers"), (SYMBOLS, 10, "beam")],
)
def test_bad_settings_are_refused(symbols, beam, message):
    with pytest.raises(InputError, match=message):
        lattice_counts(random_lattice(0), symbols, [(0, 9)], [0], beam=beam)
