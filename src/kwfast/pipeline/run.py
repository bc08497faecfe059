"""The whole job: train, score every condition, and report."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np

from kwfast.api.model import Model
from kwfast.errors import InputError, suggestion
from kwfast.evaluation.report import Section
from kwfast.formats.text import PathLike
from kwfast.pipeline.folder import MODEL
from kwfast.pipeline.indexing import index_folder
from kwfast.pipeline.intake import check_sides
from kwfast.pipeline.job import CorpusLike, JobOptions, start_job
from kwfast.pipeline.keyword_worth import keyword_rows
from kwfast.pipeline.outputs import Outputs, file_name
from kwfast.pipeline.sampling import items_of
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.sections import scored_section
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.talker_choices import with_chosen_talkers
from kwfast.pipeline.training import Prepared, prepare, train_model
from kwfast.pipeline.trial_lists import TrialList, key_of
from kwfast.recipes.files import Parts, RecipeLike, for_condition, load_recipe, recipe_parts
from kwfast.scoring.raw import RawScores
from kwfast.store.ownership import check_replaceable
from kwfast.store.ragged import take
from kwfast.store.schema import MODEL_FILE


def run(
    corpus: CorpusLike,
    out: PathLike,
    recipe: RecipeLike = "default",
    *,
    parts: Parts | None = None,
    **options: Unpack[JobOptions],
) -> dict[str, Any]:
    """Train as `train` does, and score every condition. Running again redoes only what has changed.

    Parameters
    ----------
    corpus, recipe, parts, **options
        As for `train`.
    out : path
        The folder for model.h5, store/, scores/, metrics.json and report.html.

    Returns
    -------
    dict
        What is written to metrics.json.
    """
    loaded = load_recipe(recipe)
    recipes = {name: for_condition(loaded, name) for name in ("", *loaded.conditions)}
    parts = recipe_parts(loaded, parts)
    with start_job(corpus, out, **options) as job:
        conditions, evaluated = job.corpus.conditions, job.select("eval")
        if unknown := [name for name in loaded.conditions if name not in conditions]:
            hint = suggestion(unknown[0], conditions)
            raise InputError(f"the recipe overrides the condition {unknown[0]!r}, which the corpus lacks{hint}")
        outputs = Outputs(job, job.folder, {name: recipes.get(name, loaded) for name in conditions})
        paths = {name: job.folder.path / file_name("model", name, "h5") for name in recipes}
        for path in paths.values():
            check_replaceable(path, MODEL_FILE)

        prepared, models, raw = {}, {}, {}
        for name, own in recipes.items():
            prepared[name] = prepare(job, own, parts, also=job.select("background", "dev"), later=evaluated)
            with prepared[name].store.decoding_ahead(items_of(evaluated)):
                models[name], raw[name] = train_model(prepared[name])
        sections = []
        with job.workers.meanwhile(partial(keyword_rows, prepared[""], models[""])) as keywords:
            for name, own in recipes.items():
                prepared[name].store.ensure(items_of(evaluated))
                served = [name] if name else [each for each in conditions if each not in recipes]
                kept = models[name].recipe.systems
                columns = tuple(each for each, system in own.systems.items() if each in kept or not system.optional)
                sections += _score_conditions(prepared[name], models[name], raw[name], served, columns)

        with job.workers.meanwhile(lambda: list(map(Model.save, models.values(), paths.values()))):
            metrics = outputs.write(models[""], sections, keywords.result(), loaded)
        outputs.keep_models([path for path in paths.values() if path.name != MODEL])
        stores = [store for each in prepared.values() for store in (each.store, each.first_store)]
        index_folder(job, models[""], stores, outputs.written)
        return metrics


def score(model: Model, corpus: CorpusLike, out: PathLike, **options: Unpack[JobOptions]) -> dict[str, Any]:
    """Score every condition of a corpus with a trained model.

    Parameters
    ----------
    model : Model
        From `train`, `load` or `pretrained`.
    corpus : path or Corpus
        It must have trials.
    out : path
        The folder for what `run` writes, but for the model.
    **options
        `n_threads`, `executor`, `skip_bad` and `progress`, as for `train`.

    Returns
    -------
    dict
        What is written to metrics.json.
    """
    with start_job(corpus, out, **options) as job:
        if not (wanted := [(name, set_name) for name, sets in job.corpus.conditions.items() for set_name in sets]):
            raise InputError("the corpus has no trials: they go in conditions/NAME/SET.trials.tsv")
        if job.folder.model_identity() not in (None, model.identity):
            raise InputError("holds another model and its results; choose another folder", job.folder.path)
        outputs = Outputs(job, job.folder, dict.fromkeys(job.corpus.conditions, model.recipe))
        check_sides(job, model.front_ends, job.select("dev", "eval"))
        store = StatisticsStore(job, model.front_ends, model.extractors)
        store.ensure(items_of(job.select("dev", "eval")))
        metrics = outputs.write(model, list(_score(store, model, wanted, tuple(model.recipe.systems))))
        index_folder(job, model, [store], outputs.written)
        return metrics


def _score_conditions(
    prepared: Prepared, model: Model, raw: RawScores, conditions: list[str], columns: tuple[str, ...]
) -> list[Section]:
    """Calibration has scored the dev lists already, and can say how they do out of fold."""
    job, key = prepared.store.job, key_of(prepared.lists)
    done = {name: number for number, name in enumerate(prepared.plan.protocols) if name[0] in conditions}
    wanted = [(name, each) for name in conditions for each in job.corpus.conditions[name] if (name, each) not in done]
    raw = with_chosen_talkers(prepared.store, model, prepared.lists, raw, uncalibrated=True) if done else raw
    fold = partial(model.calibration.out_of_fold, model.recipe, raw, key)
    with job.workers.meanwhile(fold if done else lambda: None) as folding:
        sections = list(_score(prepared.store, model, wanted, columns))
    for name, number in done.items():
        trials, held_out = np.flatnonzero(key.lists == number), folding.result()
        own, llr = take(raw, trials), None if held_out is None else held_out[trials]
        sections.append(scored_section(job.corpus, name, prepared.lists[number], model, own, columns, llr))
    return sections


def _score(
    store: StatisticsStore, model: Model, wanted: list[tuple[str, str]], columns: tuple[str, ...]
) -> Iterator[Section]:
    corpus, skipped = store.job.corpus, store.job.skipped
    lists = [
        TrialList.of(corpus.entries, corpus.conditions[name][s].without(skipped), given=True) for name, s in wanted
    ]
    raw = score_lists(store, model, lists) if any(len(trials.tests) for trials in lists) else None
    raw = raw and with_chosen_talkers(store, model, lists, raw)
    ends = np.cumsum([len(trials.tests) for trials in lists])
    for name, trials, end in zip(wanted, lists, ends, strict=True):
        own = raw and take(raw, range(end - len(trials.tests), end))
        yield scored_section(corpus, name, trials, model, own, columns)
