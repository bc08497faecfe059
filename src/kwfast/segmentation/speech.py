"""Telling speech from music, tones and noise, by how a second of sound moves.

Speech rises and falls with each syllable, and its pitch and formants glide. Notes and tones hold their frequencies,
and noise has none. One GMM knows these measures for speech, and another for the rest.
"""

from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np

from kwfast._ext.series import best_labels
from kwfast.acoustic.pool import StatePool
from kwfast.acoustic.tokens import Tokens
from kwfast.acoustic.training import train_pool
from kwfast.segmentation.sound import BLOCK, Sound, block_means, cepstra, smoothed
from kwfast.store import schema

_REACH = 2  # blocks each way, so that a measure spans 1.2 s
_GAUSSIANS = 32
_MOST_EVIDENCE = 4.0  # of one block; they overlap, so a likelihood ratio overstates it
_CHANGE_PENALTY = 6.0
_STEADY, _GLIDING = 0.003, (0.008, 0.1)  # relative changes of pitch in one step


@schema.stored(schema.SPEECH_DETECTOR)
class SpeechDetector:
    whitening: np.ndarray  # of the measures, since the Gaussians are diagonal
    speech: StatePool
    others: StatePool

    @classmethod
    def fit(cls, speech: Sequence[Sound], others: Sequence[Sound]) -> Self:
        spoken = np.concatenate([_measures(sound)[block_means(sound.active[:, None])[:, 0] > 0.4] for sound in speech])
        whitening = np.linalg.inv(np.linalg.cholesky(np.cov(spoken.T))).T.astype(np.float32)
        classes = (rows @ whitening for rows in (spoken, np.concatenate(list(map(_measures, others)))))
        return cls(
            whitening, *(train_pool(rows, Tokens.one_state([0], [len(rows)]), 1, _GAUSSIANS) for rows in classes)
        )

    def __call__(self, sound: Sound) -> np.ndarray:
        """(steps,) whether each is in a stretch of speech. Pauses go with what surrounds them."""
        if len(sound) < BLOCK:
            return np.ones(len(sound), bool)
        rows = _measures(sound) @ self.whitening
        ratios = self.speech.emissions(rows, n_threads=1) - self.others.emissions(rows, n_threads=1)
        evidence = ratios.clip(-_MOST_EVIDENCE, _MOST_EVIDENCE) * (block_means(sound.active[:, None]) > 0)
        evidence = np.pad(evidence, ((1, 1), (0, 0)), constant_values=2 * _CHANGE_PENALTY)  # a cut end pays in full too
        labels = best_labels(np.hstack([evidence, -evidence]) / 2, _CHANGE_PENALTY)[1:-1]
        return (labels == 0).take(np.arange(len(sound)) // BLOCK, mode="clip")


def _measures(sound: Sound) -> np.ndarray:
    """(blocks, 18). None depends on the gain, and loud steps count most, so that noise in the pauses matters little."""
    power, (hertz, periodicity) = sound.power, sound.pitch
    energy = power @ np.ones((power.shape[1], 1), np.float32) + 1e-12
    around = _local(energy).take(np.arange(len(sound)) // BLOCK, axis=0, mode="clip")
    level, weights = np.log(energy + 1e-3 * around), np.minimum(energy / around, 1)
    shape = cepstra(power, 3e-4 * around, filters=12, bend=700, count=6)
    ripple = np.log(power + 3e-5 * around) @ _high_pass(power.shape[1])  # harmonics and partials
    depth = np.sqrt(np.vecdot(ripple, ripple))[:, None] + 1e-2

    def earlier(values: np.ndarray, steps: int) -> np.ndarray:
        return np.roll(values, steps, axis=0)

    def mean(values: np.ndarray, own_weights: np.ndarray = weights) -> np.ndarray:
        sums = _local(np.hstack([values * own_weights, own_weights]))
        return sums[:, :-1] / (sums[:, -1:] + 1e-3)

    def log_spread(values: np.ndarray, own_weights: np.ndarray) -> np.ndarray:
        first, second = np.hsplit(mean(np.hstack([values, values**2]), own_weights), 2)
        return np.log(np.maximum(second - first**2, 0) + 1e-3) / 2

    def kept_for(steps: int) -> np.ndarray:
        likeness = np.vecdot(ripple, earlier(ripple, steps))[:, None] / (depth * earlier(depth, steps))
        return mean(likeness, weights * earlier(weights, steps))

    def moved_in(steps: int) -> np.ndarray:
        moves = np.square(shape - earlier(shape, steps)).sum(axis=1, keepdims=True)
        return np.log(mean(moves, weights * earlier(weights, steps)) + 1e-2)

    glide = np.where((hertz > 0) & (earlier(hertz, 1) > 0), abs(np.log((hertz + 1) / (earlier(hertz, 1) + 1))), 1)
    voicing = np.stack([periodicity, glide < _STEADY, (_GLIDING[0] < glide) & (glide < _GLIDING[1])], axis=1)
    spreads = log_spread(shape, weights)
    return np.hstack(
        [
            log_spread(level - np.log(around), np.ones_like(weights)),
            _local(weights),
            *(np.log(_local(abs(level - earlier(level, steps))) + 0.02) for steps in (1, 4)),
            mean(np.hstack([depth, np.log(power.max(axis=1, keepdims=True) / energy + 1e-3), voicing])),
            *map(kept_for, (1, 3, 6, 12)),
            *(part.mean(axis=1, keepdims=True) for part in np.hsplit(spreads, [1, 3])),
            *map(moved_in, (1, 4)),
        ]
    )


def _local(values: np.ndarray) -> np.ndarray:
    return smoothed(block_means(values), _REACH)


@cache
def _high_pass(bins: int) -> np.ndarray:
    """Subtracts from each bin the mean of the seven around it."""
    return np.eye(bins, dtype=np.float32) - smoothed(np.eye(bins, dtype=np.float32), 3).T
