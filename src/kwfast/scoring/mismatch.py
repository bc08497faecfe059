"""Domain mismatch: whether two recordings differ from the background in the same way.

A channel that both share makes strangers sound alike. In one recording it is hard to tell from an unusual voice, but
the product of two whitened channel profiles stays near 0 unless they share it.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from kwfast.backend.arrays import members
from kwfast.store import schema

_RIDGE, _DAMAGED_RIDGE = 0.01, 0.1  # on the correlations
_VOICE_WEIGHT = 3.0  # differences between speakers count this much more in whitening, so that little of a voice is left


@schema.stored(schema.MISMATCH)
class DomainMismatch:
    """Two metrics for one channel profile. In each, a typical background side is at a squared distance of about 1."""

    centre: np.ndarray
    precision: np.ndarray  # of the background as it is, so any damage stands out
    trained_precision: np.ndarray  # with its damaged copies, so only damage that training lacked stands out

    @classmethod
    def fit(cls, profiles: np.ndarray, speakers: np.ndarray, damaged: np.ndarray) -> Self:
        """From the (n, D) profiles of background sides and of damaged copies. Rows of NaN are passed over."""
        known = _is_known(profiles)
        if not known.any():
            blank = np.full((profiles.shape[1],) * 2, np.nan)
            return cls(blank[0], blank, blank)
        centre = profiles[known].mean(axis=0, dtype=np.float64)
        sides, copies = profiles[known] - centre, damaged[_is_known(damaged)] - centre
        groups = members(np.unique(speakers[known], return_inverse=True)[1])
        voices = np.array([sides[group].mean(axis=0) for group in groups])
        everything = np.concatenate([sides, copies])
        return cls(centre, _precision(sides, voices, _RIDGE), _precision(everything, voices, _DAMAGED_RIDGE))

    def centred_on(self, profiles: np.ndarray) -> Self:
        known = _is_known(profiles)
        return replace(self, centre=profiles[known].mean(axis=0, dtype=np.float64)) if known.any() else self

    def shared(self, enrolled: np.ndarray, tested: np.ndarray, targets: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """(T, 2) in both metrics, for each trial of `enrolled[targets[t]]` and `tested[tests[t]]`."""
        offsets = (enrolled - self.centre)[targets]
        pulls = ((tested - self.centre) @ precision for precision in (self.precision, self.trained_precision))
        return np.stack([np.vecdot(offsets, pull[tests]) for pull in pulls], axis=1, dtype=np.float32)

    def distances(self, profiles: np.ndarray) -> np.ndarray:
        """(n,) the squared distance of each side from all that training had."""
        offsets = profiles - self.centre
        return np.vecdot(offsets @ self.trained_precision, offsets).astype(np.float32)


def _is_known(profiles: np.ndarray) -> np.ndarray:
    return ~np.isnan(profiles).any(axis=1)


def _precision(offsets: np.ndarray, voices: np.ndarray, ridge: float) -> np.ndarray:
    scales = offsets.std(axis=0) + 1e-2
    offsets, voices, size = offsets / scales, voices / scales, len(scales)
    covariance = offsets.T @ offsets / len(offsets) + _VOICE_WEIGHT * voices.T @ voices / len(voices)
    ridge += 0.1 * (size / len(offsets)) ** 2  # few sides leave most directions unseen
    return np.linalg.inv(covariance + ridge * np.eye(size)) / np.outer(scales, scales) / size
