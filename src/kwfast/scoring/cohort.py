"""Score normalisation: a score is measured against those of a cohort of other speakers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kwfast.scoring.own_voice import stands_out
from kwfast.scoring.scorer import Models, Scorer, TokenFrames, Vectors
from kwfast.store import schema

FEWEST_SCORES = 3  # of the cohort, to give a deviation


@schema.stored(schema.COHORT)
class Cohort:
    """The cohort's sides as speakers, for T-norm, and as tests, for Z-norm. S-norm is the mean of the two.

    A norm holds the mean and the deviation of the cohort's scores: (n, 2, back ends), or (n, 2, 0) if it is not used.
    """

    recordings: np.ndarray  # (C,) digests
    models: Models
    vectors: Vectors | None  # the tests of a vector scorer
    frames: tuple[TokenFrames, ...]  # or those of a likelihood scorer

    @cached_property
    def mean_rows(self) -> list[np.ndarray]:
        return [models.rows.values.mean(axis=0) for models in self.models]

    def z_norm(self, scorer: Scorer, models: Models, own: Sequence[np.ndarray]) -> np.ndarray:
        """Of each speaker, leaving out the digests of their `own` recordings."""
        if not (tests := self.vectors or self.frames):
            return np.zeros((len(own), 2, 0))
        targets, sides = np.indices((len(own), len(self.recordings))).reshape(2, -1)
        scores = scorer.score(models, tests, targets, sides).reshape(len(own), -1, len(models))
        for row, digests in zip(scores, own, strict=True):
            row[np.isin(self.recordings, digests)] = np.nan
        return _norm(scores)

    def t_norm(self, scorer: Scorer, tests: Any, own: Sequence[np.ndarray]) -> np.ndarray:
        """Of each test, leaving out the members that were trained on or against its `own` recordings."""
        if not self.models:
            return np.zeros((len(own), 2, 0))
        sides, targets = np.indices((len(own), len(self.recordings))).reshape(2, -1)
        scores = scorer.score(self.models, tests, targets, sides).reshape(len(own), -1, len(self.models))
        for row, digests in zip(scores, own, strict=True):
            trained_on = np.isin(self.recordings, digests)
            biased = trained_on | scorer.trained_against(self.models, digests)
            # In a small background every impostor supports most SVMs, and leaving those out would leave no cohort.
            row[biased if 2 * biased.sum() < len(biased) else trained_on] = np.nan
        if scorer.system.leave_out_own_voice:
            scores[stands_out(scores)] = np.nan
        return _norm(scores)


def normalised(scores: np.ndarray, norms: Sequence[np.ndarray]) -> np.ndarray:
    """(T, back ends) scores, standardised by each norm that is used, and averaged."""
    versions = [(scores - norm[:, 0]) / norm[:, 1] for norm in norms if norm.size]
    return np.mean(versions, axis=0) if versions else scores


def _norm(scores: np.ndarray) -> np.ndarray:
    counts = np.maximum(np.count_nonzero(~np.isnan(scores), axis=1), 1)
    means = np.nansum(scores, axis=1) / counts
    deviations = np.sqrt(np.nansum((scores - means[:, None]) ** 2, axis=1) / counts)
    return np.stack([means, np.where((counts >= FEWEST_SCORES) & (deviations > 0), deviations, np.nan)], axis=1)
