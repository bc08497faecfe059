"""Short vectors in which one talker's blocks of speech scatter like unit Gaussian noise about that talker's point."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from kwfast._ext.pitch import log_contour
from kwfast._ext.series import best_labels
from kwfast.acoustic.pool import StatePool
from kwfast.acoustic.tokens import Tokens
from kwfast.acoustic.training import train_pool
from kwfast.segmentation.clustering import OTHER_LINE, means, medians
from kwfast.segmentation.sound import BLOCK, Sound, block_means, cepstra
from kwfast.store import schema

_CLASSES, _CLASS_CEPSTRA = 4, 12  # broad classes of sounds; more of them follow the words rather than the voice
_DIMENSIONS = 20
_CHANGE_PENALTY = 40.0  # between steps
_NOISE_PENALTY = np.float32(5)
_POOLED = 4  # blocks; neighbours are correlated, so the scatter is measured over a second


@schema.stored(schema.VOICE_SPACE)
class VoiceSpace:
    """Within each class of sounds, how far a block's cepstra and pitch lie from the usual, projected by LDA."""

    classes: StatePool  # a state for each
    means: np.ndarray  # (classes, features)
    projection: np.ndarray

    @classmethod
    def fit(cls, recordings: Sequence[Sound]) -> Self:
        """Each recording is of one talker."""
        from scipy.linalg import eigh

        features = [_features(sound, sound.voiced) for sound in recordings]
        features = [rows for rows in features if len(rows) >= 3 * _POOLED * BLOCK]
        sample = np.concatenate([_standardised(rows)[::8] for rows in features])
        gmm = train_pool(sample, Tokens.one_state([0], [len(sample)]), 1, _CLASSES)
        states = np.ones((_CLASSES, 1), np.float32)
        classes = StatePool(
            states, gmm.means.swapaxes(0, 1), gmm.variances.swapaxes(0, 1), np.full(_CLASSES, 0.5, np.float32)
        )
        posteriors = np.concatenate([_posteriors(classes, rows) for rows in features])
        usual = posteriors.T @ np.concatenate(features) / posteriors.sum(axis=0)[:, None]
        seconds = [_offsets(classes, usual, rows) for rows in features]
        seconds = [b[: len(b) // _POOLED * _POOLED].reshape(-1, _POOLED, b.shape[1]).mean(axis=1) for b in seconds]
        within = _POOLED * np.cov(np.concatenate([rows - rows.mean(axis=0) for rows in seconds]).T)
        between = np.cov(np.array([rows.mean(axis=0) for rows in seconds]).T)
        directions = eigh(between, within + 1e-3 * np.diag(within.diagonal()))[1]
        return cls(classes, usual, directions[:, -_DIMENSIONS:].astype(np.float32))

    def refined(self, sound: Sound, speech: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """From a label for each block to one for each step, by Gaussians fitted to this recording's talkers."""
        features = self._centred(sound, speech)
        offsets = features - _posteriors(self.classes, features) @ self.means
        labels, floors = labels.take(np.arange(len(speech)) // BLOCK, mode="clip"), sound.floors(speech)
        for _ in range(2):
            centres = means(offsets, labels)
            scatter = np.cov((offsets - centres[labels]).T)
            weights = np.linalg.solve(scatter + np.diag(0.1 * scatter.diagonal() + 1e-9), centres.T)
            fits = (offsets @ weights - np.vecdot(centres, weights.T) / 2).astype(np.float32)
            lines = medians(floors, labels)  # a talker on a quiet line does not speak in another's noise
            fits -= _NOISE_PENALTY * np.outer(floors > lines.max() - OTHER_LINE / 2, lines < lines.max() - OTHER_LINE)
            labels = np.unique(best_labels(fits, _CHANGE_PENALTY), return_inverse=True)[1]
        return labels

    def vectors(self, sound: Sound, speech: np.ndarray) -> np.ndarray:
        """One for each whole block of the steps numbered in `speech`, which must fill at least one."""
        return _offsets(self.classes, self.means, self._centred(sound, speech)) @ self.projection

    def _centred(self, sound: Sound, speech: np.ndarray) -> np.ndarray:
        """What all talkers share tells none apart."""
        features = _features(sound, speech)
        return features + (self.means.mean(axis=0) - features.mean(axis=0))


def _features(sound: Sound, speech: np.ndarray) -> np.ndarray:
    power, (hertz, periodicity) = sound.power[speech], np.ascontiguousarray(sound.pitch[:, speech])
    floor = 1e-7 * power.sum(axis=1, keepdims=True) + 1e-12
    return np.column_stack(
        [cepstra(power, floor, filters=40, bend=2000, count=23), log_contour(hertz, 150), periodicity]
    )


def _standardised(features: np.ndarray) -> np.ndarray:
    rows = np.column_stack([features[:, :_CLASS_CEPSTRA], features[:, -1]])
    return (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-3)


def _posteriors(classes: StatePool, features: np.ndarray) -> np.ndarray:
    densities = np.ascontiguousarray(classes.emissions(_standardised(features), n_threads=1).T)
    odds = np.exp(densities - densities.max(axis=0))
    return (odds / odds.sum(axis=0)).T


def _offsets(classes: StatePool, usual: np.ndarray, features: np.ndarray) -> np.ndarray:
    posteriors, whole = _posteriors(classes, features), len(features) // BLOCK * BLOCK
    by_class = posteriors[:whole].reshape(-1, BLOCK, len(usual)).swapaxes(1, 2)
    sums = by_class @ features[:whole].reshape(len(by_class), BLOCK, -1) / BLOCK
    return (sums - block_means(posteriors)[..., None] * usual).reshape(len(sums), -1)
