"""Scoring frames by their likelihood under MAP-adapted means, over that under the UBM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kwfast.acoustic.pool import map_means
from kwfast.acoustic.units import packed
from kwfast.backend.arrays import members
from kwfast.backend.back_end import Delegate, SpeakerModels
from kwfast.extractors.statistics import Statistics
from kwfast.extractors.ubm import Ubm
from kwfast.scoring.scorer import Models, Scorer, TokenFrames, Vectors
from kwfast.store import schema
from kwfast.store.ragged import Ragged


@schema.stored(schema.LIKELIHOOD_SCORER)
class LikelihoodScorer(Scorer):
    """A side's vector holds its Baum-Welch statistics, and a speaker's row their adapted means."""

    ubm: Ubm

    kind = "likelihood"

    @property
    def vector_bytes(self) -> int:
        return self.ubm.means[0].nbytes

    def vectors(self, statistics: Statistics) -> Vectors:
        rows = statistics.tables[self.system.units[0]]
        sums = np.concatenate([rows["occupancy_0"][..., None], rows["first_order_0"]], axis=-1)
        return Vectors(sums.reshape(len(statistics), -1), self.ubm.present(rows)[:, None])

    def tests(self, statistics: Statistics) -> tuple[TokenFrames, ...]:
        tests = []
        for utterance in map(statistics.utterance, range(len(statistics))):
            tokens = self.ubm.tokens(utterance)
            tests.append(TokenFrames(utterance.frames(self.ubm.frontends[0])[tokens.frame_indices()], packed(tokens)))
        return tuple(tests)

    def train(self, vectors: Ragged, present: Ragged, left_out: Sequence[np.ndarray], delegate: Delegate) -> Models:
        prior = self.ubm.means[0]
        sums = np.add.reduceat(vectors.values, vectors.offsets[:-1]).reshape(len(vectors), *prior.shape[:2], -1)
        means = map_means(prior, sums[..., 0], sums[..., 1:], self.system.tau)
        return (
            SpeakerModels.of_rows(means.reshape(len(means), -1), np.where(sums[..., 0].any(axis=(1, 2)), 0, np.nan)),
        )

    def score(self, models: Models, tests: Sequence[TokenFrames], targets: np.ndarray, sides: np.ndarray) -> np.ndarray:
        means, scores = models[0].rows.values.reshape(-1, *self.ubm.means[0].shape), np.full(len(targets), np.nan)
        for trials in members(sides):
            test, adapted = tests[sides[trials[0]]], means[targets[trials]]
            if len(test.frames):
                scores[trials] = self.ubm.likelihood_ratios(test.frames, test.tokens, adapted, self.system.top)
        return (scores + models[0].biases[targets])[:, None]

    def frame_scores(self, test: Statistics, models: Models, gains: np.ndarray, pulls: Sequence[Any]) -> np.ndarray:
        return gains[0] * self.ubm.frame_ratios(test.utterance(0), models[0].rows[0])
