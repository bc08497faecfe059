import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.acoustic.tokens import Tokens
from kwfast.errors import InputError
from tests.acoustic import oracle

records = st.lists(
    st.tuples(st.integers(0, 50), st.integers(0, 9), st.lists(st.integers(0, 7), max_size=4)), max_size=6
)


def tokens_of(records):
    starts, lengths, chains = ([record[field] for record in records] for field in range(3))
    return Tokens(starts, lengths, np.cumsum([0, *map(len, chains)]), [state for chain in chains for state in chain])


def records_of(tokens):
    chains = [chain.tolist() for chain in np.split(tokens.chains, tokens.chain_offsets[1:])[:-1]]
    return list(zip(tokens.starts.tolist(), tokens.lengths.tolist(), chains, strict=True))


@given(records, records)
def test_joining_shifts_each_part(first, second):
    joined = Tokens.join([tokens_of(first), tokens_of(second)], [0, 100])
    assert records_of(joined) == first + [(start + 100, length, chain) for start, length, chain in second]


@given(records)
def test_taking_by_slice_index_or_mask(records):
    tokens, each = tokens_of(records), np.arange(len(records))
    assert records_of(tokens.take(slice(1, 4))) == records[1:4]
    assert records_of(tokens.take(each[::-1])) == records[::-1]
    assert records_of(tokens.take(each % 2 == 0)) == records[::2]


@given(records)
def test_values_for_each_frame_come_one_token_after_another(records):
    tokens, spans = tokens_of(records), [range(start, start + length) for start, length, _ in records]
    assert tokens.frame_indices().tolist() == [frame for span in spans for frame in span]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (([-1], [3], [0, 1], [0]), "starts must lie"),
        (([0, 1], [3], [0, 1], [0]), "starts must have shape"),
        (([0], [3.5], [0, 1], [0]), "whole numbers"),
        (([0], [3], [0, 1], [-1]), "chains must lie"),
        (([0], [3], [0, 1], [2**32]), "chains must lie"),
        (([0], [3], [0, 2], [0]), "chain_offsets must rise"),
        (([0, 0], [3, 3], [0, 2, 1], [0]), "chain_offsets must rise"),
        (([0], [10**8], [0, 3], [0, 1, 2]), "split it"),
    ],
)
def test_malformed_tokens_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        Tokens(*fields)


def test_nothing_reaches_past_the_frames_or_the_states():
    pool, frames = oracle.random_pool(np.random.default_rng(0), 2, 1, 1), np.zeros((5, 1))
    with pytest.raises(InputError, match="need 6 frames, and there are 5"):
        pool.viterbi(frames, Tokens.one_chain([3], [3], 2))
    with pytest.raises(InputError, match="need 3 states, and there are 2"):
        pool.viterbi(frames, Tokens.one_chain([0], [3], 3))
    for alignment, message in (([0, 2], "between -1 and 1"), ([0], "must have shape"), ("vitebri", "'viterbi'")):
        with pytest.raises(InputError, match=message):
            pool.statistics(frames, Tokens.one_state([0], [2]), alignment=alignment)
