"""Choosing tau, C, the cost factor and the NAP corank on speakers that the back end never saw."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from kwfast.backend.combiners import Combiner
from kwfast.errors import InputError
from kwfast.evaluation.metrics import measure
from kwfast.formats.text import PathLike
from kwfast.pipeline.engine_training import train_engine
from kwfast.pipeline.intake import Checked, CorpusLike
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.training import Prepared, prepare
from kwfast.pipeline.trial_lists import label
from kwfast.pipeline.workspace import workspace
from kwfast.recipes.files import RecipeLike, for_condition, load_recipe, write_recipe
from kwfast.recipes.settings import Recipe, System
from kwfast.systems.engine import scorer_names
from kwfast.systems.parts import Given, gather_parts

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
    parts: Given | None = None,
    work: PathLike | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
    skip_bad: bool = False,
    progress: bool = False,
) -> Tuning:
    """Search one setting at a time for each system's lowest minCllr on the calibration trials, and write the recipe.

    Give a run's folder as `work` to use the statistics that it stored. Other arguments are those of `train`.
    """
    if Path(out).suffix.lower() != ".toml":
        raise InputError("a recipe's name must end in .toml", out)
    loaded = load_recipe(recipe)
    gathered, checked = gather_parts(loaded, parts), Checked.of(corpus, skip_bad)
    systems, before, after = dict(loaded.systems), {}, {}
    with workspace(work, n_threads=n_threads, executor=executor, progress=progress, skip_bad=skip_bad) as space:
        space.skipped.update(checked.skipped)
        prepared = prepare(space, checked.corpus, for_condition(loaded), gathered, [])
        prepared.measured.space = replace(space, workers=space.workers.silenced(), keeps_stages=False)
        scorers = scorer_names(prepared.background.recipe)
        for scorer in dict.fromkeys(scorers.values()):
            best = prepared.background.recipe.systems[scorer]
            first = lowest = _cost(prepared, best)
            for setting in _settings(prepared.background.recipe, best):
                for value in [value for value in _CHOICES[setting] if value != getattr(best, setting)]:
                    cost = _cost(prepared, candidate := structs.replace(best, **{setting: value}))
                    space.workers.say(f"{scorer}: {setting} = {value:g} gives a minCllr of {cost:.4f}")
                    if cost < lowest * (1 - _LEAST_GAIN):
                        best, lowest = candidate, cost
            for name in (name for name in scorers if scorers[name] == scorer):
                systems[name] = structs.replace(
                    systems[name], **{setting: getattr(best, setting) for setting in _CHOICES}
                )
                before[name], after[name] = first, lowest
    tuned = structs.replace(loaded, name=f"{loaded.name}-tuned", systems=systems)
    write_recipe(out, tuned)
    return Tuning(tuned, before, after)


def _settings(recipe: Recipe, system: System) -> Iterator[str]:
    """Those that this system's scores depend on."""
    if any(recipe.units[name].kind not in ("ngrams", "external") for name in system.units):
        yield "tau"
    if system.nap != "none":
        yield "corank"
    if system.scorer == "svm":
        yield from ("C", "cost_factor")


def _cost(prepared: Prepared, system: System) -> float:
    """The mean minCllr over the lists of whole sides. Keywords' SVMs are judged by the mean of their scores."""
    recipe = structs.replace(prepared.background.recipe, systems={"tuned": system}, fusions={})
    lists = [trials for trials in prepared.lists if trials.is_whole and len(trials.tests)]
    engine, labels = train_engine(prepared.measured, replace(prepared.background, recipe=recipe)), label(lists)
    parts = score_lists(prepared.measured, engine, lists).scores["tuned"]
    scores = Combiner.fit("linear", parts, labels.is_target).apply(parts)
    mixed = [own for own in (labels.lists == n for n in range(len(lists))) if np.ptp(labels.is_target[own].astype(int))]
    return float(np.mean([measure(scores[own], labels.is_target[own]).min_cllr for own in mixed]))
