"""The threshold at which strangers raise alarms at a stated rate, for a watch-list of any size."""

from typing import Self

import numpy as np

from kwfast.errors import InputError
from kwfast.store import schema

_RATES = np.geomspace(1e-9, 1, 91)  # for one comparison
_FEWEST_PAIRS = 2  # of speakers that a rate must be expected to catch, for the calibration data to vouch for it


@schema.stored(schema.ALARM_RATES)
class AlarmRates:
    thresholds: np.ndarray  # on the llr before its bound, for each of the rates
    pairs: int  # of different speakers in the calibration trials

    @classmethod
    def fit(cls, llr: np.ndarray, is_target: np.ndarray, speakers: np.ndarray, lists: np.ndarray) -> Self:
        """Each threshold holds in every trial list, so for every number of enrolment sides."""
        thresholds = np.full(len(_RATES), -np.inf)
        for number in np.unique(lists):
            targets, others = (np.sort(llr[(lists == number) & kind])[::-1] for kind in (is_target, ~is_target))
            if len(targets) and len(others):
                seen = others[np.minimum((_RATES * len(others)).astype(np.intp), len(others) - 1)]
                # Above the best non-target, the targets show the tail: a non-target scores x exp(-x) times as often.
                rates = np.cumsum(np.exp(-np.clip(targets, -30, 30))) / len(targets)
                thresholds = np.max([thresholds, seen, np.interp(np.log(_RATES), np.log(rates), targets)], axis=0)
        return cls(thresholds, len(np.unique(np.sort(speakers[~is_target], axis=1) @ [2**32, 1])))

    def threshold(self, false_alarm_rate: float, listed: int) -> tuple[float, bool]:
        """What the best of so many comparisons must exceed, and whether the calibration data can vouch for that."""
        if not 0 < false_alarm_rate < 1:
            raise InputError(f"the false-alarm rate must lie between 0 and 1, not {false_alarm_rate}")
        each = false_alarm_rate / max(listed, 1)
        return float(np.interp(np.log(each), np.log(_RATES), self.thresholds)), each * self.pairs >= _FEWEST_PAIRS
