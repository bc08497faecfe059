"""Domain mismatch: whether two recordings differ from the background in the same way.

An unfamiliar channel on both makes strangers sound alike. In one recording it is hard to tell from an unusual
voice, but the product of two whitened channel profiles stays near 0 unless they share it.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from kwfast.store import schema

_RIDGE = 0.1  # on the correlations


@schema.stored(schema.MISMATCH)
class DomainMismatch:
    centre: np.ndarray
    precision: np.ndarray

    @classmethod
    def fit(cls, profiles: np.ndarray) -> Self:
        """From the (n, D) profiles of background sides. Rows of NaN are passed over."""
        known = _known(profiles)
        scales = known.std(axis=0) + 1e-2
        standard = (known - known.mean(axis=0)) / scales
        ridge = (_RIDGE + 1 / len(known) ** 0.5) * np.eye(len(scales))
        precision = np.linalg.inv(standard.T @ standard / len(known) + ridge) / np.outer(scales, scales)
        return cls(known.mean(axis=0), precision)

    def centred_on(self, profiles: np.ndarray) -> Self:
        return replace(self, centre=_known(profiles).mean(axis=0))

    def shared(self, enrolled: np.ndarray, tested: np.ndarray, targets: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """For each trial of `enrolled[targets[t]]` and `tested[tests[t]]`."""
        pulls = (tested - self.centre) @ self.precision
        return np.vecdot(enrolled[targets] - self.centre, pulls[tests]).astype(np.float32)


def _known(profiles: np.ndarray) -> np.ndarray:
    known = profiles[~np.isnan(profiles).any(axis=1)].astype(np.float64)
    return known if len(known) else np.full((1, profiles.shape[1]), np.nan)
