"""Everything fitted on calibration trials: combiners, fusers, the range they hold in, and the bound on the llr."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from kwfast.backend.combiners import Combiner
from kwfast.backend.folds import speaker_folds
from kwfast.calibration.alarms import AlarmRates
from kwfast.calibration.fusers import Fuser, fit_fusers, for_fusion, fuse
from kwfast.calibration.key import FEWEST_SPEAKERS, Key
from kwfast.calibration.reasons import REFUSALS, Reason
from kwfast.calibration.validity import ValidityRange
from kwfast.errors import InputError
from kwfast.recipes.settings import Recipe
from kwfast.scoring.raw import RawScores
from kwfast.store import schema
from kwfast.store.ragged import take


def bound(speakers: int) -> float:
    """S speakers make S(S - 1) pairs, and cannot show an error that is rarer than one in so many."""
    return math.log(speakers * (speakers - 1))


def bounded(llr: np.ndarray, speakers: int) -> np.ndarray:
    """The llr, held smoothly within the bound on either side."""
    most = bound(speakers)
    return np.sign(llr) * (np.logaddexp(abs(llr), -most) - np.logaddexp(0, abs(llr) - most))


@dataclass(frozen=True)
class Answers:
    """(T,) for a batch of trials. Where there is a reason, the llr is 0."""

    llr: np.ndarray
    lowest: np.ndarray  # the ends of the 95% interval
    highest: np.ndarray
    limited: np.ndarray  # 1 where the llr is at the bound or the guard's ceiling, -1 at the floor, and otherwise 0
    reasons: np.ndarray  # of objects: a `Reason`, or None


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
        validity = ValidityRange.fit(raw, key)
        counted = np.flatnonzero(key.counted(raw) & (key.whole | validity.is_within(raw)))
        own, fusers = take(key, counted), {}
        for name in recipe.fusions:
            fusers[name] = fit_fusers(recipe, name, take(for_fusion(raw, columns, name), counted), own)
        if not fusers["llr"]:
            raise InputError(
                f"calibration needs scored target and non-target trials of {FEWEST_SPEAKERS} or more speakers; "
                "add speakers, or check that their sides hold speech and the word times that the recipe needs"
            )
        trials = for_fusion(raw, columns, "llr")
        validity = validity.with_risks(raw, key, fusers["llr"][-1].uncorrected(trials))  # the one for any recording
        llr = np.nan_to_num(fuse(fusers["llr"], trials, own.target_speakers)[0])
        whole = take(key, np.flatnonzero(key.whole))
        alarms = AlarmRates.fit(llr[key.whole], whole.is_target, whole.speakers, whole.lists)
        return cls(recipe.scorer_names, combiners, fusers, validity, own.target_speakers, alarms)

    def columns(self, raw: RawScores) -> dict[str, np.ndarray]:
        """Each system's scores (T,)."""
        scores = {name: raw.scores[scorer] for name, scorer in self.scorers.items()}
        return {
            name: self.combiners[name].apply(s) if name in self.combiners else s[:, 0] for name, s in scores.items()
        }

    def answers(self, raw: RawScores, fusion: str = "llr") -> Answers:
        fused = fuse(self.fusers[fusion], for_fusion(raw, self.columns(raw), fusion), self.speakers)
        reasons = self._reasons(raw, np.isnan(fused[0]))
        llr, lowest, highest, floor = np.where(usable := ~reasons.astype(bool), fused, 0)
        most, ceilings = bound(self.speakers), self.validity.ceilings(raw)
        limited = (usable & (llr >= np.minimum(most, ceilings))).astype(np.int8) - (
            usable & (llr <= np.maximum(floor + math.log(2), -most))
        )
        # The bound holds the llr back, but says nothing of the true ratio, so it moves no end of an interval inward.
        lowest = np.minimum(lowest, np.minimum(bounded(lowest, self.speakers), ceilings))
        highest = np.maximum(highest, bounded(highest, self.speakers))
        return Answers(np.minimum(bounded(llr, self.speakers), ceilings), lowest, highest, limited, reasons)

    def out_of_fold(self, recipe: Recipe, raw: RawScores, key: Key) -> np.ndarray | None:
        """The llr of each calibration trial, from fusers that saw neither of its speakers. None if too few."""
        trials, llr = for_fusion(raw, _combine(recipe, raw, key)[1], "llr"), np.zeros(len(raw))
        counted = key.counted(raw) & (key.whole | self.validity.is_within(raw))
        for others, held_out in speaker_folds(key.speakers[:, 0], key.speakers[:, 1], folds=4):
            fitted = others[counted[others]]
            if not (fusers := fit_fusers(recipe, "llr", take(trials, fitted), take(key, fitted), fewest=2)):
                return None
            llr[held_out] = fuse(fusers, take(trials, held_out), self.speakers)[0]
        llr = np.where(self._reasons(raw, np.isnan(llr)).astype(bool), 0, llr)
        return np.minimum(bounded(llr, self.speakers), self.validity.ceilings(raw))

    def _reasons(self, raw: RawScores, unscored: np.ndarray) -> np.ndarray:
        """Later causes take the place of earlier ones, which they would explain."""
        reasons = self.validity.reasons(raw)
        reasons[unscored & ~reasons.astype(bool)] = Reason.NO_SCORES
        reasons[(raw.test.get("talkers") == 0) | (raw.enrolled.get("talkers") == 0)] = Reason.NOT_SPEECH
        reasons[(raw.test["other language"] == 1) | (raw.enrolled["other language"] == 1)] = Reason.OTHER_LANGUAGE
        reasons[(raw.test["seconds"] == 0) | (raw.enrolled_seconds == 0)] = Reason.NO_SPEECH
        reasons[reasons.astype(bool) & (raw.shared_seconds > raw.test["seconds"])] = Reason.SHARED_AUDIO
        for refusal in REFUSALS:
            reasons[raw.enrolled.get(refusal, [])] = refusal
        return reasons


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
