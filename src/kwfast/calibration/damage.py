"""A second calibration, for damaged recordings, and the detector that says how much of it a trial gets.

One calibration for all would be a compromise that costs undamaged trials accuracy.
"""

from typing import Self

import numpy as np

from kwfast.backend.logistic import fit_logistic
from kwfast.backend.qmf import Qmf
from kwfast.calibration.key import Key
from kwfast.calibration.quality_measures import damage_cues
from kwfast.scoring.raw import RawScores
from kwfast.store import schema

_PRIOR_LOG_ODDS = 1.0  # of damage: missing it lets strangers in, and a false alarm costs little
_PENALTY = 1e-3


@schema.stored(schema.DAMAGE_CALIBRATION)
class DamageCalibration:
    cues: tuple[str, ...]
    centres: np.ndarray  # of the cues
    detector: np.ndarray  # a weight for each cue, and an offset
    qmf: Qmf

    @classmethod
    def fit(cls, fused: np.ndarray, quality: np.ndarray, trials: RawScores, key: Key) -> Self:
        """On all trials, damaged or not, since the detector sends it some of each."""
        weights, cues = key.weights(trials), damage_cues(trials)
        known = np.ma.masked_invalid(columns_of(cues, tuple(cues)))
        centres, scales = known.mean(axis=0).filled(0), known.std(axis=0).filled(1) + 1e-3
        design = np.column_stack([((known - centres) / scales).filled(0), np.ones(len(trials))])
        detector = fit_logistic(design, key.damaged, penalty=_PENALTY, weights=weights) / np.append(scales, 1)
        qmf = Qmf.fit(fused, quality, key.is_target, weights, key.speakers)
        return cls(tuple(cues), centres, detector, qmf)

    def probabilities(self, trials: RawScores) -> np.ndarray:
        """(T,) that a side is damaged."""
        cues = np.nan_to_num(columns_of(damage_cues(trials), self.cues) - self.centres)
        return (1 + np.tanh((cues @ self.detector[:-1] + self.detector[-1] + _PRIOR_LOG_ODDS) / 2)) / 2


def columns_of(named: dict[str, np.ndarray], names: tuple[str, ...]) -> np.ndarray:
    return np.stack([named[name] for name in names], axis=1, dtype=np.float64)
