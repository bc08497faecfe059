"""The two ways to score: vectors through a back end, or frames by their likelihood under adapted HMMs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from msgspec import Struct

from kwfast.acoustic.pool import StatePool, Tokens, map_means
from kwfast.acoustic.top_n import likelihood_ratios, top_n_ratios
from kwfast.acoustic.units import packed
from kwfast.backend.arrays import members
from kwfast.backend.kernels import squared_lengths
from kwfast.backend.machine import Delegate, Machine, Planes, inverse_lengths
from kwfast.backend.rank import RankTable
from kwfast.recipes.settings import System
from kwfast.store.ragged import Ragged
from kwfast.systems.extractors import Extractor, Means, spoken_tokens
from kwfast.systems.heard import Heard

Extractors = Mapping[str, Extractor]


@dataclass(frozen=True)
class Vectors:
    """A row for each side, and whether it holds any data for each part (the whole, or each keyword)."""

    values: np.ndarray  # (n, D)
    present: np.ndarray  # (n, parts)


@dataclass(frozen=True)
class Spoken:
    frames: np.ndarray
    tokens: Tokens


@dataclass(frozen=True)
class Probes:
    """Test sides, in the form that one scorer takes."""

    vectors: Vectors | None = None
    spoken: tuple[Spoken, ...] = ()


class Vectoriser(Struct, frozen=True):
    """From a side's measurements to its vector, before NAP."""

    system: System
    ranks: RankTable | None = None

    def views(self, extractors: Extractors, heard: Heard) -> list[np.ndarray]:
        scaled = self.system.scaling == "kl"
        return [
            view
            for name in self.system.units
            for view in extractors[name].vectors(heard.tables[name], self.system.tau, scaled=scaled)
        ]

    def unscaled(self, extractors: Extractors, heard: Heard) -> tuple[Vectors, list[slice]]:
        """The views side by side, and the columns of each."""
        views, first = self.views(extractors, heard), self.system.units[0]
        if self.system.combiner and isinstance(keywords := extractors[first], Means):
            present, _ = keywords.keyword_parts(heard.tables[first])
        else:
            present = np.all([extractors[name].present(heard.tables[name]) for name in self.system.units], 0)[:, None]
        ends = list(accumulate(view.shape[1] for view in views))
        columns = [slice(end - view.shape[1], end) for view, end in zip(views, ends, strict=True)]
        return Vectors(views[0] if len(views) == 1 else np.concatenate(views, axis=1), present), columns

    def scale(self, extractors: Extractors, values: np.ndarray, columns: Sequence[slice]) -> None:
        """Rank-normalise, then give each view its length and weight, in place."""
        if self.ranks is not None:
            np.subtract(self.ranks.apply(values, n_threads=1, overwrite=True), 0.5, out=values)
        weight = self.system.weights.get
        weights = [weight(name, 1) * weight(view, 1) for name in self.system.units for view in extractors[name].views]
        for view, share in zip(columns, weights, strict=True):
            if self.system.length_norm:
                lengths = inverse_lengths(squared_lengths(values[:, view]))
                values[:, view] *= lengths[:, None] * (share / sum(weights)) ** 0.5
            elif share != 1:
                values[:, view] *= share**0.5

    def __call__(self, extractors: Extractors, heard: Heard) -> Vectors:
        vectors, columns = self.unscaled(extractors, heard)
        self.scale(extractors, vectors.values, columns)
        return vectors


