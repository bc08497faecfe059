import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from kwfast import NAP, RankNormalizer


@parametrize_with_checks([RankNormalizer(), NAP(corank=1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_removes_a_shared_channel():
    rng = np.random.default_rng(0)
    speakers = np.repeat(list("abcdefghij"), 6)
    voices = np.repeat(rng.normal(size=(10, 200)), 6, axis=0)
    vectors = voices + np.outer(rng.normal(0, 0.7, 60), rng.normal(size=200))

    def spread_within_speakers(values):
        return values.reshape(10, 6, -1).var(axis=1).mean(axis=0).sum() / values.var(axis=0).sum()

    assert spread_within_speakers(RankNormalizer().fit_transform(vectors)) > 0.2
    assert spread_within_speakers(make_pipeline(RankNormalizer(), NAP(1)).fit_transform(vectors, speakers)) < 0.1
