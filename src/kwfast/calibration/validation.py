"""What a model keeps of its validation, for a case report: totals of cross-validated llrs, and the trials' quality."""

from typing import Self

import numpy as np

from kwfast.calibration.calibration import Calibration
from kwfast.calibration.key import Key
from kwfast.evaluation.metrics import measure
from kwfast.recipes.settings import Recipe
from kwfast.scoring.raw import RawScores
from kwfast.store import schema

_MEASURES = ("seconds", "snr", "low", "high")
_ENDS = (0.01, 0.99)  # quantiles
_STEP = 0.05  # of the llr


@schema.stored(schema.VALIDATION)
class Validation:
    """Of one group of calibration trials."""

    altered: bool  # whether their recordings were shortened or damaged
    levels: np.ndarray  # (L,) rounded llrs
    counts: np.ndarray  # (2, L) of non-target and target trials at each
    cllr: float
    min_cllr: float
    speakers: int
    ranges: dict[str, np.ndarray]  # of quality measures, over the tests

    @classmethod
    def of(cls, llr: np.ndarray, raw: RawScores, key: Key, trials: np.ndarray, *, altered: bool) -> Self:
        llr, is_target = llr[trials], key.is_target[trials]
        steps, places = np.unique(np.rint(llr / _STEP), return_inverse=True)
        counts = np.array([np.bincount(places[is_target == kind], minlength=len(steps)) for kind in (False, True)])
        ranges = {name: np.quantile(raw.test[name][trials], _ENDS) for name in _MEASURES if name in raw.test}
        found, speakers = measure(llr, is_target), len(np.unique(key.speakers[trials]))
        return cls(altered, steps * _STEP, counts, found.cllr, found.min_cllr, speakers, ranges)

    def llrs(self, of_targets: bool) -> np.ndarray:
        return self.levels.repeat(self.counts[int(of_targets)])

    def misfits(self, quality: dict[str, float]) -> int:
        """How many of a recording's measures lie outside these trials'."""
        return sum(not low <= quality[name] <= high for name, (low, high) in self.ranges.items())


def validate(
    calibration: Calibration, recipe: Recipe, raw: RawScores, key: Key, shift: float = 0.0
) -> tuple[Validation, ...]:
    """Of the recordings as they came, and then of the altered ones. Nothing where the speakers are too few to hold out.

    A fold may have a lower floor than the model itself, whose least llr then takes its place.
    """
    if (llr := calibration.out_of_fold(recipe, raw, key)) is None:
        return ()
    llr, counted = np.maximum(llr + shift * (llr != 0), calibration.answers(raw).llr.min()), key.counted(raw)
    groups = ((altered, np.flatnonzero(counted & (key.whole != altered))) for altered in (False, True))
    return tuple(Validation.of(llr, raw, key, trials, altered=altered) for altered, trials in groups if len(trials))
