import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from kwfast.backend.wccn import wccn_transform, within_speaker_scatter


def test_the_scatter_is_scikit_learns_within_class_covariance_and_the_transform_whitens_it():
    rng = np.random.default_rng(0)
    speakers = rng.integers(12, size=300)
    vectors = 5 * rng.normal(size=(12, 8))[speakers] + rng.normal(size=(300, 8)) @ rng.normal(size=(8, 8))
    expected = LinearDiscriminantAnalysis(store_covariance=True).fit(vectors, speakers).covariance_
    scatter = within_speaker_scatter(vectors, speakers)
    np.testing.assert_allclose(scatter, expected / expected.diagonal().mean(), atol=1e-5)
    transform = wccn_transform(scatter)
    np.testing.assert_allclose(transform.T @ (scatter + np.eye(8)) @ transform, np.eye(8), atol=1e-5)


def test_speakers_of_one_side_each_give_no_scatter():
    assert within_speaker_scatter(np.eye(3), np.arange(3)) is None
    assert within_speaker_scatter(np.zeros((0, 3)), np.zeros(0)) is None
