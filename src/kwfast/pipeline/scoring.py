"""Scoring lists of trials from the store: a block of speakers at a time, against just the sides that they meet."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kwfast.augmentation.channels import Channel
from kwfast.extractors.statistics import Statistics
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.statistics_store import StatisticsStore, block_size
from kwfast.pipeline.trial_lists import TrialList
from kwfast.scoring.enrolment import Enrolments, enrolment_sides, grouped, trained
from kwfast.scoring.raw import RawScores
from kwfast.scoring.systems import Systems
from kwfast.scoring.trials import fair_trials, in_order
from kwfast.store.ragged import join
from kwfast.store.records import identity

_ENROLLED_BYTES = 3 * 2**29  # of the speakers that are in memory together
_MODEL_VECTORS = 2  # the most that a speaker's linear models take, beside one for each side

Enrolled = tuple[Item, ...]


def score_lists(store: StatisticsStore, systems: Systems, lists: Sequence[TrialList]) -> RawScores:
    """All trials, one list after another. A speaker or a side that several lists share is prepared once."""
    models = sorted({model for each in lists for model in each.models}, key=lambda model: list(map(_order, model)))
    sides = sorted({side for each in lists for side in each.sides}, key=_order)
    model_numbers, side_numbers = ({key: number for number, key in enumerate(keys)} for keys in (models, sides))
    targets = np.concatenate([np.array([model_numbers[m] for m in e.models], np.intp)[e.targets] for e in lists])
    tests = np.concatenate([np.array([side_numbers[s] for s in e.sides], np.intp)[e.tests] for e in lists])
    store.job.workers.say(f"Scoring {len(tests):,} trials of {len(models):,} models")

    def signature(items: Sequence[Item]) -> str:
        return identity(store.signature(store.tables, items), [item.entry.side.information for item in items])

    fixed, scored = (identity(systems), signature(sides)) if store.job.keeps_stages else (), []
    vector_bytes = sum(scorer.vector_bytes for scorer in systems.scorers.values())
    for block in _runs([len(model) + _MODEL_VECTORS for model in models], _ENROLLED_BYTES // vector_bytes + 1):
        trials, own = np.flatnonzero((targets >= block[0]) & (targets <= block[-1])), [models[n] for n in block]
        pairs = targets[trials] - block[0], tests[trials]
        compute = partial(_score_block, store, systems, own, sides, *pairs)
        raw = store.job.stage(RawScores, (fixed, list(map(signature, own)), pairs), compute)
        scored.append(replace(raw, numbers=trials))
    return in_order(scored)


def enrol(store: StatisticsStore, systems: Systems, models: Sequence[Enrolled]) -> Enrolments:
    numbers = {item: number for number, item in enumerate(dict.fromkeys(item for model in models for item in model))}
    sides = enrolment_sides(systems, store.read(list(numbers)))
    speakers = grouped(systems, sides, [[numbers[item] for item in model] for model in models])
    return trained(systems, speakers, delegate=store.job.workers.delegate)


def _order(item: Item) -> tuple[float, str, Channel, int]:
    return item.seconds or 0, item.id, item.channel or Channel(seed=(-1,)), item.talker


def _runs(sizes: Sequence[int], total: int) -> list[np.ndarray]:
    """Consecutive numbers, in runs whose sizes add up to about `total`."""
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff((np.cumsum(sizes) - 1) // total)) + 1)


def _score_block(
    store: StatisticsStore,
    systems: Systems,
    models: list[Enrolled],
    sides: list[Item],
    targets: np.ndarray,
    tests: np.ndarray,
) -> RawScores:
    sizes = list(map(len, models))
    chunks = [[models[number] for number in run] for run in _runs(sizes, block_size(sum(sizes)))]
    enrolments = join(store.job.workers.map("Training models", partial(enrol, store, systems), chunks))
    _ = enrolments.index(systems.front_ends.index_type), enrolments.mean_quality  # once, not in every thread
    needed, tests = np.unique(tests, return_inverse=True)
    order = np.argsort(tests, kind="stable")
    firsts = np.searchsorted(tests[order], np.arange(len(needed) + 1))

    def score(place: slice, statistics: Statistics) -> list[RawScores]:
        own = order[firsts[place.start] : firsts[place.stop]]
        batches = fair_trials(systems, enrolments, statistics, targets[own], tests[own] - place.start)
        return [replace(trials.score(systems), numbers=own[trials.numbers]) for trials in batches]

    return in_order(raw for block in store.blocks("Scoring", score, [sides[n] for n in needed]) for raw in block)
