"""Likelihood ratios of adapted models against the float64 oracle."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kwfast.acoustic import top_n
from kwfast.acoustic.pool import StatePool, Tokens
from kwfast.acoustic.top_n import likelihood_ratios, top_n_ratios
from kwfast.errors import InputError
from tests.acoustic import oracle
from tests.acoustic.instruction_sets import every_instruction_set  # noqa: F401


def problem(shape, frames, models):
    rng = np.random.default_rng(0)
    pool = oracle.random_pool(rng, *shape)
    adapted = pool.means + 0.2 * rng.standard_normal((models, *shape), np.float32)
    return pool, rng.normal(size=(frames, shape[2])), adapted


def plain_top_n(pool, frames, adapted, top):
    chosen = np.argsort(-oracle.gaussian_scores(pool, frames)[:, 0], axis=1, kind="stable")[:, :top]

    def mean_density(means):
        scores = oracle.gaussian_scores(replace(pool, means=means), frames)[:, 0]
        return np.logaddexp.reduce(np.take_along_axis(scores, chosen, 1), axis=1).mean()

    return np.array([mean_density(means) for means in adapted]) - mean_density(pool.means)


@pytest.mark.parametrize(
    ("gaussians", "dim", "frames", "models", "top"),
    [(1, 1, 1, 1, 5), (37, 40, 150, 3, 5), (9, 16, 70, 67, 1), (6, 13, 20, 17, 6), (11, 3, 4500, 2, 4)],
)
def test_top_n_agrees_with_the_oracle(gaussians, dim, frames, models, top):
    pool, frames, adapted = problem((1, gaussians, dim), frames, models)
    ours = top_n_ratios(pool, frames, adapted[:, 0], top=top, n_threads=1)
    assert_allclose(ours, plain_top_n(pool, frames, adapted, top), atol=2e-5)
    assert_array_equal(top_n_ratios(pool, frames, adapted[:, 0], top=top, n_threads=3), ours)


@pytest.mark.parametrize("top", [1, 2, 4, 5, 8])
def test_of_tied_gaussians_the_first_are_chosen(top):
    _, frames, adapted = problem((1, 8, 1), 40, 2)
    means = np.array([1, 0, 1, 1, 0, -1, 1, 5]).reshape(1, 8, 1)
    pool = StatePool([[1 / 7] * 7 + [0]], means, np.ones_like(means), [0.5])
    ours = top_n_ratios(pool, frames, adapted[:, 0], top=top)
    assert_allclose(ours, plain_top_n(pool, frames, adapted, top), atol=2e-5)


@pytest.mark.parametrize("batch_values", [1, 500, top_n.BATCH_VALUES])
def test_hmm_ratios_agree_with_the_oracle(monkeypatch, batch_values):
    monkeypatch.setattr(top_n, "BATCH_VALUES", batch_values)
    pool, frames, adapted = problem((9, 3, 7), 80, 5)
    tokens = oracle.random_tokens(np.random.default_rng(1), 80, 7, 8, longest=16)
    has_path = np.isfinite(oracle.log_likelihoods(pool, frames, tokens))
    assert 0 < has_path.sum() < len(tokens)
    totals = [
        oracle.log_likelihoods(replace(pool, means=means), frames, tokens)[has_path].sum()
        for means in (pool.means, *adapted)
    ]
    expected = (np.array(totals[1:]) - totals[0]) / tokens.lengths[has_path].sum()
    assert_allclose(likelihood_ratios(pool, frames, tokens, adapted), expected, atol=1e-5)


def test_no_evidence_gives_nan():
    pool, frames, adapted = problem((1, 4, 2), 2, 3)
    assert_array_equal(top_n_ratios(pool, frames[:0], adapted[:, 0]), [np.nan] * 3)
    assert_array_equal(likelihood_ratios(pool, frames, Tokens([0], [2], [0, 3], [0, 0, 0]), adapted), [np.nan] * 3)


def test_bad_input_is_refused():
    pool, frames, adapted = problem((1, 4, 2), 9, 3)
    with pytest.raises(InputError, match="top must be at least 1"):
        top_n_ratios(pool, frames, adapted[:, 0], top=0)
    with pytest.raises(InputError, match="adapted_means must have shape"):
        top_n_ratios(pool, frames, adapted[:, 0, :3])
    with pytest.raises(InputError, match="needs a GMM"):
        top_n_ratios(problem((2, 4, 2), 1, 1)[0], frames, adapted[:, 0])
    with pytest.raises(InputError, match="NaN"):
        top_n_ratios(pool, frames * np.nan, adapted[:, 0])
    with pytest.raises(InputError, match="NaN"):
        top_n_ratios(pool, frames, adapted[:, 0] * np.nan)
    with pytest.raises(InputError, match="must be finite"):
        likelihood_ratios(pool, frames, Tokens.one_state([0], [9]), adapted * np.nan)
