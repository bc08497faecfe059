import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kwfast.scoring.scorer import Vectors
from kwfast.store.packing import round_rows
from kwfast.store.records import read_record, write_record


def rows_of(seed, width=9001):
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(5, (30, width)) * (rng.random((30, width)) < 0.7) * 10.0 ** rng.integers(-6, 6, (30, 1))
    rows[3] = 0
    return rows.astype(np.float32)


def through_a_file(rows, path):
    """Its size, over the array's."""
    write_record(path, "model", Vectors(rows, np.ones(1)))
    assert read_record(path, "model", Vectors).values.tobytes() == rows.tobytes()
    return path.stat().st_size / rows.nbytes


@settings(max_examples=12)
@given(
    st.integers(0, 999),
    st.integers(9000, 9004),
    st.sampled_from([(1, 1.2, 5), (2, 0.9, 3), (7, 0.5, 2), (127, 0.08, 1)]),
)
def test_rounded_rows_are_small_and_come_back_to_the_bit(tmp_path_factory, seed, width, grid):
    (most, step, in_a_byte), rows = grid, rows_of(seed, width)
    round_rows(rounded := rows.copy(), most, step)
    assert max(len(np.unique(row)) for row in rounded) <= 2 * most + 1 and not rounded[rows == 0].any()
    assert np.vecdot(rounded, rows) == pytest.approx(np.vecdot(rows, rows), rel=1e-3)
    assert through_a_file(rounded, tmp_path_factory.mktemp("rows") / "a.h5") < 1 / (4 * in_a_byte) + 0.01


@pytest.mark.parametrize("odd", [0.123, np.nan, np.inf, -0.0])
def test_nothing_is_lost_of_other_rows(tmp_path, odd):
    round_rows(rows := rows_of(0), 2, 0.9)
    rows[-1, -1] = odd
    assert through_a_file(rows, tmp_path / "a.h5") > 1


def test_half_precision_is_kept_as_such(tmp_path):
    rows = np.random.default_rng(0).normal(size=(600, 600)).astype(np.float16).astype(np.float32)
    assert through_a_file(rows, tmp_path / "a.h5") < 0.51
