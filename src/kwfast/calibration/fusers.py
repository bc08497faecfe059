"""From the columns of a recipe's systems to one calibrated log-likelihood ratio, before any guard."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kwfast.backend.fusion import BilinearFusion
from kwfast.backend.outliers import Outliers
from kwfast.backend.qmf import Qmf
from kwfast.recipes.settings import Recipe
from kwfast.scoring.trials import RawScores
from kwfast.store import schema
from kwfast.store.ragged import take

FEWEST_SPEAKERS = 5  # with target trials, to calibrate on
_NORMAL_95 = 1.96


@dataclass(frozen=True)
class Key:
    """What is known of a batch of calibration trials."""

    is_target: np.ndarray
    speakers: np.ndarray  # (T, 2) numbers: the model's and the test's
    lists: np.ndarray  # the number of the trial list that each came from
    whole: np.ndarray  # False where a side is an excerpt

    @property
    def target_speakers(self) -> int:
        return 0 if self.is_target.all() else len(np.unique(self.speakers[self.is_target, 0]))

    @property
    def weights(self) -> np.ndarray:
        """Each list's targets and its non-targets weigh the same, or its share of targets would leak into the llr."""
        cells = 2 * self.lists + self.is_target
        weights = 1 / np.bincount(cells)[cells]
        return weights / (2 * np.bincount(self.is_target, weights)[self.is_target.astype(np.intp)])


def for_fusion(raw: RawScores, columns: dict[str, np.ndarray], fusion: str) -> RawScores:
    """Trials as fusers take them: with one (T,) column of scores for each system, and one fusion's classes."""
    return replace(raw, scores=columns, classes={"": raw.classes.get(fusion, np.zeros(len(raw), "U1"))})


def _quality_measures(trials: RawScores) -> np.ndarray:
    """(T, F): the number of enrolment sides, both durations, the channel types and the noise levels."""
    sides, seconds = (
        np.maximum(trials.enrolled["sides"], 1),
        np.stack([trials.enrolled_seconds, trials.test["seconds"]]),
    )
    enrolled_mic, test_mic = trials.enrolled["mic"], trials.test["mic"]
    crossed = enrolled_mic * (1 - test_mic) + test_mic * (1 - enrolled_mic)
    snr = np.array([quality.get("snr", np.zeros(len(sides))) for quality in (trials.enrolled, trials.test)])
    channel = [crossed, enrolled_mic * test_mic, snr.min(axis=0), np.ptp(snr, axis=0)]
    return np.column_stack([1 / sides, *(seconds + 1) ** -0.5, *channel])


def _matrix(trials: RawScores, systems: tuple[str, ...]) -> np.ndarray:
    return np.array([trials.scores[name] for name in systems], np.float64).reshape(len(systems), len(trials)).T


def _scored_by(trials: RawScores, systems: tuple[str, ...]) -> np.ndarray:
    return ~np.isnan(_matrix(trials, systems)).all(axis=1)


@schema.stored(schema.FUSER)
class Fuser:
    """Fuses `systems`, for the trials in which any of the `needed` ones has a score."""

    systems: tuple[str, ...]
    needed: tuple[str, ...]
    fusion: BilinearFusion
    qmf: Qmf
    outliers: Outliers

    @classmethod
    def fit(cls, systems: tuple[str, ...], needed: tuple[str, ...], trials: RawScores, key: Key) -> Self:
        scores, quality, whole = _matrix(trials, systems), _quality_measures(trials), key.whole
        fusion = BilinearFusion.fit(
            scores[whole], key.is_target[whole], trials.classes[""][whole], speakers=key.speakers[whole, 0]
        )
        fused = fusion.apply(scores, trials.classes[""])
        qmf = Qmf.fit(fused, quality, key.is_target, key.weights, key.speakers)
        slopes, offsets = qmf.terms(quality)
        outliers = Outliers.fit(slopes * fused + offsets, key.is_target, key.weights, key.target_speakers)
        return cls(systems, needed, fusion, qmf, outliers)

    def apply(self, trials: RawScores) -> np.ndarray:
        """(3, T): each trial's llr, and the ends of its 95% interval."""
        fused, quality = self.fusion.apply(_matrix(trials, self.systems), trials.classes[""]), _quality_measures(trials)
        slopes, offsets = self.qmf.terms(quality)
        margins = np.outer([0, -_NORMAL_95, _NORMAL_95], self.qmf.deviations(fused, quality))
        return self.outliers.apply(slopes * fused + offsets + margins)

    def terms(self, trial: RawScores) -> tuple[dict[str, float], float]:
        """For a batch of one, the weight of each system that is present, and the offset."""
        present = ~np.isnan(_matrix(trial, self.systems)[0])
        weights, offset = self.fusion.terms(present, str(trial.classes[""][0]))
        (slope,), (shift,) = self.qmf.terms(_quality_measures(trial))
        gain = self.outliers.gain
        used = {name: gain * slope * weight for name, weight in zip(self.systems, weights, strict=True) if weight}
        return used, gain * (slope * offset + shift) + self.outliers.shift


def fit_fusers(
    recipe: Recipe, fusion: str, trials: RawScores, key: Key, fewest: int = FEWEST_SPEAKERS
) -> tuple[Fuser, ...]:
    """A fuser for trials with word times, and another, of the systems that need none, for the rest.

    One for which too few speakers have scores is left out.
    """
    systems = recipe.fusions[fusion].systems or tuple(recipe.systems)
    wordless = tuple(name for name in systems if not any(kind.needs_words for kind in recipe.extractors_of(name)))
    fusers = []
    for fused, needed in ((systems, tuple(name for name in systems if name not in wordless)), (wordless, wordless)):
        scored = np.flatnonzero(_scored_by(trials, needed))
        if take(key, scored[key.whole[scored]]).target_speakers >= fewest:
            fusers.append(Fuser.fit(fused, needed, take(trials, scored), take(key, scored)))
    return tuple(fusers)


def assigned(fusers: tuple[Fuser, ...], trials: RawScores) -> Iterator[tuple[Fuser, np.ndarray]]:
    """Each fuser with the numbers of the trials that it is the first to fit."""
    left = np.ones(len(trials), bool)
    for fuser in fusers:
        taken = left & _scored_by(trials, fuser.needed)
        left &= ~taken
        if taken.any():
            yield fuser, np.flatnonzero(taken)


def fuse(fusers: tuple[Fuser, ...], trials: RawScores) -> np.ndarray:
    """As `Fuser.apply`, with 0 where there is no evidence."""
    llr = np.zeros((3, len(trials)))
    for fuser, numbers in assigned(fusers, trials):
        llr[:, numbers] = fuser.apply(take(trials, numbers))
    return llr
