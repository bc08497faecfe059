"""Fitting each system's back end and cohort on the statistics of background sides."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from msgspec import structs

from kwfast.backend.back_end import BackEnd, TrainingRule
from kwfast.backend.kernels import Kernel, gram
from kwfast.backend.nap import nuisance_coefficients, nuisance_directions
from kwfast.backend.rank import RankTable
from kwfast.corpus.corpus import Entry
from kwfast.errors import InputError
from kwfast.extractors.statistics import QUALITY, Statistics
from kwfast.extractors.ubm import Ubm
from kwfast.pipeline.sampling import BackgroundSample, Item
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.wccn_training import embedding_scorer
from kwfast.recipes.settings import System
from kwfast.scoring.cohort import FEWEST_SCORES, Cohort
from kwfast.scoring.compaction import compact_cohort, compacted, is_compacted
from kwfast.scoring.likelihood import LikelihoodScorer
from kwfast.scoring.mismatch import DomainMismatch
from kwfast.scoring.scorer import Models, Scorer, Vectors
from kwfast.scoring.shared_audio import KnownAudio
from kwfast.scoring.side_information import values_seen
from kwfast.scoring.systems import Systems
from kwfast.scoring.vectors import VectorScorer, joined_views, system_vectors
from kwfast.store.ragged import Ragged, join

_MOST_CORANK = 80
_SIDES_A_DIRECTION = 12  # of NAP, beyond each speaker's first


def train_systems(store: StatisticsStore, background: BackgroundSample, calibrated_on: Sequence[Entry]) -> Systems:
    recipe, usable = background.recipe, store.job.usable
    scorers = {name: _scorer(store, background, name) for name in dict.fromkeys(recipe.scorer_names.values())}
    cohorts, known = train_cohorts(store, background, scorers), known_audio(store, usable(background.kept()))
    mismatch = _mismatch(store, usable(item for item in background.measured() if item.warp == 1))
    seen = values_seen(recipe.information_columns, (entry.side.information for entry in calibrated_on))
    return Systems(recipe, store.front_ends, store.extractors, scorers, cohorts, known, mismatch, seen)


def _mismatch(store: StatisticsStore, items: list[Item]) -> dict[str, DomainMismatch]:
    real, speakers = np.array([not item.channel for item in items]), np.array([i.speaker or i.id for i in items])
    return {
        name: DomainMismatch.fit(profiles[real], speakers[real], profiles[~real])
        for name, profiles in store.read(items, [QUALITY]).profiles.items()
    }


def train_cohorts(
    store: StatisticsStore, background: BackgroundSample, scorers: dict[str, Scorer]
) -> dict[str, Cohort]:
    items, recordings = store.job.usable(background.cohort()), defaultdict(list)
    for entry in store.job.usable(background.entries) if items else ():
        recordings[entry.speaker or entry.id].append(entry.side.recording_digest())
    own = [np.array(recordings[item.entry.speaker or item.id]) for item in items]
    return {name: _cohort(store, scorer, items, own) for name, scorer in scorers.items()}


def _cohort(store: StatisticsStore, scorer: Scorer, items: list[Item], own: list[np.ndarray]) -> Cohort:
    """No member is trained against their `own` speaker's recordings."""
    norm, units = scorer.system.norm, scorer.system.units
    if norm == "none":
        return Cohort(_digests([]), (), None, ())
    if len(items) < FEWEST_SCORES or len({item.entry.speaker or item.id for item in items}) < 2:
        raise InputError(
            f'norm = "{norm}" needs a cohort of {FEWEST_SCORES} or more background sides, '
            f"from several speakers; it has {len(items)} sides"
        )

    def train(place: slice, statistics: Statistics) -> Models:
        vectors, delegate = scorer.vectors(statistics), store.job.workers.delegate
        return scorer.train(Ragged.singly(vectors.values), Ragged.singly(vectors.present), own[place], delegate)

    models = () if norm == "z" else join(store.blocks("Training the cohort", train, items, units))
    if isinstance(scorer, VectorScorer) and is_compacted(scorer):
        compact_cohort(models)
    tests = () if norm == "t" else scorer.tests(store.read(items, units))
    vectors, frames = (tests, ()) if isinstance(tests, Vectors) else (None, tests)
    return Cohort(_digests(items), models, vectors, frames)


def known_audio(store: StatisticsStore, items: Sequence[Item]) -> KnownAudio:
    sides = list({item.id: item.original if item.channel else item for item in items}.values())
    codes = store.read(sides, [QUALITY]).fingerprints if store.front_ends.rate else np.zeros((len(sides), 0), np.uint32)
    return KnownAudio(_digests(sides), Ragged.of(list(codes)))


def _digests(items: Sequence[Item]) -> np.ndarray:
    return np.array([item.entry.side.recording_digest() for item in items], np.str_)


