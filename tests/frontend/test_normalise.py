import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from kwfast.errors import InputError
from kwfast.frontend.normalise import normalise
from tests.acoustic.instruction_sets import every_instruction_set  # noqa: F401
from tests.frontend import oracle


@pytest.mark.parametrize("method", ["cms", "cmvn", "warp"])
@given(count=st.integers(1, 500), width=st.integers(1, 40), share=st.sampled_from([0, 0.05, 0.8, 1]))
def test_agrees_with_the_formulas(method, count, width, share):
    rng = np.random.default_rng(count)
    frames = (rng.integers(-30, 30, (count, width)) + rng.integers(-100, 100, width)).astype(np.float32)  # with ties
    speech, before = rng.random(count) < share, frames.copy()
    expected = oracle.normalise(frames, speech, method)
    np.testing.assert_allclose(normalise(frames, speech, method), expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(frames, before)


def test_a_large_offset_costs_no_precision_in_an_hour():
    frames = np.random.default_rng(0).normal(1000, 0.5, (360_000, 2))
    result = normalise(frames, np.ones(len(frames), bool), "cmvn").astype(float)
    np.testing.assert_allclose([result.mean(axis=0), result.std(axis=0) - 1], 0, atol=1e-4)


def test_warping_makes_a_skewed_and_drifting_feature_normal():
    frames = np.random.default_rng(0).exponential(size=(3000, 1)) + np.linspace(0, 1, 3000)[:, None]
    assert kstest(normalise(frames, np.ones(3000, bool), "warp")[:, 0], "norm").statistic < 0.02


@pytest.mark.parametrize("method", ["cms", "cmvn", "warp"])
def test_constant_and_empty_features(method):
    assert not normalise(np.full((50, 3), 7.3), np.ones(50, bool), method).any()
    assert normalise(np.zeros((0, 3)), np.zeros(0, bool), method).shape == (0, 3)


def test_mistakes_are_named():
    with pytest.raises(InputError, match="cmvn"):
        normalise(np.zeros((5, 3)), np.ones(5, bool), "cmnv")
    with pytest.raises(InputError, match="4 frames"):
        normalise(np.zeros((5, 3)), np.ones(4, bool), "cms")
