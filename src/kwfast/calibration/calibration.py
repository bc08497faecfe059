"""Everything fitted on calibration trials: combiners, fusers, the range they hold in, and the bound on the llr."""

import math
from typing import Self

import numpy as np

from kwfast.backend.combiners import Combiner
from kwfast.backend.folds import speaker_folds
from kwfast.calibration.alarms import AlarmRates
from kwfast.calibration.fusers import FEWEST_SPEAKERS, Fuser, Key, fit_fusers, for_fusion, fuse
from kwfast.calibration.validity import ValidityRange
from kwfast.errors import InputError
from kwfast.recipes.settings import Recipe
from kwfast.scoring.trials import RawScores
from kwfast.store import schema
from kwfast.store.ragged import take


def bounded(llr: np.ndarray, speakers: int) -> np.ndarray:
    """The llr, held smoothly within ±ln S(S - 1): S speakers cannot show an error rarer than one in that many pairs."""
    bound = math.log(speakers * (speakers - 1))
    return np.sign(llr) * (np.logaddexp(abs(llr), -bound) - np.logaddexp(0, abs(llr) - bound))


@schema.stored(schema.CALIBRATION)
class Calibration:
    scorers: dict[str, str]  # of each system
    combiners: dict[str, Combiner]
    fusers: dict[str, tuple[Fuser, ...]]  # for each of the recipe's fusions
    validity: ValidityRange
    speakers: int
    alarms: AlarmRates

    @classmethod
    def fit(cls, recipe: Recipe, raw: RawScores, key: Key) -> Self:
        combiners, columns = _combine(recipe, raw, key)
        fusers = {name: fit_fusers(recipe, name, for_fusion(raw, columns, name), key) for name in recipe.fusions}
        if not fusers["llr"]:
            raise InputError(
                f"calibration needs scored target and non-target trials of {FEWEST_SPEAKERS} or more speakers; "
                "add speakers, or check that their sides hold speech and the word times that the recipe needs"
            )
        llr, whole = fuse(fusers["llr"], for_fusion(raw, columns, "llr"))[0], take(key, np.flatnonzero(key.whole))
        alarms = AlarmRates.fit(llr[key.whole], whole.is_target, whole.speakers, whole.lists)
        return cls(recipe.scorer_names, combiners, fusers, ValidityRange.fit(raw, key), key.target_speakers, alarms)

    def columns(self, raw: RawScores) -> dict[str, np.ndarray]:
        """Each system's scores (T,)."""
        scores = {name: raw.scores[scorer] for name, scorer in self.scorers.items()}
        return {
            name: self.combiners[name].apply(s) if name in self.combiners else s[:, 0] for name, s in scores.items()
        }

    def llr_and_interval(self, raw: RawScores, fusion: str = "llr") -> np.ndarray:
        """(3, T): each trial's llr, and the ends of its 95% interval."""
        return self._guarded(fuse(self.fusers[fusion], for_fusion(raw, self.columns(raw), fusion)), raw)

    def llr(self, raw: RawScores, fusion: str = "llr") -> np.ndarray:
        return self.llr_and_interval(raw, fusion)[0]

    def out_of_fold(self, recipe: Recipe, raw: RawScores, key: Key) -> np.ndarray | None:
        """The llr of each calibration trial, from fusers that saw neither of its speakers. None if too few."""
        trials, llr = for_fusion(raw, _combine(recipe, raw, key)[1], "llr"), np.zeros(len(raw))
        for fitted, held_out in speaker_folds(key.speakers[:, 0], key.speakers[:, 1], folds=4):
            if not (fusers := fit_fusers(recipe, "llr", take(trials, fitted), take(key, fitted), fewest=2)):
                return None
            llr[held_out] = fuse(fusers, take(trials, held_out))[0]
        return self._guarded(llr, raw)

    def _guarded(self, llr: np.ndarray, raw: RawScores) -> np.ndarray:
        """Within the bound, and shrunk outside the validity range."""
        return bounded(llr, self.speakers) * self.validity.trust(raw)


def _combine(recipe: Recipe, raw: RawScores, key: Key) -> tuple[dict[str, Combiner], dict[str, np.ndarray]]:
    """The combiners, and each system's column. A combiner's is out of fold, or fusion would trust it too much."""
    combiners, columns = {}, {}
    for name, scorer in recipe.scorer_names.items():
        scores, kind = raw.scores[scorer], recipe.systems[name].combiner
        columns[name] = scores[:, 0].copy()
        if kind is not None:
            combiners[name] = Combiner.fit(kind, scores[key.whole], key.is_target[key.whole])
            for fitted, held_out in speaker_folds(*key.speakers.T):
                whole = fitted[key.whole[fitted]]
                combiner = Combiner.fit(kind, scores[whole], key.is_target[whole])
                columns[name][held_out] = combiner.apply(scores[held_out])
    return combiners, columns
