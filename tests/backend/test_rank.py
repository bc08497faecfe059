import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from kwfast.acoustic.threads import INSTRUCTION_SETS
from kwfast.backend.rank import RankTable
from kwfast.errors import InputError


def counted(background, vectors, ties):
    below = (background < vectors[:, None]).sum(axis=1)
    equal = (background == vectors[:, None]).sum(axis=1)
    return (below + (equal / 2 if ties == "mid" else 0)) / len(background)


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
@given(
    size=st.sampled_from([1, 2, 15, 16, 17, 100, 255, 256, 257, 4095, 4096]),
    dimensions=st.sampled_from([1, 15, 16, 17, 70]),
    distinct=st.sampled_from([1, 3, 50, 10**6]),
    ties=st.sampled_from(["mid", "below"]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_ranks_are_counts(instruction_set, size, dimensions, distinct, ties, dtype):
    rng = np.random.default_rng(size)
    background = (rng.integers(distinct, size=(size, dimensions)) / 7).astype(dtype)
    vectors = np.vstack([(rng.integers(-1, distinct + 1, (20, dimensions)) / 7).astype(dtype), background[:5]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KWFAST_INSTRUCTION_SET", instruction_set)
        ranks = RankTable.fit(background, ties).apply(vectors, n_threads=1)
    assert ranks.dtype == dtype
    np.testing.assert_array_equal(ranks, counted(background, vectors, ties).astype(dtype))


def test_the_background_gets_its_own_average_ranks():
    background = np.random.default_rng(0).normal(size=(300, 100)).round(1)
    ranks = RankTable.fit(background).apply(background, n_threads=2)
    np.testing.assert_allclose(ranks, (rankdata(background, axis=0) - 0.5) / 300)


def test_float64_vectors_still_tie_with_a_float32_background():
    assert RankTable.fit(np.full((4, 1), 0.1, np.float32)).apply([[0.1]]) == 0.5


def test_sparse_counts_stay_sparse():
    assert RankTable.fit([[0], [0], [0], [2]], "below").apply([[0], [-0.0], [1]]).tolist() == [[0], [0], [0.75]]


def test_inputs_are_only_overwritten_on_request():
    background = np.random.default_rng(0).normal(size=(40, 33))
    vectors = background.copy()
    table = RankTable.fit(vectors)
    ranks = table.apply(vectors)
    np.testing.assert_array_equal(vectors, background)
    np.testing.assert_array_equal(table.apply(np.asfortranarray(vectors)[::2]), ranks[::2])
    assert table.apply(vectors, overwrite=True) is vectors
    np.testing.assert_array_equal(vectors, ranks)
    assert table.apply(vectors[:0]).shape == (0, 33)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RankTable.fit([[1.0], [np.nan]]), "NaN"),
        (lambda: RankTable.fit([[1.0], [-np.inf]]), "infinite"),
        (lambda: RankTable.fit(np.zeros((0, 3))), "at least one"),
        (lambda: RankTable.fit([[1.0]], "mid-rank"), "did you mean 'mid'"),
        (lambda: RankTable.fit([["a"]]), "real numbers"),
        (lambda: RankTable.fit([[1.0]]).apply([[np.nan]]), "NaN"),
        (lambda: RankTable.fit([[1.0]]).apply([[1.0, 2.0]]), "shape"),
        (lambda: RankTable(np.zeros((3, 16)), 500), "shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