class VectorScorer(Struct, frozen=True, tag=True):
    """Machines for each part, and with per-condition NAP a second round of them for telephone trials."""

    vectoriser: Vectoriser
    impostors: np.ndarray  # (N, D)
    recordings: np.ndarray  # (N,) the digest of each impostor's recording
    parts: tuple[tuple[int, int], ...]  # the first and last-plus-one column of each
    machines: tuple[Machine, ...]

    @property
    def system(self) -> System:
        return self.vectoriser.system

    def examples(self, extractors: Extractors, heard: Heard) -> Vectors:
        return self.vectoriser(extractors, heard)

    def probes(self, extractors: Extractors, heard: Heard) -> Probes:
        return Probes(self.vectoriser(extractors, heard))

    def _each(self) -> list[tuple[Machine, int, slice]]:
        parts = len(self.parts)
        return [(machine, n % parts, slice(*self.parts[n % parts])) for n, machine in enumerate(self.machines)]

    def train(
        self, extractors: Extractors, examples: Ragged, present: Ragged, left_out: Sequence[np.ndarray], call: Delegate
    ) -> tuple[Planes, ...]:
        """`left_out` holds, for each target, the digests of the recordings that must not be its impostors."""
        rows = [np.flatnonzero(np.isin(self.recordings, digests)) if len(digests) else digests for digests in left_out]
        planes = []
        for machine, part, columns in self._each():
            has = present.values[:, part]
            sizes = np.diff(np.concatenate([[0], np.cumsum(has)])[examples.offsets])
            own = Ragged.sized(examples.values[has, columns], sizes)
            planes.append(machine.train(own, self.impostors[:, columns], rows, call))
        return tuple(planes)

    def score(
        self, extractors: Extractors, planes: Sequence[Planes], probes: Probes, targets: np.ndarray, tests: np.ndarray
    ) -> np.ndarray:
        """(T, machines) scores, NaN where either side has no data."""
        assert probes.vectors is not None
        scores = np.empty((len(targets), len(self.machines)))
        for number, (machine, part, columns) in enumerate(self._each()):
            projected, _ = machine.project(probes.vectors.values[:, columns])
            found = machine.score(planes[number], projected, self.impostors[:, columns], targets, tests)
            scores[:, number] = np.where(probes.vectors.present[tests, part], found, np.nan)
        return scores

    def choose(self, scores: np.ndarray, telephone: np.ndarray) -> np.ndarray:
        """Each trial's (T, parts) scores, from the machines for its channels."""
        return np.where(telephone[:, None], scores[:, -len(self.parts) :], scores[:, : len(self.parts)])

    def depending(self, planes: Sequence[Planes], digests: np.ndarray) -> np.ndarray:
        """Which targets have one of these recordings among their support vectors."""
        found, wanted = np.zeros(len(planes[0].biases), bool), np.isin(self.recordings, digests)
        for each in planes:
            found[np.repeat(np.arange(len(found)), each.support.sizes)[wanted[each.support.values]]] = True
        return found


class LikelihoodScorer(Struct, frozen=True, tag=True):
    """Target minus background log-likelihood, a frame. A target's row holds its adapted means."""

    system: System

    def units(self, extractors: Extractors) -> tuple[Means, StatePool]:
        units = extractors[self.system.units[0]]
        assert isinstance(units, Means)
        return units, units.pools[0]

    def examples(self, extractors: Extractors, heard: Heard) -> Vectors:
        rows = heard.tables[self.system.units[0]]
        statistics = np.concatenate([rows["occupancy_0"][..., None], rows["first_order_0"]], axis=-1)
        return Vectors(statistics.reshape(len(heard), -1), self.units(extractors)[0].present(rows)[:, None])

    def probes(self, extractors: Extractors, heard: Heard) -> Probes:
        units, _ = self.units(extractors)
        spoken = []
        for recording in map(heard.recording, range(len(heard))):
            tokens = spoken_tokens(units.inventory, recording)
            spoken.append(Spoken(recording.frames(units.frontends[0])[tokens.frame_indices()], packed(tokens)))
        return Probes(spoken=tuple(spoken))

    def train(
        self, extractors: Extractors, examples: Ragged, present: Ragged, left_out: Sequence[np.ndarray], call: Delegate
    ) -> tuple[Planes, ...]:
        _, pool = self.units(extractors)
        sums = np.add.reduceat(examples.values, examples.offsets[:-1]).reshape(len(examples), *pool.weights.shape, -1)
        means = map_means(pool.means, sums[..., 0], sums[..., 1:], self.system.tau)
        return (Planes.of_rows(means.reshape(len(means), -1), np.where(sums[..., 0].any(axis=(1, 2)), 0, np.nan)),)

    def score(
        self, extractors: Extractors, planes: Sequence[Planes], probes: Probes, targets: np.ndarray, tests: np.ndarray
    ) -> np.ndarray:
        units, pool = self.units(extractors)
        means = planes[0].rows.values.reshape(-1, *pool.means.shape)
        scores = np.full(len(targets), np.nan)
        for trials in members(tests):
            spoken, adapted = probes.spoken[tests[trials[0]]], means[targets[trials]]
            if not len(spoken.frames):
                continue
            if units.inventory is None:
                scores[trials] = top_n_ratios(pool, spoken.frames, adapted[:, 0], top=self.system.top, n_threads=1)
            else:
                scores[trials] = likelihood_ratios(pool, spoken.frames, spoken.tokens, adapted, n_threads=1)
        return (scores + planes[0].biases[targets])[:, None]

    def choose(self, scores: np.ndarray, telephone: np.ndarray) -> np.ndarray:
        return scores

    def depending(self, planes: Sequence[Planes], digests: np.ndarray) -> np.ndarray:
        return np.zeros(len(planes[0].biases), bool)


Scorer = VectorScorer | LikelihoodScorer
