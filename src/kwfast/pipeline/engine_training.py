"""Fitting each system's back end and cohort on measured background sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from kwfast.backend.kernels import Kernel, gram
from kwfast.backend.machine import Machine, Planes, Rule
from kwfast.backend.nap import nuisance_coefficients, nuisance_directions
from kwfast.backend.rank import RankTable
from kwfast.errors import InputError
from kwfast.pipeline.measurements import Measurements
from kwfast.pipeline.sampling import BackgroundSample, Item
from kwfast.recipes.settings import System
from kwfast.store.ragged import Ragged, join
from kwfast.store.shards import Rows
from kwfast.systems.cohort import FEWEST_SCORES, Cohort
from kwfast.systems.engine import Engine, KnownAudio, scorer_names
from kwfast.systems.extractors import Means
from kwfast.systems.heard import FACTS, Heard
from kwfast.systems.novelty import Novelty
from kwfast.systems.scorers import LikelihoodScorer, Probes, Scorer, Vectoriser, Vectors, VectorScorer

_MOST_CORANK = 80
_SIDES_A_DIRECTION = 12  # of NAP, beyond each speaker's first


def train_engine(measured: Measurements, background: BackgroundSample) -> Engine:
    recipe = background.recipe
    trainer = _ScorerTrainer(measured, background)
    scorers = {
        name: trainer.scorer(name, recipe.systems[name]) for name in dict.fromkeys(scorer_names(recipe).values())
    }
    known = known_audio(measured, measured.usable(background.kept()))
    cohorts = {name: train_cohort(measured, background, scorer) for name, scorer in scorers.items()}
    real = [item for item in background.measured() if item.warp == 1]
    novelties = {name: Novelty.fit(values) for name, values in channel_profiles(measured, real).items()}
    return Engine(recipe, measured.listener, measured.extractors, scorers, known, cohorts, novelties)


def channel_profiles(measured: Measurements, items: Sequence[Item]) -> Rows:
    return measured.heard(measured.usable(items), [FACTS]).profiles


def train_cohort(measured: Measurements, background: BackgroundSample, scorer: Scorer) -> Cohort:
    """Each member is trained against the impostors of other speakers."""
    system, extractors = scorer.system, measured.extractors
    items = [] if system.norm == "none" else measured.usable(background.cohort())
    if system.norm != "none" and (len(items) < FEWEST_SCORES or len({i.entry.speaker or i.id for i in items}) < 2):
        raise InputError(
            f'norm = "{system.norm}" needs a cohort of {FEWEST_SCORES} or more background sides, '
            f"from several speakers; it has {len(items)} sides"
        )
    own: dict[str, list[str]] = {}
    for entry in background.entries:
        if entry.id not in measured.space.skipped:
            own.setdefault(entry.speaker or entry.id, []).append(entry.side.recording_digest())

    def members(place: slice, heard: Heard) -> tuple[tuple[Planes, ...], Probes]:
        planes: tuple[Planes, ...] = ()
        if system.norm in ("t", "s"):
            found, each = scorer.examples(extractors, heard), np.ones(len(heard), np.int64)
            left_out = [np.array(own[item.entry.speaker or item.id]) for item in items[place]]
            examples, present = Ragged.sized(found.values, each), Ragged.sized(found.present, each)
            planes = scorer.train(extractors, examples, present, left_out, measured.space.workers.delegate)
        return planes, scorer.probes(extractors, heard) if system.norm in ("z", "s") else Probes()

    blocks = measured.blocks("Training the cohort", members, items, system.units)
    probes = None
    if system.norm in ("z", "s"):
        vectors = [probes.vectors for _, probes in blocks if probes.vectors]
        probes = Probes(join(vectors) if vectors else None, tuple(s for _, probes in blocks for s in probes.spoken))
    return Cohort(_digests(items), join([planes for planes, _ in blocks]) if blocks else (), probes)


def _digests(items: Sequence[Item]) -> np.ndarray:
    return np.array([item.entry.side.recording_digest() for item in items], np.str_)


def known_audio(measured: Measurements, items: Sequence[Item]) -> KnownAudio:
    sides = list({item.id: item for item in items}.values())

    def traces(item: Item) -> tuple[np.ndarray, int]:
        if measured.listener.rate is None:
            return np.zeros(0, np.uint32), 0
        recording = measured.listener.hear(item.entry.side, item.id, measured.space.features)
        return recording.fingerprint, int(np.count_nonzero(recording.speech))

    fingerprints, frames = zip(*measured.space.workers.map("Noting fingerprints", traces, sides), strict=True)
    return KnownAudio(_digests(sides), Ragged.of(fingerprints), np.array(frames))


@dataclass(frozen=True)
class _ScorerTrainer:
    measured: Measurements
    background: BackgroundSample

    def scorer(self, name: str, system: System) -> Scorer:
        if system.scorer == "likelihood":
            return LikelihoodScorer(system)
        impostors = self.measured.usable(self.background.impostors())
        if not impostors:
            raise InputError(f"the system {name!r} needs background sides as impostors, and none has that use")
        naps = [self.measured.usable(items) for items in self.background.nap(system)]
        sides = [self.measured.signature(system.units, items) for items in (impostors, *naps)]
        inputs = (replace(system, norm="none"), sides, [[item.speaker for item in items] for items in naps])
        with self.measured.space.workers.large_products():
            found = self.measured.space.stage(VectorScorer, inputs, partial(self._fit, name, system, impostors, naps))
        return replace(found, vectoriser=replace(found.vectoriser, system=system))

    def _fit(self, name: str, system: System, items: list[Item], naps: list[list[Item]]) -> VectorScorer:
        self.measured.space.workers.say(f"Fitting the back end of {name!r} on {len(items):,} impostors")
        extractors, first = self.measured.extractors, self.measured.heard(items[:1], system.units)
        vectoriser = Vectoriser(system)
        if system.scaling == "rank":
            counts = all(self.background.recipe.units[units].kind == "ngrams" for units in system.units)
            unscaled = self._vectors(vectoriser, items, scaled=False).values
            vectoriser = Vectoriser(system, RankTable.fit(unscaled, "below" if counts else "mid"))
            del unscaled
        impostors = self._vectors(vectoriser, items)
        parts = [slice(0, impostors.values.shape[1])]
        if system.combiner and isinstance(keywords := extractors[system.units[0]], Means):
            _, parts = keywords.keyword_parts(first.tables[system.units[0]])
        grams = [gram(impostors.values[:, columns]) for columns in parts]

        machines = []
        for nap in naps:
            directions = self._directions(vectoriser, nap, items, impostors, parts, grams)
            for part, columns in enumerate(parts):
                usable = np.flatnonzero(impostors.present[:, part])
                rule = _rule(system, grams[part].diagonal()[usable])
                machines.append(Machine.fit(rule, directions[part], impostors.values[:, columns], usable, grams[part]))
        bounds = tuple((columns.start, columns.stop) for columns in parts)
        return VectorScorer(vectoriser, impostors.values, _digests(items), bounds, tuple(machines))

    def _vectors(self, vectoriser: Vectoriser, items: list[Item], *, scaled: bool = True, spare: int = 0) -> Vectors:
        extractors, units = self.measured.extractors, vectoriser.system.units
        like = vectoriser(extractors, self.measured.heard(items[:1], units))
        found = Vectors(
            *(np.empty((len(items) + spare, row.shape[1]), row.dtype) for row in (like.values, like.present))
        )

        def fill(place: slice, heard: Heard) -> None:
            block = vectoriser(extractors, heard) if scaled else vectoriser.unscaled(extractors, heard)[0]
            found.values[place], found.present[place] = block.values, block.present

        self.measured.blocks("Making vectors", fill, items, units)
        return found

    def _with_impostors(
        self, vectoriser: Vectoriser, nap: list[Item], items: list[Item], impostors: Vectors
    ) -> tuple[list[Item], Vectors]:
        """NAP's sides and their vectors. Those that are impostors too are not made again."""
        rows = {item: row for row, item in enumerate(items)}
        known, new = [item for item in nap if item in rows], [item for item in nap if item not in rows]
        vectors, chosen = self._vectors(vectoriser, new, spare=len(known)), [rows[item] for item in known]
        impostors.values.take(chosen, axis=0, out=vectors.values[len(new) :], mode="clip")
        vectors.present[len(new) :] = impostors.present[chosen]
        return [*new, *known], vectors

    def _directions(
        self,
        vectoriser: Vectoriser,
        nap: list[Item],
        items: list[Item],
        impostors: Vectors,
        parts: list[slice],
        grams: list[np.ndarray],
    ) -> list[np.ndarray]:
        """Each part's nuisance directions. Where NAP's sides are impostors too, their Gram matrix serves again."""
        if not nap:
            return [np.zeros((0, columns.stop - columns.start), np.float32) for columns in parts]
        chosen = set(nap)
        reused = chosen <= set(items)
        sides, vectors = (items, impostors) if reused else self._with_impostors(vectoriser, nap, items, impostors)
        directions = []
        for part, columns in enumerate(parts):
            speakers = np.where(
                vectors.present[:, part], [item.speaker if item in chosen else "" for item in sides], ""
            )
            corank = vectoriser.system.corank
            if corank is None:
                freedom = int(np.count_nonzero(speakers)) - len(set(speakers) - {""})
                corank = min(_MOST_CORANK, freedom // _SIDES_A_DIRECTION, (columns.stop - columns.start) // 4)
            if reused and len(sides) < columns.stop - columns.start:
                directions.append(nuisance_coefficients(grams[part], speakers, corank) @ vectors.values[:, columns])
            else:
                directions.append(nuisance_directions(vectors.values[:, columns], speakers, corank))
        return directions


def _rule(system: System, squares: np.ndarray) -> Rule:
    """Unless the recipe sets gamma, it makes a typical vector's squared length 1."""
    cosine = system.scorer == "cosine"
    typical = 1.0 if system.length_norm or not squares.any() else float(squares.mean())
    kernel = Kernel(system.kernel, system.degree, system.gamma or 1 / typical, coef0=1.0)
    return Rule(kernel, not cosine, system.length_norm or cosine, system.pooled, system.C, system.cost_factor)
