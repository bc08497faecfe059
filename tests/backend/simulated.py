"""Simulated vectors and scores for the back end's tests and benchmarks."""

import numpy as np


def speaker_vectors(speakers, sides, dimensions, *, seed=0):
    """Float32 vectors of unit length, `sides` in a row for each speaker, and the speaker of each.

    Like supervectors they are mostly noise, with a few strong directions for speakers and for channels.
    """
    rng, fixed = np.random.default_rng([seed, 1]), np.random.default_rng(0)
    speaker = np.repeat(np.arange(speakers), sides)
    factors = np.hstack([rng.normal(size=(speakers, 60))[speaker], rng.normal(size=(len(speaker), 20))])
    factors *= 0.15 / np.sqrt(np.r_[1:61, 1:21])
    vectors = factors.astype(np.float32) @ fixed.standard_normal((80, dimensions), np.float32)
    for vector in vectors:
        vector += rng.standard_normal(dimensions, np.float32)
        vector /= np.linalg.norm(vector)
    return vectors, speaker


def gaussian_scores(trials, separations, correlation=0.0, *, target_share=0.3, seed=0):
    """Scores (T, K) whose means are +-separations / 2, their labels, and their covariance."""
    rng = np.random.default_rng(seed)
    covariance = correlation + (1 - correlation) * np.eye(len(separations))
    is_target = rng.random(trials) < target_share
    noise = rng.multivariate_normal(np.zeros(len(separations)), covariance, trials, method="cholesky")
    return noise + np.outer(is_target - 0.5, separations), is_target, covariance
