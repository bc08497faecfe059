"""The guard, for what training and calibration cannot cure: it lowers the bound on the llr, or gives no evidence.

Calibration corrects for the damage that it simulated, but a case may share damage of another kind. So the guard
measures the risk: the share of strangers who would pass for the same speaker at this mismatch if nothing were
corrected. No likelihood ratio can be trusted beyond 1 / risk. A more robust system is held back less.
"""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from kwfast.calibration.key import Key
from kwfast.calibration.quality_measures import shared_mismatch
from kwfast.calibration.reasons import Reason
from kwfast.scoring.raw import RawScores
from kwfast.store import schema

# What counts as speech, unless calibration's own sides go further, as single words and children's voices do.
_SPEECH = {"seconds": (0.45, math.inf), "variety": (2.0, math.inf), "tonality": (-math.inf, 16.0)}
_COMPLAINTS = {
    "seconds": (Reason.TOO_SHORT, "holds too little speech ({:.1f} s)"),
    "variety": (Reason.NOT_SPEECH, "changes too little to be speech"),
    "tonality": (Reason.NOT_SPEECH, "sounds more like tones than speech"),
}
_UNLIKE = Reason.UNFAMILIAR_AUDIO, "is unlike any recording in calibration"
_ENDS = (0.005, 0.995)  # quantiles, so that one broken file does not widen a range
_MARGIN = 1.3  # a factor past those
_FIT_MARGIN = 2.0  # standard deviations past the best and the worst fit to a UBM that calibration saw
_USUAL = 0.96  # the quantile of undamaged target trials that is a mismatch of 1: a voice alone can give that much
_FURTHEST = 0.99  # the quantile of all calibration trials, past which the risk can only be guessed
_PASSING_LLR = math.log(10)
_BINS = 6
_FEWEST_TRIALS = 30  # to measure a risk
_MOST_RISK = 0.6  # past this there is no evidence
_MENTIONED_RISK = 0.05


