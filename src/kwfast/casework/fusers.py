"""From the columns of a recipe's systems to one calibrated log-likelihood ratio, before any limits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from kwfast.backend.conditioning import Conditioning
from kwfast.backend.fusion import BilinearFusion
from kwfast.backend.outliers import Outliers
from kwfast.recipes.settings import Recipe
from kwfast.store.ragged import take
from kwfast.systems.comparison import Comparison

FEWEST_SPEAKERS = 5  # with target trials, to calibrate on
_NORMAL_95 = 1.96


@dataclass(frozen=True)
class Labels:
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


@dataclass(frozen=True)
class Trials:
    """A batch of trials as one fusion sees them."""

    columns: dict[str, np.ndarray]
    classes: np.ndarray
    circumstances: np.ndarray

    @classmethod
    def of(cls, fusion: str, columns: Mapping[str, np.ndarray], found: Comparison) -> Self:
        sides = np.maximum(found.enrolled["sides"], 1)
        seconds = np.stack([found.enrolled_seconds, found.test["seconds"]])
        enrolled_mic, test_mic = found.enrolled["mic"], found.test["mic"]
        crossed = enrolled_mic * (1 - test_mic) + test_mic * (1 - enrolled_mic)
        snr = np.array([facts.get("snr", np.zeros(len(sides))) for facts in (found.enrolled, found.test)])
        channel = [crossed, enrolled_mic * test_mic, snr.min(axis=0), np.ptp(snr, axis=0)]
        circumstances = np.column_stack([1 / sides, *(seconds + 1) ** -0.5, *channel])
        return cls(dict(columns), found.classes.get(fusion, np.zeros(len(sides), "U1")), circumstances)

    def __len__(self) -> int:
        return len(self.classes)

    def matrix(self, systems: tuple[str, ...]) -> np.ndarray:
        return np.array([self.columns[name] for name in systems], np.float64).reshape(len(systems), len(self)).T

    def any_of(self, systems: tuple[str, ...]) -> np.ndarray:
        return ~np.isnan(self.matrix(systems)).all(axis=1)


@dataclass(frozen=True)
class Fuser:
    """Fuses `systems`, for the trials in which any of the `needed` ones has a score."""

    systems: tuple[str, ...]
    needed: tuple[str, ...]
    fusion: BilinearFusion
    conditioning: Conditioning
    outliers: Outliers

    @classmethod
    def fit(cls, systems: tuple[str, ...], needed: tuple[str, ...], trials: Trials, labels: Labels) -> Self:
        scores, whole = trials.matrix(systems), labels.whole
        fusion = BilinearFusion.fit(
            scores[whole], labels.is_target[whole], trials.classes[whole], speakers=labels.speakers[whole, 0]
        )
        fused = fusion.apply(scores, trials.classes)
        conditioning = Conditioning.fit(fused, trials.circumstances, labels.is_target, labels.weights, labels.speakers)
        slopes, offsets = conditioning.terms(trials.circumstances)
        outliers = Outliers.fit(slopes * fused + offsets, labels.is_target, labels.weights, labels.target_speakers)
        return cls(systems, needed, fusion, conditioning, outliers)

    def apply(self, trials: Trials) -> np.ndarray:
        """(3, T): each trial's llr, and the ends of its 95% interval."""
        fused = self.fusion.apply(trials.matrix(self.systems), trials.classes)
        slopes, offsets = self.conditioning.terms(trials.circumstances)
        margins = np.outer([0, -_NORMAL_95, _NORMAL_95], self.conditioning.deviations(fused, trials.circumstances))
        return self.outliers.apply(slopes * fused + offsets + margins)

    def terms(self, trial: Trials) -> tuple[dict[str, float], float]:
        """For a batch of one, the weight of each system that is present, and the offset."""
        present = ~np.isnan(trial.matrix(self.systems)[0])
        weights, offset = self.fusion.terms(present, str(trial.classes[0]))
        (slope,), (shift,) = self.conditioning.terms(trial.circumstances)
        gain = self.outliers.gain
        used = {name: gain * slope * weight for name, weight in zip(self.systems, weights, strict=True) if weight}
        return used, gain * (slope * offset + shift) + self.outliers.shift


def fit_fusers(
    recipe: Recipe, fusion: str, trials: Trials, labels: Labels, fewest: int = FEWEST_SPEAKERS
) -> tuple[Fuser, ...]:
    """A fuser for trials with word times, and another, of the systems that need none, for the rest.

    One for which too few speakers have scores is left out.
    """
    systems = recipe.fusions[fusion].systems or tuple(recipe.systems)
    wordless = tuple(
        name for name in systems if all(recipe.units[u].kind in ("gmm", "external") for u in recipe.systems[name].units)
    )
    fusers = []
    for fused, needed in ((systems, tuple(name for name in systems if name not in wordless)), (wordless, wordless)):
        scored = np.flatnonzero(trials.any_of(needed))
        if take(labels, scored[labels.whole[scored]]).target_speakers >= fewest:
            fusers.append(Fuser.fit(fused, needed, take(trials, scored), take(labels, scored)))
    return tuple(fusers)


def assigned(fusers: tuple[Fuser, ...], trials: Trials) -> Iterator[tuple[Fuser, np.ndarray]]:
    """Each fuser with the numbers of the trials that it is the first to fit."""
    left = np.ones(len(trials), bool)
    for fuser in fusers:
        taken = left & trials.any_of(fuser.needed)
        left &= ~taken
        if taken.any():
            yield fuser, np.flatnonzero(taken)


def fuse(fusers: tuple[Fuser, ...], trials: Trials) -> np.ndarray:
    """As `Fuser.apply`, with 0 where there is no evidence."""
    llr = np.zeros((3, len(trials)))
    for fuser, numbers in assigned(fusers, trials):
        llr[:, numbers] = fuser.apply(take(trials, numbers))
    return llr
