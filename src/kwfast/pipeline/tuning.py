"""Choosing tau, C, the cost factor and the NAP corank on speakers that the back end never saw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
from msgspec import structs, toml

from kwfast.backend.combiners import Combiner
from kwfast.errors import InputError
from kwfast.evaluation.metrics import measure
from kwfast.formats.text import PathLike
from kwfast.pipeline.job import CorpusLike, JobOptions, start_job
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.system_training import train_systems
from kwfast.pipeline.training import Prepared, prepare
from kwfast.pipeline.trial_lists import key_of
from kwfast.recipes.files import Parts, RecipeLike, for_condition, load_recipe, recipe_parts
from kwfast.recipes.settings import Recipe, System
from kwfast.store.ownership import Ledger

_CHOICES: dict[str, tuple[float, ...]] = {
    "tau": (1.0, 2.0, 4.0, 8.0, 16.0, 32.0),
    "corank": (0, 10, 20, 40, 80, 160),
    "C": (0.01, 0.1, 1.0, 10.0),
    "cost_factor": (1.0, 10.0, 100.0),
}
_LEAST_GAIN = 0.005  # of minCllr, relatively; a smaller one is chance


@dataclass(frozen=True)
class Tuning:
    recipe: Recipe
    before: dict[str, float]  # each system's minCllr on the held-out speakers
    after: dict[str, float]


def tune(
    corpus: CorpusLike,
    out: PathLike,
    recipe: RecipeLike = "default",
    *,
    parts: Parts | None = None,
    work: PathLike | None = None,
    **options: Unpack[JobOptions],
) -> Tuning:
    """Search one setting at a time for each system's lowest minCllr on the calibration trials.

    Parameters
    ----------
    corpus, recipe, parts, **options
        As for `train`.
    out : path
        The .toml file for the tuned recipe.
    work : path, optional
        A run's folder, to use the statistics that it stored.

    Returns
    -------
    Tuning
        The `recipe`, and the minCllr of each system `before` and `after`.
    """
    if Path(out).suffix.lower() != ".toml":
        raise InputError("a recipe's name must end in .toml", out)
    loaded, ledger = load_recipe(recipe), Ledger(Path(out).parent, "a tuned recipe")
    ledger.check(Path(out))
    systems, before, after = dict(loaded.systems), {}, {}
    with start_job(corpus, work, **options) as job:
        prepared = prepare(job, for_condition(loaded), recipe_parts(loaded, parts))
        prepared.store.job = replace(job, workers=job.workers.silenced(), keeps_stages=False)
        scorers = prepared.sample.recipe.scorer_names
        for scorer in dict.fromkeys(scorers.values()):
            best = prepared.sample.recipe.systems[scorer]
            first = lowest = _cost(prepared, best)
            for setting in _settings(prepared.sample.recipe, best):
                for value in [value for value in _CHOICES[setting] if value != getattr(best, setting)]:
                    cost = _cost(prepared, candidate := structs.replace(best, **{setting: value}))
                    job.workers.say(f"{scorer}: {setting} = {value:g} gives a minCllr of {cost:.4f}")
                    if cost < lowest * (1 - _LEAST_GAIN):
                        best, lowest = candidate, cost
            for name in (name for name in scorers if scorers[name] == scorer):
                systems[name] = structs.replace(
                    systems[name], **{setting: getattr(best, setting) for setting in _CHOICES}
                )
                before[name], after[name] = first, lowest
    tuned = structs.replace(loaded, name=f"{loaded.name}-tuned", systems=systems)
    with ledger.writing(Path(out)) as path:
        path.write_bytes(toml.encode(tuned))
    return Tuning(tuned, before, after)


def _settings(recipe: Recipe, system: System) -> Iterator[str]:
    """Those that this system's scores depend on."""
    if any(recipe.units[name].extractor.adapts_means for name in system.units):
        yield "tau"
    if system.nap != "none":
        yield "corank"
    if system.scorer == "svm":
        yield from ("C", "cost_factor")


def _cost(prepared: Prepared, system: System) -> float:
    """The mean minCllr over the lists of whole sides. Keywords' SVMs are judged by the mean of their scores."""
    recipe = structs.replace(prepared.sample.recipe, systems={"tuned": system}, fusions={})
    lists = [trials for trials in prepared.lists if trials.is_whole and len(trials.tests)]
    systems, key = train_systems(prepared.store, replace(prepared.sample, recipe=recipe), []), key_of(lists)
    parts = score_lists(prepared.store, systems, lists).scores["tuned"]
    scores = Combiner.fit("linear", parts, key.is_target).apply(parts)
    mixed = [own for own in (key.lists == n for n in range(len(lists))) if np.ptp(key.is_target[own].astype(int))]
    return float(np.mean([measure(scores[own], key.is_target[own]).min_cllr for own in mixed]))
