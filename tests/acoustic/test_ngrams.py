from collections import Counter

import numpy as np
import pytest

from kwfast.acoustic.lattice_counts import lattice_counts
from kwfast.acoustic.ngrams import Counts, Stream, Vocabulary
from kwfast.acoustic.prosody import pitch_counts
from kwfast.errors import InputError
from kwfast.formats.slf import Lattice
from tests.acoustic.ngram_oracle import as_dict


def said(letters, keyword=0):
    """The counts of one token that surely holds these letters."""
    nodes = np.arange(len(letters) + 1)
    lattice = Lattice(nodes / 100, nodes[:-1], nodes[1:], tuple(letters), np.zeros(len(letters)), 0, len(letters))
    return lattice_counts(lattice, {"a": 0, "b": 1, "c": 2}, [(0, len(letters))], [keyword])


def named(vocabulary, values):
    return {key: value for key, value in as_dict(Counts(vocabulary.keys, values)).items() if value}


def test_join_adds_up_many_counts():
    rng = np.random.default_rng(0)
    keys = [np.unique(rng.integers(1, 50_000, 20_000)) << 28 for _ in range(4)]
    several = [Counts(each, rng.integers(1, 9, len(each)).astype(np.float32)) for each in keys]
    expected = Counter()
    for counts in several:
        expected.update(dict(zip(counts.keys.tolist(), counts.values.tolist(), strict=True)))
    total = Counts.join(iter(several))
    assert list(zip(total.keys.tolist(), total.values.tolist(), strict=True)) == sorted(expected.items())
    assert as_dict(Counts.join([])) == {}


def test_the_vocabulary_keeps_the_most_frequent_and_ignores_the_rest():
    vocabulary = Vocabulary.fit([said("aaab"), said("abbc")], size=3)
    assert named(vocabulary, vocabulary.frequencies) == pytest.approx(
        {(Stream.PHONE, 0, (0,)): 4 / 7, (Stream.PHONE, 0, (1,)): 3 / 7, (Stream.PHONE, 0, (0, 0)): 1}
    )
    assert vocabulary.counts(Counts.join([said("cbbac"), said("aa", keyword=1)])).tolist() == [1, 2, 0]
    assert vocabulary.counts(Counts.join([])).tolist() == [0, 0, 0]


def test_vectors_are_scaled_shares_within_stream_keyword_and_order():
    pitch = pitch_counts(np.full(4, 100.0), np.arange(7), [(0, 4)], [0])
    vocabulary = Vocabulary.fit([said("aaab"), said("c", keyword=1), pitch], size=100)
    raw = np.stack([vocabulary.counts(Counts.join([said("ab"), pitch, pitch])), np.zeros(len(vocabulary))])
    vectors = vocabulary.vectors(raw)
    assert vectors.dtype == np.float32
    assert named(vocabulary, vectors[0]) == pytest.approx(
        {
            (Stream.PHONE, 0, (0,)): 0.5 / 0.75**0.5,
            (Stream.PHONE, 0, (1,)): 0.5 / 0.25**0.5,
            (Stream.PHONE, 0, (0, 1)): 3**0.5,
            (Stream.PITCH, 0, (7,)): 1,
        }
    )
    assert not vectors[1].any()


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="no N-gram"):
        Vocabulary.fit([Counts.join([])])
    with pytest.raises(InputError, match="at least 1"):
        Vocabulary.fit([said("a")], size=0)
    with pytest.raises(InputError, match=r"shape \(n, 1\)"):
        Vocabulary.fit([said("a")]).vectors(np.zeros((2, 5)))
