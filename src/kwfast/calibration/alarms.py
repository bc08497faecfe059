"""The threshold at which strangers raise alarms at a stated rate, for a watch-list of any size."""

from typing import Self

import numpy as np

from kwfast.errors import InputError
from kwfast.store import schema

_RATES = np.geomspace(1e-9, 1, 91)  # for one comparison
_FEWEST_PAIRS = 2  # of speakers that a rate must be expected to catch, for the calibration data to vouch for it
_FEWEST_IN_TAIL = 30  # trials


@schema.stored(schema.ALARM_RATES)
class AlarmRates:
    thresholds: np.ndarray  # on the llr before its bound, for each of the rates
    pairs: int  # of different speakers in the calibration trials

    @classmethod
    def fit(cls, llr: np.ndarray, is_target: np.ndarray, speakers: np.ndarray, lists: np.ndarray) -> Self:
        """From the non-target llrs, with the same weight for each trial list.

        Their quantiles serve as far as enough pairs of speakers lie beyond. The rest of the tail is taken to be
        exponential, with the mean excess of those as its scale.
        """
        others, lists = llr[~is_target], lists[~is_target]
        pairs = len(np.unique(np.sort(speakers[~is_target], axis=1) @ [2**32, 1]))
        weights, rarest = (
            1 / np.bincount(lists)[lists],
            min(max(_FEWEST_PAIRS / pairs, _FEWEST_IN_TAIL / len(others)), 1),
        )
        *seen, start = np.quantile(others, 1 - np.append(_RATES, rarest), weights=weights, method="inverted_cdf")
        excess = np.average(others[others >= start] - start, weights=weights[others >= start])
        # A few speakers may hold no two who sound alike, and so show too light a tail. So its scale is at least
        # 1, as a calibrated llr's is, and its likelihood ratios are at least 1 / sqrt(rate).
        tail = np.maximum(start + max(excess, 1) * np.log(rarest / _RATES), -np.log(_RATES) / 2)
        return cls(np.where(rarest > _RATES, tail, seen), pairs)

    def threshold(self, false_alarm_rate: float, listed: int) -> tuple[float, bool]:
        """What the best of so many comparisons must exceed, and whether the calibration data can vouch for that."""
        if not 0 < false_alarm_rate < 1:
            raise InputError(f"the false-alarm rate must lie between 0 and 1, not {false_alarm_rate}")
        each = false_alarm_rate / max(listed, 1)
        return float(np.interp(np.log(each), np.log(_RATES), self.thresholds)), each * self.pairs >= _FEWEST_PAIRS
