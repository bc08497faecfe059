import numpy as np
import pytest
from scipy.stats import norm
from sklearn.svm import LinearSVC

from kwfast.backend.combiners import KINDS, Combiner
from kwfast.errors import InputError
from tests.backend.simulated import gaussian_scores


def keyword_scores(trials):
    """Like those of keyword SVMs: all negative, and often absent."""
    scores, labels, _ = gaussian_scores(trials, [2, 1, 0], target_share=0.2)
    scores[np.random.default_rng(1).random(scores.shape) < 0.3] = np.nan
    return scores / 20 - 1, labels


def test_linear_is_the_mean_of_those_present():
    scores = [[1, 2, 6], [np.nan, 1, 3]]
    assert Combiner.fit("linear", scores, [True, False]).apply(scores).tolist() == [3, 2]


def test_maxent_recovers_the_evidence_of_each_decision():
    combiner = Combiner.fit("maxent", *keyword_scores(60_000))
    strong, weak = (np.log(norm.cdf(half) / norm.sf(half)) for half in (1, 0.5))
    found = combiner.apply([[-0.9, np.nan, np.nan], [5, np.nan, np.nan], [-1.1, -0.9, -0.9], [np.nan, np.nan, 0]])
    np.testing.assert_allclose(found, [strong, strong, weak - strong, 0], atol=0.08)


def test_maxent_learns_from_absence_itself():
    scores, labels, _ = gaussian_scores(4000, [0, 0])
    scores[np.random.default_rng(1).random(4000) < np.where(labels, 0.2, 0.8), 0] = np.nan
    found = Combiner.fit("maxent", scores, labels).apply([[1, 1], [np.nan, 1]])
    np.testing.assert_allclose(found, np.log([4, 1 / 4]), atol=0.2)


@pytest.mark.parametrize("first_label", [True, False])
def test_svm_matches_scikit_learn(first_label):
    scores, labels = keyword_scores(2000)
    heard = ~np.isnan(scores).all(axis=1)
    scores, labels = scores[heard], labels[heard]
    labels[0] = first_label
    combiner = Combiner.fit("svm", scores, labels)
    features = np.nan_to_num((scores - combiner.thresholds) * combiner.gains)
    oracle = LinearSVC(class_weight={True: 1, False: labels.sum() / (~labels).sum()}, tol=1e-9).fit(features, labels)
    np.testing.assert_allclose(combiner.apply(scores), oracle.decision_function(features), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_trial_without_any_keyword_has_no_score(kind):
    scores, labels = keyword_scores(500)
    combined = Combiner.fit(kind, scores, labels).apply(scores)
    np.testing.assert_array_equal(np.isnan(combined), np.isnan(scores).all(axis=1))


@pytest.mark.parametrize("kind", ["maxent", "svm"])
def test_keywords_never_heard_in_a_target_trial_give_no_evidence(kind):
    assert Combiner.fit(kind, [[np.nan], [1], [2]], [True, False, False]).apply([[7]]) == 0


def test_an_unknown_kind_is_named():
    with pytest.raises(InputError, match="did you mean 'maxent'"):
        Combiner.fit("max-ent", [[1], [0]], [True, False])
