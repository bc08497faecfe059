import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from kwfast.backend.logistic import fit_logistic
from kwfast.errors import InputError
from tests.backend.simulated import gaussian_scores


def with_ones(scores):
    return np.c_[scores, np.ones(len(scores))]


@given(prior=st.sampled_from([0.01, 0.5, 0.9]), penalty=st.sampled_from([1e-4, 0.1]), seed=st.integers(0, 99))
def test_matches_scikit_learn(prior, penalty, seed):
    scores, labels, _ = gaussian_scores(300, [2, 1, 0], 0.4, seed=seed)
    weights = np.random.default_rng(seed).random(300)
    shares = weights * np.where(labels, prior / weights[labels].sum(), (1 - prior) / weights[~labels].sum())
    oracle = LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-12).fit(scores, labels, shares)
    found = fit_logistic(with_ones(scores), labels, prior=prior, penalty=[penalty] * 3 + [0], weights=weights)
    np.testing.assert_allclose(found, [*oracle.coef_[0], oracle.intercept_[0] - logit(prior)], atol=1e-6)


@pytest.mark.parametrize("prior", [0.1, 0.5])
def test_the_output_is_a_likelihood_ratio_whatever_the_prior(prior):
    scores, labels, _ = gaussian_scores(50_000, [2], target_share=0.2)
    np.testing.assert_allclose(fit_logistic(with_ones(scores), labels, prior=prior, penalty=0), [2, 0], atol=0.05)


def test_the_centre_attracts_only_where_there_is_a_penalty():
    scores, labels, _ = gaussian_scores(500, [2, 1])
    np.testing.assert_allclose(fit_logistic(scores, labels, penalty=1e9, centre=[3, -1]), [3, -1], atol=1e-6)
    free = fit_logistic(scores, labels, penalty=0)
    np.testing.assert_allclose(fit_logistic(scores, labels, penalty=0, centre=[-1e4, 1e4]), free, atol=1e-6)


def test_repeated_empty_and_badly_scaled_features():
    scores, labels, _ = gaussian_scores(500, [2, 1])
    odd = np.c_[scores * [1e8, 1e-8], scores[:, 0], np.zeros(500)]
    expected = scores @ fit_logistic(scores, labels, penalty=0)
    np.testing.assert_allclose(odd @ fit_logistic(odd, labels, penalty=0), expected, atol=1e-6)


@pytest.mark.parametrize("penalty", [0, 1e-3])
def test_separable_trials_give_a_finite_weight(penalty):
    assert 1 < fit_logistic([[-2], [-1], [1], [3]], [0, 0, 1, 1], penalty=penalty)[0] < 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"is_target": [True, True]}, "both target and non-target"),
        ({"is_target": [1, -1]}, "true or false"),
        ({"is_target": [True]}, "each of the 2 trials"),
        ({"features": [[np.nan], [1]]}, "NaN"),
        ({"prior": 1}, "prior"),
        ({"penalty": -1}, "penalty"),
        ({"weights": [1, -1]}, "weights"),
        ({"weights": [1, 0]}, "weight above zero"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        fit_logistic(**{"features": [[1], [0]], "is_target": [True, False], "penalty": 1, **change})
