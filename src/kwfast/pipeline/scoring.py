"""Scoring lists of trials from the store: a block of models at a time, against just the sides that they meet."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kwfast.pipeline.measurements import BLOCK, Measurements, block_size
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.trial_lists import TrialList
from kwfast.store.ragged import join
from kwfast.store.records import identity
from kwfast.systems.comparison import Comparison, cases, in_order
from kwfast.systems.engine import Engine
from kwfast.systems.enrolments import Enrolments, Samples
from kwfast.systems.heard import Heard
from kwfast.systems.scorers import VectorScorer

_MODEL_BYTES = 2**30  # for the trained models that are in memory together

Model = tuple[Item, ...]


def score_lists(measured: Measurements, engine: Engine, lists: Sequence[TrialList]) -> Comparison:
    """All trials, one list after another. A model or a side that several lists share is prepared once."""
    models = sorted({model for found in lists for model in found.models}, key=lambda model: list(map(_order, model)))
    sides = sorted({side for found in lists for side in found.sides}, key=_order)
    model_numbers, side_numbers = ({key: number for number, key in enumerate(keys)} for keys in (models, sides))
    targets = np.concatenate(
        [np.array([model_numbers[m] for m in found.models], np.intp)[found.targets] for found in lists]
    )
    tests = np.concatenate([np.array([side_numbers[s] for s in found.sides], np.intp)[found.tests] for found in lists])
    measured.space.workers.say(f"Scoring {len(tests):,} trials of {len(models):,} models")

    def signature(items: Sequence[Item]) -> str:
        return identity(
            measured.signature(measured.tables, items), [dict(item.entry.side.information) for item in items]
        )

    scored, fixed = [], (identity(engine), signature(sides))
    size = max(BLOCK, _MODEL_BYTES // _bytes_a_model(engine))
    for first in range(0, len(models), size):
        block, trials = models[first : first + size], np.flatnonzero(targets // size == first // size)
        pairs = targets[trials] - first, tests[trials]
        compute = partial(_score_block, measured, engine, block, sides, *pairs)
        scored.append((trials, measured.space.stage(Comparison, (fixed, list(map(signature, block)), pairs), compute)))
    return in_order(scored)


def _order(item: Item) -> tuple[float, str]:
    return item.seconds or 0, item.id


def _bytes_a_model(engine: Engine) -> int:
    vectors = (scorer for scorer in engine.scorers.values() if isinstance(scorer, VectorScorer))
    return 2**16 + sum(scorer.impostors[0].nbytes * len(scorer.machines) // len(scorer.parts) for scorer in vectors)


def samples_of(measured: Measurements, engine: Engine, models: Sequence[Model]) -> Samples:
    numbers = {item: number for number, item in enumerate(dict.fromkeys(item for model in models for item in model))}
    groups = [[numbers[item] for item in model] for model in models]
    return engine.speakers(engine.samples(measured.heard(list(numbers))), groups)


def _score_block(
    measured: Measurements,
    engine: Engine,
    models: list[Model],
    sides: list[Item],
    targets: np.ndarray,
    tests: np.ndarray,
) -> Comparison:
    workers = measured.space.workers

    def enrol(numbers: np.ndarray) -> Enrolments:
        found = engine.enrol(samples_of(measured, engine, [models[n] for n in numbers]), delegate=workers.delegate)
        return replace(found, samples=replace(found.samples, examples={}, present={}))  # the store still has them

    ends = np.cumsum(list(map(len, models)))
    chunks = np.split(np.arange(len(models)), np.flatnonzero(np.diff((ends - 1) // block_size(int(ends[-1])))) + 1)
    enrolments = join(workers.map("Training models", enrol, chunks))
    _ = enrolments.index(engine.listener.index), enrolments.summary  # once, not in every thread
    needed, tests = np.unique(tests, return_inverse=True)
    order = np.argsort(tests, kind="stable")
    firsts = np.searchsorted(tests[order], np.arange(len(needed) + 1))

    def score(place: slice, heard: Heard) -> list[tuple[np.ndarray, Comparison]]:
        trials = order[firsts[place.start] : firsts[place.stop]]
        again = lambda numbers: samples_of(measured, engine, [models[n] for n in numbers])  # noqa: E731
        found = cases(engine, measured.parts, enrolments, heard, targets[trials], tests[trials] - place.start, again)
        return [(trials[case.trials], case.compare(engine)) for case in found]

    blocks = measured.blocks("Scoring", score, [sides[number] for number in needed])
    return in_order([part for block in blocks for part in block])
