"""The whole job: train, score every condition, and report."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from kwfast.casework.model import Model
from kwfast.corpus.corpus import Corpus
from kwfast.errors import InputError, suggestion
from kwfast.formats.text import PathLike
from kwfast.pipeline.intake import Checked, CorpusLike, check_sides, usable
from kwfast.pipeline.keyword_worth import keyword_rows
from kwfast.pipeline.measurements import Measurements
from kwfast.pipeline.outputs import Scored, file_name, write_outputs
from kwfast.pipeline.results_folder import check_for_run, check_for_scores, settle
from kwfast.pipeline.sampling import items_of
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.training import Trained, prepare, train_model
from kwfast.pipeline.trial_lists import TrialList
from kwfast.pipeline.workspace import Workspace, workspace
from kwfast.recipes.files import RecipeLike, for_condition, load_recipe
from kwfast.recipes.settings import Recipe
from kwfast.store.ragged import take
from kwfast.systems.parts import Given, Parts, gather_parts


def run(
    corpus: CorpusLike,
    out: PathLike,
    recipe: RecipeLike = "default",
    *,
    parts: Given | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
    skip_bad: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Train as `train` does and score every condition. Returns what it writes to metrics.json.

    The folder `out` also gets model.h5, store/, scores/ and report.html. Running again redoes only what has changed.
    """
    loaded = load_recipe(recipe)
    gathered, checked = gather_parts(loaded, parts), Checked.of(corpus, skip_bad)
    whole = checked.corpus
    for name in loaded.conditions.keys() - whole.conditions.keys():
        hint = suggestion(name, whole.conditions)
        raise InputError(f"the recipe overrides the condition {name!r}, which the corpus lacks{hint}")
    with workspace(out, n_threads=n_threads, executor=executor, progress=progress, skip_bad=skip_bad) as space:
        check_for_run(space.folder)
        space.skipped.update(checked.skipped)
        trained = {
            name: _train(space, whole, for_condition(loaded, name), gathered) for name in ("", *loaded.conditions)
        }
        main, prepared = trained[""].model, trained[""].prepared
        trials = next(trials for trials in prepared.lists if len(trials.tests))
        weigh = partial(keyword_rows, prepared.measured, main, prepared.background.models(), trials)
        usual, scored = [name for name in whole.conditions if name not in loaded.conditions], []
        with space.workers.meanwhile(weigh) as keywords:
            for name, each in trained.items():
                each.prepared.measured.ensure(items_of(whole.select("eval")))
                columns = tuple(for_condition(loaded, name).systems)
                scored += _score_conditions(each, whole, [name] if name else usual, columns)

        models = {space.folder / file_name("model", name, "h5"): each.model for name, each in trained.items()}
        with space.workers.meanwhile(lambda: list(map(Model.save, models.values(), models))):
            metrics, written = write_outputs(space, whole, main, scored, keywords.result(), list(loaded.conditions))
        settle(space, whole, main, [each.prepared.measured for each in trained.values()], [*models, *written])
        return metrics


def score(
    model: Model,
    corpus: CorpusLike,
    out: PathLike,
    *,
    n_threads: int | None = None,
    executor: Executor | None = None,
    skip_bad: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Score every condition of a corpus with a trained model, and write what `run` writes but for the model."""
    checked = Checked.of(corpus, skip_bad)
    whole = checked.corpus
    if not (wanted := [(name, set_name) for name, sets in whole.conditions.items() for set_name in sets]):
        raise InputError("the corpus has no trials: they go in conditions/NAME/SET.trials.tsv")
    with workspace(out, n_threads=n_threads, executor=executor, progress=progress, skip_bad=skip_bad) as space:
        space.skipped.update(checked.skipped)
        check_for_scores(space.folder, model)
        entries = [*whole.select("dev"), *whole.select("eval")]
        check_sides(space, model.engine.listener, entries)
        measured = Measurements(space, model.engine.listener, model.engine.extractors, model.parts)
        measured.ensure(items_of(usable(space, entries)))
        scored = list(_score(measured, model, whole, wanted, tuple(model.recipe.systems)))
        metrics, written = write_outputs(space, whole, model, scored, [], [])
        settle(space, whole, model, [measured], written)
        return metrics


def _train(space: Workspace, corpus: Corpus, recipe: Recipe, parts: Parts) -> Trained:
    prepared = prepare(space, corpus, recipe, parts, corpus.select())
    with prepared.measured.decoding_ahead(items_of(corpus.select("eval"))):
        return train_model(prepared)


def _score_conditions(
    trained: Trained, corpus: Corpus, conditions: list[str], columns: tuple[str, ...]
) -> list[Scored]:
    """Calibration has scored the dev lists already, and can say how they do out of fold."""
    model, prepared = trained.model, trained.prepared
    done = {name: number for number, name in enumerate(prepared.plan.protocols) if name in conditions}
    wanted = [
        (name, each) for name in conditions for each in corpus.conditions[name] if each != "dev" or name not in done
    ]
    fold = partial(model.calibration.out_of_fold, model.recipe, trained.found, trained.labels)
    with prepared.measured.space.workers.meanwhile(fold if done else lambda: None) as folding:
        scored = list(_score(prepared.measured, model, corpus, wanted, columns))
    for name, number in done.items():
        trials, held_out = np.flatnonzero(trained.labels.lists == number), folding.result()
        found, llr = take(trained.found, trials), None if held_out is None else held_out[trials]
        scored.append(Scored.of(name, "dev", corpus, prepared.lists[number], model, found, columns, llr))
    return scored


def _score(
    measured: Measurements, model: Model, corpus: Corpus, wanted: list[tuple[str, str]], columns: tuple[str, ...]
) -> Iterator[Scored]:
    protocols = (corpus.conditions[name][set_name].without(measured.space.skipped) for name, set_name in wanted)
    lists = [TrialList.of(corpus.entries, protocol) for protocol in protocols]
    found = score_lists(measured, model.engine, lists) if any(len(trials.tests) for trials in lists) else None
    first = 0
    for (name, set_name), trials in zip(wanted, lists, strict=True):
        own, first = take(found, range(first, first + len(trials.tests))) if found else None, first + len(trials.tests)
        yield Scored.of(name, set_name, corpus, trials, model, own, columns)
