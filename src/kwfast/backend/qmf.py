"""Quality measure function (QMF) calibration: the slope and offset follow a trial's quality measures."""

from dataclasses import replace
from typing import Self

import numpy as np

from kwfast.backend.logistic import fit_logistic
from kwfast.store import schema

# Precisions, for each speaker, of the priors that the slope is 1 and the offset 0 at any quality.
_SLOPE_PRECISION, _OFFSET_PRECISION = 0.5, 0.02


@schema.stored(schema.QMF)
class Qmf:
    """llr = (a . z) x score + b . z, where z is 1 followed by the standardised measures."""

    bounds: np.ndarray  # (2, F) past which no measure is followed; at first, the ends of what was seen
    centres: np.ndarray
    scales: np.ndarray
    coefficients: np.ndarray  # a, then b
    covariance: np.ndarray  # of the coefficients, between samples of speakers

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        measures: np.ndarray,
        is_target: np.ndarray,
        weights: np.ndarray,
        pairs: np.ndarray,
    ) -> Self:
        """Fit on roughly calibrated scores (T,), measures (T, F) with NaN for unknown, and speakers (T, 2)."""
        seen = np.where(np.isnan(measures).all(axis=0), 0, measures).astype(np.float64)
        bounds = np.stack([np.nanmin(seen, axis=0), np.nanmax(seen, axis=0)])
        size = measures.shape[1] + 1
        blank = cls(bounds, np.nanmean(seen, axis=0), np.nanstd(seen, axis=0) + 1e-3, np.zeros(0), np.zeros(0))
        design = blank._design(scores, measures)
        speakers = np.unique(pairs)
        penalty = np.repeat([_SLOPE_PRECISION, _OFFSET_PRECISION], size) / len(speakers)
        coefficients = fit_logistic(design, is_target, penalty=penalty, centre=np.eye(2 * size)[0], weights=weights)

        # The sandwich estimate, with speakers as the independent units.
        shares = weights / (2 * np.bincount(is_target, weights)[is_target.astype(np.intp)])
        belief = (1 + np.tanh(design @ coefficients / 2)) / 2
        inverse = np.linalg.inv((design.T * (shares * belief * (1 - belief))) @ design + np.diag(penalty))
        pulls = design.T * (shares * (belief - is_target))
        models, tests, count = pairs[:, 0], pairs[:, 1], speakers[-1] + 1
        sums = [np.bincount(models, pull, count) + np.bincount(tests, pull * ~is_target, count) for pull in pulls]
        by_speaker = np.array(sums)[:, speakers]
        # Few speakers understate the spread, so part of the prior's variance is added. For slopes that part is small,
        # or intervals would admit a slope of the wrong sign.
        spread = np.cov(by_speaker) * len(speakers) + np.diag(penalty * np.repeat([0.015, 1], size)) / len(speakers)
        return cls(bounds, blank.centres, blank.scales, coefficients, inverse @ spread @ inverse)

    def extended_to_zero(self, measure: int) -> Self:
        """Following a measure's trend down to 0, if it was seen to vary."""
        bounds = self.bounds.copy()
        bounds[0, measure] *= bounds[0, measure] == bounds[1, measure]
        return replace(self, bounds=bounds)

    def terms(self, measures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's slope and offset."""
        slopes, offsets = self.coefficients.reshape(2, -1) @ self._standardised(measures).T
        return np.maximum(slopes, 0), offsets

    def deviations(self, scores: np.ndarray, measures: np.ndarray) -> np.ndarray:
        """The standard error of each trial's llr."""
        design = self._design(scores, measures)
        return np.sqrt(np.vecdot(design @ self.covariance, design))

    def _standardised(self, measures: np.ndarray) -> np.ndarray:
        values = np.nan_to_num((np.clip(measures, *self.bounds) - self.centres) / self.scales)
        return np.column_stack([np.ones(len(values)), values])

    def _design(self, scores: np.ndarray, measures: np.ndarray) -> np.ndarray:
        values = self._standardised(measures)
        return np.concatenate([values * scores[:, None], values], axis=1)
