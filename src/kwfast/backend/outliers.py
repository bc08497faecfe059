"""Allowing for the few target trials that look just like non-targets, as when a speaker puts on another voice.

A straight line must flatten to spare such trials, and is then too timid about all others.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from kwfast.store import schema

_PRECISION = 0.02  # for each speaker, of the priors that the gain is 1 and the shift 0
_MOST_SHARE = 0.2
_NORMAL_95 = 1.96


@schema.stored(schema.OUTLIERS)
class Outliers:
    """LR = (1 - share) exp(gain x llr + shift) + share. So the result never falls below ln(share)."""

    gain: float
    shift: float
    share: float

    @classmethod
    def fit(cls, llr: np.ndarray, is_target: np.ndarray, weights: np.ndarray, speakers: int) -> Self:
        """Minimise Cllr on roughly calibrated scores (T,), whose weights add up to a half for each kind of trial."""
        from scipy.optimize import minimize

        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            gain, shift, share = values
            usual = np.exp(np.clip(gain * llr + shift, -60, 60))
            ratios = (1 - share) * usual + share
            loss = weights @ (np.log1p(ratios) - is_target * np.log(ratios))
            pulls = weights * (1 / (1 + ratios) - is_target / ratios)
            inner, strays = (1 - share) * pulls * usual, np.array([gain - 1, shift, 0])
            gradient = np.array([inner @ llr, inner.sum(), pulls @ (1 - usual)])
            return loss + _PRECISION / speakers * (strays @ strays) / 2, gradient + _PRECISION / speakers * strays

        bounds = [(0.1, 10), (None, None), (1e-9, _MOST_SHARE)]
        found = minimize(cost, [1, 0, 0.01], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-13)
        return cls(*found.x.tolist())

    def apply(self, llr: np.ndarray) -> np.ndarray:
        return np.logaddexp(np.log1p(-self.share) + self.gain * llr + self.shift, np.log(self.share))

    def interval(self, lowest: np.ndarray, highest: np.ndarray, speakers: int) -> tuple[np.ndarray, np.ndarray]:
        """A 95% interval after `apply`, from one before. The share is a count of speakers, so it has Wilson's."""
        spread = _NORMAL_95**2 / speakers
        most = (self.share + spread / 2 + (spread * self.share * (1 - self.share) + spread**2 / 4) ** 0.5) / (
            1 + spread
        )
        least = self.share**2 / (1 + spread) / most
        few, many = replace(self, share=least), replace(self, share=most)
        return np.minimum(few.apply(lowest), self.apply(lowest)), np.maximum(many.apply(highest), self.apply(highest))
