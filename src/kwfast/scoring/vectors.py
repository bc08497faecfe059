"""Scoring supervectors and embeddings through a back end: NAP, then an SVM or a cosine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from kwfast.backend.back_end import BackEnd, Delegate, inverse_lengths
from kwfast.backend.kernels import squared_lengths
from kwfast.backend.rank import RankTable
from kwfast.extractors.statistics import Statistics
from kwfast.recipes.settings import System
from kwfast.scoring.own_voice import stands_out
from kwfast.scoring.scorer import Models, Scorer, Vectors
from kwfast.store import schema
from kwfast.store.ragged import Ragged


def joined_views(system: System, statistics: Statistics) -> tuple[Vectors, list[slice]]:
    """The views of a system's units side by side, and the columns of each."""
    units = [(statistics.extractors[name], statistics.tables[name]) for name in system.units]
    scaled = system.scaling == "kl"
    views = [view for extractor, rows in units for view in extractor.vectors(rows, system.tau, scaled=scaled)]
    if system.combiner:
        present, _ = units[0][0].keyword_parts(units[0][1])
    else:
        present = np.all([extractor.present(rows) for extractor, rows in units], axis=0)[:, None]
    columns = [slice(*ends) for ends in pairwise(accumulate((view.shape[1] for view in views), initial=0))]
    return Vectors(views[0] if len(views) == 1 else np.concatenate(views, axis=1), present), columns


def system_vectors(system: System, ranks: RankTable | None, statistics: Statistics) -> Vectors:
    """Each side's vector before NAP: rank-normalised, and with each view given its length and weight."""
    vectors, columns = joined_views(system, statistics)
    values, weight = vectors.values, system.weights.get
    if ranks is not None:
        np.subtract(ranks.apply(values, n_threads=1, overwrite=True), 0.5, out=values)
    weights = [weight(u, 1) * weight(view, 1) for u in system.units for view in statistics.extractors[u].view_names]
    for view, share in zip(columns, weights, strict=True):
        if system.length_norm:
            lengths = inverse_lengths(squared_lengths(values[:, view]))
            values[:, view] *= lengths[:, None] * (share / sum(weights)) ** 0.5
        elif share != 1:
            values[:, view] *= share**0.5
    return vectors


def frame_terms(system: System, test: Statistics, terms: np.ndarray) -> np.ndarray:
    """(T,) each frame's share of a score that has these (D,) terms in one test's vector."""
    utterance, views = test.utterance(0), iter(joined_views(system, test)[1])
    scores = np.zeros(len(utterance.speech))
    for name in system.units:
        own = [terms[next(views)] for _ in test.extractors[name].view_names]
        scores += test.extractors[name].frame_scores(utterance, test.tables[name], system.tau, own)
    return scores


@schema.stored(schema.VECTOR_SCORER, recordings="impostor_digests")
class VectorScorer(Scorer):
    """A back end for each part and, with NAP by channel, a second set of them for telephone trials."""

    ranks: RankTable | None
    impostors: np.ndarray  # (N, D)
    impostor_digests: np.ndarray  # (N,) of their recordings
    voices: np.ndarray | None  # (N,) a number for each impostor's speaker; None in format version 1
    parts: tuple[tuple[int, int], ...]  # the first and last-plus-one column of each
    back_ends: tuple[BackEnd, ...]

    kind = "vectors"

    @property
    def impostor_recordings(self) -> np.ndarray:
        return self.impostor_digests

    @property
    def vector_bytes(self) -> int:
        return self.impostors[0].nbytes

    def vectors(self, statistics: Statistics) -> Vectors:
        return system_vectors(self.system, self.ranks, statistics)

    def _each(self) -> Iterator[tuple[BackEnd, int, slice]]:
        for number, back_end in enumerate(self.back_ends):
            part = number % len(self.parts)
            yield back_end, part, slice(*self.parts[part])

    def train(self, vectors: Ragged, present: Ragged, left_out: Sequence[np.ndarray], delegate: Delegate) -> Models:
        rows = [np.flatnonzero(np.isin(self.impostor_digests, digests)) for digests in left_out]
        models = []
        for back_end, part, columns in self._each():
            has = present.values[:, part]
            sizes = np.diff(np.concatenate([[0], np.cumsum(has)])[vectors.offsets])
            own = Ragged.sized(vectors.values[has, columns], sizes)
            models.append(back_end.train(own, self.impostors[:, columns], rows, delegate))
        return tuple(models)

    def score(self, models: Models, tests: Vectors, targets: np.ndarray, sides: np.ndarray) -> np.ndarray:
        scores = np.empty((len(targets), len(self.back_ends)))
        for number, (back_end, part, columns) in enumerate(self._each()):
            projected, _ = back_end.project(tests.values[:, columns])
            found = back_end.score(models[number], projected, self.impostors[:, columns], targets, sides)
            scores[:, number] = np.where(tests.present[sides, part], found, np.nan)
        return scores

    def own_voice(self, vectors: Ragged, present: Ragged) -> list[np.ndarray]:
        if not self.system.leave_out_own_voice or self.voices is None:
            return super().own_voice(vectors, present)
        back_end, has = self.back_ends[0], present.values[:, :1]
        means = np.add.reduceat(back_end.project(vectors.values)[0] * has, vectors.offsets[:-1])
        voices, voice_means = self._voice_means
        return [self.impostor_digests[back_end.usable[row[voices]]] for row in stands_out(means @ voice_means.T)]

    @cached_property
    def _voice_means(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of each usable impostor's voice, and each voice's mean vector."""
        back_end = self.back_ends[0]
        _, voices, counts = np.unique(np.asarray(self.voices)[back_end.usable], return_inverse=True, return_counts=True)
        shares = (back_end.scales / counts[voices]).astype(np.float32)
        means = np.zeros((len(counts), self.impostors.shape[1]), np.float32)
        for voice, row, share in zip(voices, back_end.usable, shares, strict=True):
            means[voice] += share * self.impostors[row]
        return voices, means

    def by_channel(self, scores: np.ndarray, telephone: np.ndarray) -> np.ndarray:
        return np.where(telephone[:, None], scores[:, -len(self.parts) :], scores[:, : len(self.parts)])

    def frame_scores(self, test: Statistics, models: Models, gains: np.ndarray, pulls: Sequence[Any]) -> np.ndarray:
        """Shares out the normal's product with the test's vector, less what a side with no speech would get."""
        if self.system.kernel != "linear":
            return np.zeros(len(test.utterance(0).speech))
        vector = self.vectors(test).values
        normal = np.zeros(vector.shape[1], np.float32)
        for number, (back_end, _, columns) in enumerate(self._each()):
            if gains[number]:
                _, (length_factor,) = back_end.project(vector[:, columns])
                normal[columns] = length_factor * (gains[number] * models[number].rows[0][0] - pulls[number])
        empty = {u: {field: np.zeros_like(row) for field, row in test.tables[u].items()} for u in self.system.units}
        return frame_terms(self.system, test, normal * (vector - self.vectors(replace(test, tables=empty)).values)[0])
