"""Scoring embeddings by their cosine, as they come or after WCCN. It keeps no impostors, so it holds nobody's voice."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kwfast.backend.back_end import Delegate, SpeakerModels
from kwfast.backend.wccn import wccn_transform
from kwfast.extractors.statistics import Statistics
from kwfast.scoring.scorer import Models, Scorer, Vectors
from kwfast.scoring.vectors import frame_terms, system_vectors
from kwfast.store import schema
from kwfast.store.ragged import Ragged

_BLOCK = 4096  # trials at a time


@schema.stored("system scatter")
class EmbeddingScorer(Scorer):
    """A speaker's row is the sum of their embeddings before WCCN, so it still serves after the scatter is adapted."""

    scatter: np.ndarray | None  # (D, D) within speakers; None for no WCCN

    kind = "embeddings"

    @cached_property
    def _transform(self) -> np.ndarray | None:
        return None if self.scatter is None else wccn_transform(self.scatter)

    def vectors(self, statistics: Statistics) -> Vectors:
        vectors = system_vectors(self.system, None, statistics)
        return Vectors(_unit(vectors.values) * vectors.present, vectors.present)

    def train(self, vectors: Ragged, present: Ragged, left_out: Sequence[np.ndarray], delegate: Delegate) -> Models:
        sums = np.add.reduceat(vectors.values, vectors.offsets[:-1])
        return (SpeakerModels.of_rows(sums, np.where(sums.any(axis=1), 0, np.nan)),)

    def score(self, models: Models, tests: Vectors, targets: np.ndarray, sides: np.ndarray) -> np.ndarray:
        enrolled, tested = self.projected(models[0].rows.values), self.projected(tests.values)
        scores = np.where(tests.present[sides, 0], models[0].biases[targets], np.nan)
        for first in range(0, len(scores), _BLOCK):
            block = slice(first, first + _BLOCK)
            scores[block] += np.vecdot(enrolled[targets[block]], tested[sides[block]])
        return scores[:, None]

    def frame_scores(self, test: Statistics, models: Models, gains: np.ndarray, pulls: Sequence[Any]) -> np.ndarray:
        vector, (enrolled,) = self.vectors(test).values, self.projected(models[0].rows.values)
        transform = np.eye(len(enrolled)) if self._transform is None else self._transform
        normal = gains[0] * transform @ enrolled / np.linalg.norm(vector @ transform)
        return frame_terms(self.system, test, normal * vector[0])

    def projected(self, vectors: np.ndarray) -> np.ndarray:
        """After WCCN, and of unit length."""
        return _unit(vectors if self._transform is None else vectors @ self._transform)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
