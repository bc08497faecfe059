from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.acoustic.ngrams import Stream
from kwfast.acoustic.prosody import pitch_bin_edges, pitch_counts
from kwfast.errors import InputError
from tests.acoustic.ngram_oracle import assert_counts, ngrams_of

EDGES = np.arange(100.0, 240, 20)


def test_edges_share_the_voiced_steps_equally():
    means = np.random.default_rng(0).lognormal(5, 0.3, 800)
    tracks = [np.repeat(means[:300], 4), np.zeros(4000), np.append(np.repeat(means[300:], 4), 999), np.zeros(0)]
    assert np.bincount(np.digitize(means, pitch_bin_edges(iter(tracks)))).tolist() == [100] * 8


def test_a_worked_example():
    f0 = np.array([90, 90, 90, 90, 0, 0, 120, 140, 0, 0, 0, 0, 300, 300, 300, 300], np.float32)
    counts = pitch_counts(f0, EDGES, [(0, 16)], [3])
    assert_counts(counts, {(Stream.PITCH, 3, ngram): 1 for ngram in [(0,), (2,), (7,), (0, 2)]})


@given(st.integers(0, 10**6), st.integers(0, 120))
def test_counts_match_a_plain_loop(seed, length):
    rng = np.random.default_rng(seed)
    f0 = rng.uniform(80, 260, length) * (rng.random(length) < 0.5)
    spans, keywords = np.sort(rng.integers(0, 125, (6, 2))), rng.integers(0, 3, 6)
    expected = Counter()
    for (start, end), keyword in zip(spans, keywords, strict=True):
        steps = [f0[first : first + 4] for first in range(0, length - 3, 4) if start <= first + 2 < end]
        bins = [sum(step[step > 0].mean() >= EDGES) if step.any() else None for step in steps]
        expected.update((Stream.PITCH, keyword, ngram) for ngram in ngrams_of(bins))
    assert_counts(pitch_counts(f0, EDGES, spans, keywords), expected)


def test_bad_tracks_are_refused():
    with pytest.raises(InputError, match="no voiced speech"):
        pitch_bin_edges([np.zeros(40)])
    with pytest.raises(InputError, match="finite"):
        pitch_counts(np.full(8, np.nan), EDGES, [(0, 8)], [0])
