"""From the columns of a recipe's systems to one calibrated log-likelihood ratio, before any guard."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from kwfast.backend.fusion import BilinearFusion
from kwfast.backend.outliers import Outliers
from kwfast.backend.qmf import Qmf
from kwfast.calibration.damage import DamageCalibration, columns_of
from kwfast.calibration.key import FEWEST_SPEAKERS, Key
from kwfast.calibration.quality_measures import channel_pairs, quality_measures
from kwfast.recipes.settings import Recipe
from kwfast.scoring.raw import RawScores
from kwfast.store import schema
from kwfast.store.ragged import take

_STANDARD_ERRORS = 2.3  # cover 95% in simulations; 1.96 falls short, since a few speakers make most of the errors
# Parts of one call share a channel. Calibrated on those, a true speaker on another day would look like a stranger.
_OUTLIERS_OF_ONE_SESSION = 0.2


def for_fusion(raw: RawScores, columns: dict[str, np.ndarray], fusion: str) -> RawScores:
    """Trials as fusers take them: with one (T,) column of scores for each system, and one fusion's classes."""
    return replace(raw, scores=columns, classes={"": raw.classes.get(fusion, np.zeros(len(raw), "U1"))})


def _log_priors(trials: RawScores) -> np.ndarray:
    """A test's talkers share the chance of a match, in proportion to their speech: K equal ones cost ln K each."""
    return np.log(np.where(trials.test.get("tries", 1) > 1, trials.test.get("share", 1), 1))


def _scored_by(trials: RawScores, systems: tuple[str, ...]) -> np.ndarray:
    return ~np.isnan(columns_of(trials.scores, systems)).all(axis=1)


@schema.stored(schema.FUSER)
class Fuser:
    """Fuses `systems`, for the trials in which any of the `needed` ones has a score."""

    systems: tuple[str, ...]
    needed: tuple[str, ...]
    fusion: BilinearFusion
    measures: tuple[str, ...]  # of quality, that `qmf` follows
    channel_pairs: tuple[int, ...]  # that it was fitted on
    qmf: Qmf  # of undamaged trials
    damage: DamageCalibration | None
    outliers: Outliers

    @classmethod
    def fit(cls, systems: tuple[str, ...], needed: tuple[str, ...], trials: RawScores, key: Key) -> Self:
        scores, classes, whole = columns_of(trials.scores, systems), trials.classes[""], key.whole
        fusion = BilinearFusion.fit(
            scores[whole], key.is_target[whole], classes[whole], speakers=key.speakers[whole, 0]
        )
        fused, weights = fusion.apply(scores, classes), key.weights(trials)
        pairs = tuple(np.unique(channel_pairs(trials)).tolist())
        named, plain = quality_measures(trials, pairs), np.flatnonzero(~key.damaged)
        own, quality = take(key, plain), columns_of(named, tuple(named))
        qmf = Qmf.fit(fused[plain], quality[plain], own.is_target, own.weights(take(trials, plain)), own.speakers)
        qmf = qmf.extended_to_zero(list(named).index("sides"))  # strangers too score higher against more sides
        damage = DamageCalibration.fit(fused, quality, trials, key) if weights[key.damaged].any() else None
        fuser = cls(systems, needed, fusion, tuple(named), pairs, qmf, damage, Outliers(1, 0, 0))
        slopes, offsets, _ = fuser._calibration(fused, trials)
        outliers = Outliers.fit(slopes * fused + offsets, key.is_target, weights, key.target_speakers)
        if key.same_session.any():  # `Key.counted` keeps such targets only where there are no others
            outliers = replace(outliers, share=max(outliers.share, _OUTLIERS_OF_ONE_SESSION))
        return replace(fuser, outliers=outliers)

    def apply(self, trials: RawScores, speakers: int) -> np.ndarray:
        """(4, T): each trial's llr, the ends of its 95% interval for so many `speakers`, and its floor."""
        fused = self.uncorrected(trials)
        slopes, offsets, deviations = self._calibration(fused, trials)
        llr, margin = slopes * fused + offsets, _STANDARD_ERRORS * deviations
        floor = np.full(len(llr), np.log(self.outliers.share))
        return np.stack(
            [self.outliers.apply(llr), *self.outliers.interval(llr - margin, llr + margin, speakers), floor]
        )

    def terms(self, trial: RawScores) -> tuple[dict[str, float], float]:
        """For a batch of one, the weight of each system that is present, and the offset."""
        present = ~np.isnan(columns_of(trial.scores, self.systems)[0])
        weights, offset = self.fusion.terms(present, str(trial.classes[""][0]))
        (slope,), (shift,), _ = self._calibration(self.uncorrected(trial), trial)
        gain = self.outliers.gain
        used = {name: gain * slope * weight for name, weight in zip(self.systems, weights, strict=True) if weight}
        return used, gain * (slope * offset + shift) + self.outliers.shift

    def uncorrected(self, trials: RawScores) -> np.ndarray:
        """(T,) the llr before any quality measure."""
        return self.fusion.apply(columns_of(trials.scores, self.systems), trials.classes[""])

    def _calibration(self, fused: np.ndarray, trials: RawScores) -> np.ndarray:
        """(3, T): each trial's slope, its offset, and the standard error of its llr."""
        quality = columns_of(quality_measures(trials, self.channel_pairs), self.measures)

        def by(qmf: Qmf) -> np.ndarray:
            slopes, offsets = qmf.terms(quality)
            return np.stack([slopes, offsets + _log_priors(trials), qmf.deviations(fused, quality)])

        if self.damage is None:
            return by(self.qmf)
        chances = self.damage.probabilities(trials)
        return (1 - chances) * by(self.qmf) + chances * by(self.damage.qmf)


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
        scored = np.flatnonzero(_scored_by(trials, needed) if needed else [])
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


def fuse(fusers: tuple[Fuser, ...], trials: RawScores, speakers: int) -> np.ndarray:
    """As `Fuser.apply`, with NaN where no fuser has scores."""
    llr = np.full((4, len(trials)), np.nan)
    for fuser, numbers in assigned(fusers, trials):
        llr[:, numbers] = fuser.apply(take(trials, numbers), speakers)
    return llr
