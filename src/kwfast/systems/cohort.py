"""Score normalisation: a score is measured against those of a cohort of other speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kwfast.backend.machine import Planes
from kwfast.systems.scorers import Extractors, Probes, Scorer

FEWEST_SCORES = 3  # of the cohort, to give a spread


@dataclass(frozen=True)
class Cohort:
    """The cohort's sides as targets, for T-norm, and as tests, for Z-norm. S-norm is the mean of the two."""

    recordings: np.ndarray  # (C,) digests
    planes: tuple[Planes, ...]
    probes: Probes | None

    @cached_property
    def mean_normals(self) -> list[np.ndarray]:
        """For each linear machine, the mean of the members' planes."""
        return [planes.rows.values.mean(axis=0) for planes in self.planes]

    def target_spread(
        self, scorer: Scorer, extractors: Extractors, planes: Sequence[Planes], own: Sequence[np.ndarray]
    ) -> np.ndarray:
        """The mean and deviation (targets, 2, machines) of each target's scores, less those on its `own` recordings."""
        if self.probes is None:
            return np.zeros((len(own), 2, 0))
        targets, tests = np.indices((len(own), len(self.recordings))).reshape(2, -1)
        scores = scorer.score(extractors, planes, self.probes, targets, tests).reshape(len(own), -1, len(planes))
        for row, digests in zip(scores, own, strict=True):
            row[np.isin(self.recordings, digests)] = np.nan
        return _spread(scores)

    def test_scores(
        self, scorer: Scorer, extractors: Extractors, probes: Probes, own: Sequence[np.ndarray]
    ) -> np.ndarray:
        """(tests, C, machines) scores; NaN from members that were trained on or against a test's `own` recordings."""
        tests, targets = np.indices((len(own), len(self.recordings))).reshape(2, -1)
        scores = scorer.score(extractors, self.planes, probes, targets, tests).reshape(len(own), -1, len(self.planes))
        for row, digests in zip(scores, own, strict=True):
            tainted = np.isin(self.recordings, digests)
            if tainted.size and len(digests):
                leaning = tainted | scorer.depending(self.planes, digests)
                tainted = leaning if 2 * leaning.sum() < len(leaning) else tainted  # in a tiny background all lean
            row[tainted] = np.nan
        return scores

    def test_spread(
        self, scorer: Scorer, extractors: Extractors, probes: Probes, own: Sequence[np.ndarray]
    ) -> np.ndarray:
        if not self.planes:
            return np.zeros((len(own), 2, 0))
        return _spread(self.test_scores(scorer, extractors, probes, own))


def normalised(scores: np.ndarray, spreads: Sequence[np.ndarray]) -> np.ndarray:
    """(T, machines) scores, standardised by each (T, 2, machines) spread that is not empty, and averaged."""
    versions = [(scores - spread[:, 0]) / spread[:, 1] for spread in spreads if spread.size]
    return np.mean(versions, axis=0) if versions else scores


def _spread(scores: np.ndarray) -> np.ndarray:
    known = ~np.isnan(scores)
    counts = np.maximum(known.sum(axis=1), 1)
    means = np.nansum(scores, axis=1) / counts
    deviations = np.sqrt(np.nansum((scores - means[:, None]) ** 2, axis=1) / counts)
    return np.stack([means, np.where((counts >= FEWEST_SCORES) & (deviations > 0), deviations, np.nan)], axis=1)