def _scorer(store: StatisticsStore, background: BackgroundSample, name: str) -> Scorer:
    job, system = store.job, background.recipe.systems[name]
    if system.scorer == "likelihood":
        return LikelihoodScorer(system, cast(Ubm, store.extractors[system.units[0]]))
    if system.scorer in ("wccn", "raw_cosine"):
        return embedding_scorer(store, background, system)
    if not (impostors := job.usable(background.impostors())):
        raise InputError(f"the system {name!r} needs background sides as impostors, and none has that use")
    naps = [job.usable(items) for items in background.nap(system)]
    sides = [store.signature(system.units, items) for items in (impostors, *naps)]
    inputs = (
        structs.replace(system, norm="none"),
        sides,
        [[item.speaker for item in items] for items in (impostors, *naps)],
    )
    # BLAS's last bits depend on its threads, and rounding to a few levels would magnify them.
    with nullcontext() if system.compact else job.workers.large_products():
        fitted = job.stage(VectorScorer, inputs, partial(_vector_scorer, store, name, system, impostors, naps))
    return replace(fitted, system=system)


def _vector_scorer(
    store: StatisticsStore, name: str, system: System, items: list[Item], naps: list[list[Item]]
) -> VectorScorer:
    store.job.workers.say(f"Fitting the back end of {name!r} on {len(items):,} impostors")
    extractors, first, ranks = [store.extractors[units] for units in system.units], store.read(items[:1]), None

    def gathered(vectorise: Callable[[Statistics], Vectors], sides: list[Item], spare_rows: int = 0) -> Vectors:
        like, count = vectorise(first), len(sides) + spare_rows
        vectors = Vectors(*(np.empty((count, row.shape[1]), row.dtype) for row in (like.values, like.present)))

        def fill(place: slice, statistics: Statistics) -> None:
            block = vectorise(statistics)
            vectors.values[place], vectors.present[place] = block.values, block.present

        store.blocks("Making vectors", fill, sides, system.units)
        return vectors

    if system.scaling == "rank":
        ties = "below" if all(extractor.sparse for extractor in extractors) else "mid"
        ranks = RankTable.fit(gathered(lambda block: joined_views(system, block)[0], items).values, ties)
    vectors_of = partial(gathered, partial(system_vectors, system, ranks))
    impostors = vectors_of(items)
    parts = [slice(0, impostors.values.shape[1])]
    if system.combiner:
        _, parts = extractors[0].keyword_parts(first.tables[system.units[0]])
    grams, back_ends = [gram(impostors.values[:, columns]) for columns in parts], []
    for nap in naps:
        sides, vectors = _nap_vectors(nap, items, impostors, vectors_of)
        members = set(nap)
        speakers = np.array([item.speaker if item in members else "" for item in sides])
        for part, columns in enumerate(parts):
            labels, products = np.where(vectors.present[:, part], speakers, ""), grams[part]
            directions = _nap(vectors.values[:, columns], labels, system.corank, products if sides is items else None)
            usable = np.flatnonzero(impostors.present[:, part])
            rule = _rule(system, products.diagonal()[usable])
            back_ends.append(BackEnd.fit(rule, directions, impostors.values[:, columns], usable, products))
        del vectors  # before the next NAP's are made
    bounds = tuple((columns.start, columns.stop) for columns in parts)
    voices = np.unique([item.speaker or item.id for item in items], return_inverse=True)[1]
    scorer = VectorScorer(system, ranks, impostors.values, _digests(items), voices, bounds, tuple(back_ends))
    return compacted(scorer) if is_compacted(scorer) else scorer


def _nap_vectors(
    nap: list[Item], items: list[Item], impostors: Vectors, vectors_of: Callable[[list[Item], int], Vectors]
) -> tuple[list[Item], Vectors]:
    """Sides that include NAP's, and their vectors. Those of impostors are not made again."""
    rows = {item: row for row, item in enumerate(items)}
    known, new = [item for item in nap if item in rows], [item for item in nap if item not in rows]
    if not new:
        return items, impostors
    vectors, chosen = vectors_of(new, len(known)), [rows[item] for item in known]
    impostors.values.take(chosen, axis=0, out=vectors.values[len(new) :], mode="clip")
    vectors.present[len(new) :] = impostors.present[chosen]
    return [*new, *known], vectors


def _nap(vectors: np.ndarray, speakers: np.ndarray, corank: int | None, products: np.ndarray | None) -> np.ndarray:
    """The nuisance directions, from the vectors' Gram matrix where that is known. A side of speaker "" is left out."""
    if not (labelled := int(np.count_nonzero(speakers))):
        return np.zeros((0, vectors.shape[1]), np.float32)
    if corank is None:
        freedom = labelled - len(set(speakers) - {""})
        corank = min(_MOST_CORANK, freedom // _SIDES_A_DIRECTION, vectors.shape[1] // 4)
    if products is not None and len(vectors) < vectors.shape[1]:
        return nuisance_coefficients(products, speakers, corank) @ vectors
    return nuisance_directions(vectors, speakers, corank)


def _rule(system: System, squares: np.ndarray) -> TrainingRule:
    """Unless the recipe sets gamma, it makes a typical vector's squared length 1."""
    cosine = system.scorer == "cosine"
    typical = 1.0 if system.length_norm or not squares.any() else float(squares.mean())
    kernel = Kernel(system.kernel, system.degree, system.gamma or 1 / typical, coef0=1.0)
    return TrainingRule(kernel, not cosine, system.length_norm or cosine, system.pooled, system.C, system.cost_factor)
