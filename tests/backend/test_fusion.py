from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.backend.fusion import BilinearFusion
from kwfast.errors import InputError
from tests.backend.simulated import gaussian_scores

SEPARATIONS = np.array([3.0, 2.0, 1.0])
ALL = [True] * 3


def true_weights(covariance, present, separations=SEPARATIONS):
    weights = np.zeros(3)
    weights[present] = np.linalg.solve(covariance[np.ix_(present, present)], separations[present])
    return weights


def assert_terms(terms, weights, offset=0.0):
    np.testing.assert_allclose([*terms[0], terms[1]], [*weights, offset], atol=0.13)


def test_each_class_recovers_its_own_weights_and_offset():
    near, near_labels, covariance = gaussian_scores(30_000, SEPARATIONS, 0.5)
    far, far_labels, _ = gaussian_scores(30_000, SEPARATIONS[::-1], 0.5, target_share=0.1, seed=1)
    classes = np.repeat(["near", "far"], 30_000)
    fusion = BilinearFusion.fit(np.r_[near, far - 1], np.r_[near_labels, far_labels], classes)
    far_weights = true_weights(covariance, ALL, SEPARATIONS[::-1])
    assert_terms(fusion.terms(ALL, "near"), true_weights(covariance, ALL))
    assert_terms(fusion.terms(ALL, "far"), far_weights, far_weights.sum())


@pytest.mark.parametrize("absent_in_training", [0, 0.3])
def test_every_pattern_of_absence_is_calibrated(absent_in_training):
    scores, labels, covariance = gaussian_scores(100_000, SEPARATIONS, 0.6)
    scores[np.random.default_rng(1).random(scores.shape) < absent_in_training] = np.nan
    fusion = BilinearFusion.fit(scores, labels)
    for present in map(list, product([True, False], repeat=3)):
        assert_terms(fusion.terms(present), true_weights(covariance, present))


def test_trials_that_lack_a_system_may_be_harder_for_the_others_too():
    easy, easy_labels, _ = gaussian_scores(100_000, SEPARATIONS)
    hard, hard_labels, _ = gaussian_scores(100_000, SEPARATIONS / 3, seed=1)
    hard[:, 2] = np.nan
    fusion = BilinearFusion.fit(np.r_[easy, hard], np.r_[easy_labels, hard_labels])
    assert_terms(fusion.terms(ALL), SEPARATIONS)
    assert_terms(fusion.terms([True, True, False]), [1, 2 / 3, 0])


def test_unseen_and_one_sided_classes_use_the_pooled_fuser():
    scores, labels, _ = gaussian_scores(2000, SEPARATIONS)
    classes = np.where(~labels & (np.arange(2000) < 200), "no targets", "usual")
    fusion = BilinearFusion.fit(scores, labels, classes)
    assert list(fusion.by_class) == ["usual"]
    pooled = BilinearFusion.fit(scores, labels).apply(scores)
    for name in ("no targets", "unseen"):
        np.testing.assert_allclose(fusion.apply(scores, [name] * 2000), pooled)


def test_few_speakers_are_little_evidence_however_many_their_trials():
    scores, labels, _ = gaussian_scores(200, SEPARATIONS, 0.5)
    speakers = np.arange(200) % 10
    repeated = np.tile(scores, (20, 1)), np.tile(labels, 20)
    once = BilinearFusion.fit(scores, labels, speakers=speakers).apply(scores)
    np.testing.assert_allclose(BilinearFusion.fit(*repeated, speakers=np.tile(speakers, 20)).apply(scores), once)
    assert once.std() < 0.95 * BilinearFusion.fit(*repeated).apply(scores).std()


@given(seed=st.integers(0, 999), trials=st.sampled_from([30, 400]), absent=st.sampled_from([0, 0.2, 0.7]))
def test_units_do_not_matter_and_terms_explain_the_output(seed, trials, absent):
    rng = np.random.default_rng(seed)
    scores, labels, _ = gaussian_scores(trials, SEPARATIONS, 0.5, target_share=0.5, seed=seed)
    scores[rng.random(scores.shape) < absent] = np.nan
    classes = rng.choice(["a", "b"], trials)
    fusion = BilinearFusion.fit(scores, labels, classes)
    llr = fusion.apply(scores, classes)
    rescaled = scores * [1e6, -1, 1e-6] + [0, 1000, 0]
    np.testing.assert_allclose(BilinearFusion.fit(rescaled, labels, classes).apply(rescaled, classes), llr, 1e-5, 1e-5)
    for row, name, value in zip(scores[:20], classes, llr, strict=False):
        weights, offset = fusion.terms(~np.isnan(row), name)
        assert value == pytest.approx(np.nan_to_num(row) @ weights + offset)
    assert not llr[np.isnan(scores).all(axis=1)].any()


def test_constant_missing_and_repeated_systems_add_nothing():
    scores, labels, _ = gaussian_scores(5000, [2])
    padded = np.c_[scores, scores, np.full(5000, 0.1), np.full(5000, np.nan)]
    fusion = BilinearFusion.fit(padded, labels)
    padded[:, 2:] = 50
    np.testing.assert_allclose(fusion.apply(padded), BilinearFusion.fit(scores, labels).apply(scores), atol=0.01)
    assert not BilinearFusion.fit(np.full((5000, 1), np.nan), labels).apply(scores).any()


@pytest.mark.parametrize("noise", [0, 0.1])
def test_separable_trials_from_eight_speakers_claim_modest_odds(noise):
    labels = np.arange(400) < 40
    scores = np.random.default_rng(0).normal(labels, noise)[:, None]
    low, high = BilinearFusion.fit(scores, labels, speakers=np.arange(400) % 8).apply([[0], [1]])
    assert -10 < low < -2 and 2 < high < 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": [[np.inf], [0]]}, "infinite"),
        ({"is_target": [False, False]}, "both target and non-target"),
        ({"classes": ["a"]}, "classes"),
        ({"speakers": ["a"]}, "speakers"),
        ({"shrinkage": 0}, "shrinkage"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        BilinearFusion.fit(**{"scores": [[1], [0]], "is_target": [True, False], **change})
