from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy

from kwfast.acoustic.ngrams import Stream
from kwfast.acoustic.phone_loop import loop_counts
from kwfast.acoustic.pool import StatePool
from kwfast.errors import InputError
from tests.acoustic.ngram_oracle import as_dict, assert_counts, assert_pruned, expected_counts


def pool_at(means, self_loops):
    """One unit-variance Gaussian a state, in one dimension."""
    means = np.array(means, np.float32).reshape(-1, 1, 1)
    return StatePool(np.ones((len(means), 1), np.float32), means, np.ones_like(means), np.float32(self_loops))


def column(values):
    return np.array(values, np.float32).reshape(-1, 1)


def every_path(pool, chains, frames, scale):
    """(units, log weight) of each sequence of states that fills the frames with whole units."""
    emissions = -scale / 2 * (frames.astype(float) - pool.means[:, 0, 0]) ** 2
    stay, move = xlogy(1, pool.self_loops), np.log1p(-pool.self_loops)

    def enter(frame, units, weight):
        if frame == len(frames):
            yield units, weight
            return
        for unit in range(len(chains)):
            yield from emit(frame, [*units, unit], 0, weight - np.log(len(chains)))

    def emit(frame, units, place, weight):
        if frame == len(frames):
            return
        state = chains[units[-1]][place]
        weight += emissions[frame, state]
        if pool.self_loops[state] > 0:
            yield from emit(frame + 1, units, place, weight + stay[state])
        if place + 1 < len(chains[units[-1]]):
            yield from emit(frame + 1, units, place + 1, weight + move[state])
        else:
            yield from enter(frame + 1, units, weight + move[state])

    return list(enter(0, [], 0.0))


@given(
    st.integers(0, 10**6),
    st.sampled_from([[[0], [1, 2], [3, 1, 3]], [[0, 1], [2, 3]], [[2]], [[0, 1, 2], [3, 0]]]),
    st.sampled_from([0.1, 1.0]),
)
def test_counts_match_enumerated_paths(seed, chains, scale):
    rng = np.random.default_rng(seed)
    pool = pool_at(rng.normal(size=4), [0.3, 0, 0.6, 0.9])
    frames = column(rng.normal(size=12))
    spans, keywords = [(5, 12), (0, 5), (3, 9), (2, 3), (4, 4)], [0, 0, 999, 5, 6]
    expected = Counter()
    for (start, end), keyword in zip(spans, keywords, strict=True):
        expected.update(expected_counts(Stream.PHONE, keyword, every_path(pool, chains, frames[start:end], scale)))
    assert_counts(loop_counts(pool, chains, frames, spans, keywords, acoustic_scale=scale, beam=0), expected)


def test_a_path_that_is_thousands_of_nats_behind_still_wins_if_only_it_fits():
    pool, chains = pool_at([0, 0, 0, 0, 0, 100, 100], [0.5] * 7), [[0, 1, 2, 3, 4], [5, 6]]
    counts = loop_counts(pool, chains, column([0, 0, 0]), [(0, 3)], [0], acoustic_scale=1, beam=0)
    assert_counts(counts, {(Stream.PHONE, 0, (1,)): 1})


def test_a_long_token_is_read_off_without_underflow():
    pool, chains = pool_at([0, 30, 60, 90], [0.5] * 4), [[0, 1], [2, 3]]
    frames = column(np.tile([0, 0, 30, 60, 90, 90], 5000))
    counts = loop_counts(pool, chains, frames, [(0, len(frames))], [0], acoustic_scale=1, beam=0)
    said = {(0,): 5000, (1,): 5000, (0, 1): 5000, (1, 0): 4999, (0, 1, 0): 4999, (1, 0, 1): 4999}
    assert_counts(counts, {(Stream.PHONE, 0, ngram): count for ngram, count in said.items()}, tolerance=1e-3)


@pytest.fixture(scope="module")
def side():
    rng = np.random.default_rng(0)
    pool, frames = pool_at(rng.normal(0, 3, 90), [0.6] * 90), column(rng.normal(0, 3, 60))
    return pool, np.arange(90).reshape(30, 3).tolist(), frames, [(0, 30), (30, 45), (45, 60)], [0, 1, 1]


def test_the_beam_keeps_counts_sparse(side):
    pruned, exact = (loop_counts(*side, acoustic_scale=1, beam=beam) for beam in (1e-4, 0))
    assert_pruned(pruned, exact, least_share=0.8)


def test_each_order_has_one_fewer_in_a_long_token(side):
    counts = as_dict(loop_counts(*side[:3], [(0, 60)], [0], acoustic_scale=1, beam=0))
    totals = [sum(value for (_, _, ngram), value in counts.items() if len(ngram) == order) for order in (1, 2, 3)]
    np.testing.assert_allclose(np.diff(totals), -1, atol=1e-4)


def test_threads_agree(side):
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: as_dict(loop_counts(*side)), range(8)))
    assert results[0]
    assert all(result == results[0] for result in results)


def test_no_tokens_give_no_counts(side):
    assert as_dict(loop_counts(*side[:3], [], [])) == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unit_chains": []}, "units"),
        ({"unit_chains": [[0], []]}, "at least one state"),
        ({"unit_chains": [[2]]}, "outside the pool"),
        ({"spans": [(0, 4)]}, "ends at frame 4"),
        ({"spans": [(2, 1)]}, "ends before it starts"),
        ({"spans": [(0.0, 0.03)]}, "whole frame numbers"),
        ({"keywords": [-1]}, "keyword indices"),
        ({"keywords": [0, 1]}, "keyword indices"),
        ({"acoustic_scale": np.nan}, "acoustic scale"),
        ({"beam": -1}, "beam"),
        ({"frames": column([0, np.nan, 0])}, "NaN"),
    ],
)
def test_bad_input_is_refused(change, message):
    good = {"unit_chains": [[0, 1]], "frames": column([0, 1, 2]), "spans": [(0, 3)], "keywords": [0]}
    with pytest.raises(InputError, match=message):
        loop_counts(pool_at([0, 1], [0.5, 0.5]), **good | change)
