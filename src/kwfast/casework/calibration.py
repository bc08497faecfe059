"""Everything fitted on calibration trials: combiners, fusers, the range they hold in, and the bound on the llr."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from kwfast.backend.combiners import Combiner
from kwfast.backend.folds import speaker_folds
from kwfast.casework.alarms import AlarmRates
from kwfast.casework.fusers import FEWEST_SPEAKERS, Fuser, Labels, Trials, fit_fusers, fuse
from kwfast.casework.limits import Limits
from kwfast.errors import InputError
from kwfast.recipes.settings import Recipe
from kwfast.store.ragged import take
from kwfast.systems.comparison import Comparison
from kwfast.systems.engine import scorer_names


def bounded(llr: np.ndarray, speakers: int) -> np.ndarray:
    """The llr if the calibration is wrong once in as many trials as its speakers make pairs. It cannot pass that."""
    bound = math.log(speakers * (speakers - 1))
    return np.sign(llr) * (np.logaddexp(abs(llr), -bound) - np.logaddexp(0, abs(llr) - bound))


@dataclass(frozen=True)
class Calibration:
    scorers: dict[str, str]  # of each system
    combiners: dict[str, Combiner]
    fusers: dict[str, tuple[Fuser, ...]]  # for each of the recipe's fusions
    limits: Limits
    speakers: int
    alarms: AlarmRates

    @classmethod
    def fit(cls, recipe: Recipe, found: Comparison, labels: Labels) -> Self:
        scorers = scorer_names(recipe)
        combiners, columns = _combine(recipe, found, labels)
        fusers = {name: fit_fusers(recipe, name, Trials.of(name, columns, found), labels) for name in recipe.fusions}
        if not fusers["llr"]:
            raise InputError(
                f"calibration needs scored target and non-target trials of {FEWEST_SPEAKERS} or more speakers; "
                "add speakers, or check that their sides hold speech and the word times that the recipe needs"
            )
        llr = fuse(fusers["llr"], Trials.of("llr", columns, found))[0]
        whole = take(labels, np.flatnonzero(labels.whole))
        alarms = AlarmRates.fit(llr[labels.whole], whole.is_target, whole.speakers, whole.lists)
        return cls(scorers, combiners, fusers, Limits.fit(found, labels), labels.target_speakers, alarms)

    def columns(self, found: Comparison) -> dict[str, np.ndarray]:
        """Each system's scores (T,)."""
        scores = {name: found.scores[scorer] for name, scorer in self.scorers.items()}
        return {
            name: self.combiners[name].apply(s) if name in self.combiners else s[:, 0] for name, s in scores.items()
        }

    def unlimited(self, found: Comparison, fusion: str = "llr") -> np.ndarray:
        """(3, T): each trial's llr and the ends of its 95% interval, as the fusers give them."""
        return fuse(self.fusers[fusion], Trials.of(fusion, self.columns(found), found))

    def limited(self, llr: np.ndarray, found: Comparison) -> np.ndarray:
        """Within the bound, and shrunk outside the calibrated range."""
        return bounded(llr, self.speakers) * self.limits.trust(found)

    def llr(self, found: Comparison, fusion: str = "llr") -> np.ndarray:
        return self.limited(self.unlimited(found, fusion)[0], found)

    def out_of_fold(self, recipe: Recipe, found: Comparison, labels: Labels) -> np.ndarray | None:
        """The llr of each calibration trial, from fusers that saw neither of its speakers. None if too few."""
        trials, llr = Trials.of("llr", _combine(recipe, found, labels)[1], found), np.zeros(len(labels.whole))
        for fitted, held_out in speaker_folds(labels.speakers[:, 0], labels.speakers[:, 1], folds=4):
            if not (fusers := fit_fusers(recipe, "llr", take(trials, fitted), take(labels, fitted), fewest=2)):
                return None
            llr[held_out] = fuse(fusers, take(trials, held_out))[0]
        return self.limited(llr, found)


def _combine(recipe: Recipe, found: Comparison, labels: Labels) -> tuple[dict[str, Combiner], dict[str, np.ndarray]]:
    """The combiners, and each system's column. A combiner's is out of fold, or fusion would trust it too much."""
    combiners, columns = {}, {}
    for name, scorer in scorer_names(recipe).items():
        scores, kind = found.scores[scorer], recipe.systems[name].combiner
        columns[name] = scores[:, 0].copy()
        if kind is not None:
            combiners[name] = Combiner.fit(kind, scores[labels.whole], labels.is_target[labels.whole])
            for fitted, held_out in speaker_folds(*labels.speakers.T):
                whole = fitted[labels.whole[fitted]]
                columns[name][held_out] = Combiner.fit(kind, scores[whole], labels.is_target[whole]).apply(
                    scores[held_out]
                )
    return combiners, columns