@schema.stored(schema.VALIDITY_RANGE)
class ValidityRange:
    ranges: dict[str, np.ndarray]  # the lowest and the highest value of some quality measures
    scales: dict[str, np.ndarray]  # for each channel profile, the usual and the furthest mismatch, in its two metrics
    mismatches: np.ndarray  # rising, as multiples of the usual
    risks: np.ndarray  # at those

    @classmethod
    def fit(cls, raw: RawScores, key: Key) -> Self:
        """From the calibration trials. Until `with_risks`, any more than the usual mismatch gives no evidence."""
        ranges, spoken = {}, key.whole & (raw.test["seconds"] > 0)
        for name in (name for name in _SPEECH if name in raw.test):
            low, high = np.quantile(raw.test[name][spoken], _ENDS)
            ranges[name] = np.array([min(_SPEECH[name][0], low / _MARGIN), max(_SPEECH[name][1], high * _MARGIN)])
        for name, values in raw.test.items():
            if name.startswith("fit ") and len(seen := values[~np.isnan(values)]):
                ranges[name] = np.quantile(seen, _ENDS) + _FIT_MARGIN * seen.std() * np.array([-1, 1])
        scales, weights = {}, key.weights(raw)
        for name, shared in shared_mismatch(raw).items():
            if len(own := shared[key.whole & key.is_target & ~np.isnan(shared[:, 0])]):
                usual = np.maximum(np.quantile(own, _USUAL, axis=0), 1e-3)
                furthest = _quantiles(np.nan_to_num(shared[:, 1]), weights, np.array([_FURTHEST]))[0]
                scales[name] = np.array([usual[0], max(furthest, 2 * usual[1])])
        return cls(ranges, scales, np.array([1.0, 3.0]), np.array([0.0, 1.0]))

    def with_risks(self, raw: RawScores, key: Key, uncorrected: np.ndarray) -> Self:
        """From each calibration trial's llr as it is before any quality measure has corrected it."""
        from scipy.optimize import isotonic_regression

        mismatch, _ = self._mismatch(raw)
        strangers, passing = ~key.is_target, uncorrected > _PASSING_LLR
        weights = key.weights(raw)
        if len(unusual := np.flatnonzero(strangers & (mismatch > 1) & (weights > 0))) < _FEWEST_TRIALS:
            return self
        edges = _quantiles(mismatch[unusual], weights[unusual], np.arange(1, _BINS) / _BINS)
        bins = np.unique(np.searchsorted(edges, mismatch[unusual]), return_inverse=True)[1]
        totals = np.bincount(bins, weights[unusual])
        middles = np.exp(np.bincount(bins, weights[unusual] * np.log(mismatch[unusual])) / totals)
        shares = np.bincount(bins, weights[unusual] * passing[unusual]) / totals
        # One stranger more than was seen, since a risk of 0 cannot be shown.
        risks = np.maximum(
            isotonic_regression(shares, weights=totals).x - passing[strangers & key.whole].mean(), 0
        ) + _BINS / len(unusual)
        return replace(self, mismatches=np.append(1, middles), risks=np.append(0, risks))

    def is_within(self, raw: RawScores) -> np.ndarray:
        """(T,) whether a trial is among those that calibration can be fitted on."""
        return (self._mismatch(raw)[1] <= 1) & ~self._side_reasons(raw).astype(bool)

    def ceilings(self, raw: RawScores) -> np.ndarray:
        """(T,) the highest llr that each trial can support."""
        return np.log(1 / np.clip(self._risks(raw), 1e-30, 1))

    def reasons(self, raw: RawScores) -> np.ndarray:
        """(T,) objects: why each trial has no evidence, or None."""
        reasons = self._side_reasons(raw)
        reasons[(self._risks(raw) > _MOST_RISK) & ~reasons.astype(bool)] = Reason.UNFAMILIAR_AUDIO
        return reasons

    def complaints(self, raw: RawScores, trial: int) -> list[str]:
        """Why a trial has no evidence, or cannot have much."""
        complaints = []
        for side, quality in _sides(raw).items():
            if not quality["seconds"][trial]:
                complaints.append(f"the {side} holds no speech that can be used")
                continue
            for name, (lowest, highest) in self.ranges.items():
                if (value := quality[name][trial]) < lowest or value > highest:
                    complaints.append(f"the {side} {_COMPLAINTS.get(name, _UNLIKE)[1].format(value)}")
        if (risk := self._risks(raw)[trial]) > _MENTIONED_RISK:
            held = "" if risk > _MOST_RISK else f", so the llr cannot pass {-math.log(risk):+.1f}"
            complaints.append(f"both recordings seem to share a channel that makes strangers sound alike{held}")
        return list(dict.fromkeys(complaints))

    def _mismatch(self, raw: RawScores) -> np.ndarray:
        """(2, T): as a multiple of the usual, and of the furthest that calibration saw."""
        shared = shared_mismatch(raw)
        ratios = [np.nan_to_num(shared[name] / scales) for name, scales in self.scales.items()]
        return np.max([np.zeros((len(raw), 2)), *ratios], axis=0).T

    def _risks(self, raw: RawScores) -> np.ndarray:
        """Damage like training's has been corrected for, so however large, it keeps the risk of a small mismatch."""
        mismatch, unfamiliarity = self._mismatch(raw)
        risks = np.interp(mismatch, self.mismatches, self.risks)
        least = np.minimum(risks, self.risks[1])
        return (least + (risks - least) * np.minimum(unfamiliarity, 1)) * np.maximum(unfamiliarity, 1) ** 2

    def _side_reasons(self, raw: RawScores) -> np.ndarray:
        reasons = np.full(len(raw), None)
        for name, (lowest, highest) in reversed(self.ranges.items()):  # the first explain the others
            for quality in _sides(raw).values():
                reasons[(quality[name] < lowest) | (quality[name] > highest)] = _COMPLAINTS.get(name, _UNLIKE)[0]
        return reasons


def _sides(raw: RawScores) -> dict[str, dict[str, np.ndarray]]:
    return {"enrolment": raw.enrolled | {"seconds": raw.enrolled_seconds}, "test recording": raw.test}


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")
