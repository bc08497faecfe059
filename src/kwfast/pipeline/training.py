"""From a corpus to a calibrated model."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from kwfast import __version__
from kwfast.acoustic.units import FEWEST_TOKENS
from kwfast.casework.calibration import Calibration
from kwfast.casework.fusers import Labels
from kwfast.casework.model import Model, speaker_mark
from kwfast.corpus.corpus import Corpus, Entry
from kwfast.errors import InputError
from kwfast.formats.text import PathLike
from kwfast.pipeline.engine_training import train_engine
from kwfast.pipeline.extractor_training import ExtractorTrainer
from kwfast.pipeline.intake import (
    Checked,
    CorpusLike,
    check_classes,
    check_sides,
    choose_listener,
    for_features,
    usable,
    with_units,
)
from kwfast.pipeline.measurements import Measurements
from kwfast.pipeline.sampling import BackgroundSample, items_of
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.trial_lists import CalibrationPlan, TrialList, label
from kwfast.pipeline.workspace import Workspace, workspace
from kwfast.recipes.files import RecipeLike, for_condition, load_recipe
from kwfast.recipes.settings import Recipe
from kwfast.systems.comparison import Comparison
from kwfast.systems.engine import Engine
from kwfast.systems.parts import Given, Parts, gather_parts


@dataclass(frozen=True)
class Prepared:
    """Measured sides, from which any back end can be fitted and calibrated without touching audio."""

    measured: Measurements
    background: BackgroundSample  # without any speakers that calibration holds out
    plan: CalibrationPlan
    lists: list[TrialList]


@dataclass(frozen=True)
class Trained:
    model: Model
    prepared: Prepared
    found: Comparison  # of the calibration trials, one list after another
    labels: Labels


def train(
    corpus: CorpusLike,
    recipe: RecipeLike = "default",
    *,
    parts: Given | None = None,
    work: PathLike | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
    skip_bad: bool = False,
    progress: bool = False,
) -> Model:
    """Train on a corpus's background set, and calibrate on its dev set or else on held-out background speakers.

    Parameters
    ----------
    corpus : a corpus folder or a `Corpus`.
    recipe : the name of a shipped recipe, a TOML file, or the same as a dict.
    parts : for each of the recipe's external units, a function from a `Side` to a vector, or an .npz file.
    work : a folder that keeps finished work, for a later call to resume from. By default it is a temporary one.
    executor : any `concurrent.futures` executor, to measure sides and train SVMs on. Its workers must see `work`.
    skip_bad : leave out the sides that cannot be read, in place of stopping.
    progress : show progress on standard error.
    """
    loaded = for_condition(load_recipe(recipe))
    gathered, checked = gather_parts(loaded, parts), Checked.of(corpus, skip_bad)
    with workspace(work, n_threads=n_threads, executor=executor, progress=progress, skip_bad=skip_bad) as space:
        space.skipped.update(checked.skipped)
        model = train_model(prepare(space, checked.corpus, loaded, gathered, [])).model
        for side, reason in space.skipped.items():
            space.workers.say(f"Skipped {side!r}: {reason}")
        return model


def prepare(space: Workspace, corpus: Corpus, recipe: Recipe, parts: Parts, others: Sequence[Entry]) -> Prepared:
    """Train the extractors and measure the sides that a model needs. Check `others`, and measure all but eval's."""
    if not usable(space, corpus.select("background")):
        raise InputError("the corpus has no usable background sides: give some the set `background`")
    listener = choose_listener(recipe, fitted := usable(space, [*corpus.select("background"), *corpus.select("dev")]))
    check_classes(recipe, fitted)
    recipe = recipe if listener.rate else for_features(recipe)
    check_sides(space, listener, [*fitted, *others])
    plan = CalibrationPlan.of(corpus, *(usable(space, corpus.select(name)) for name in ("background", "dev")))
    if not (sides := BackgroundSample(recipe, plan.background).models()):
        raise InputError("no background side has the use `models`, so nothing can be trained")
    extractors = ExtractorTrainer(space, recipe, listener, corpus.lexicon, parts, sides).train_all()
    background = BackgroundSample(with_units(recipe, extractors), plan.background)
    for system in recipe.systems.keys() - background.recipe.systems.keys():
        space.workers.say(f"The system {system!r} is left out: the background has too few word times for it")
    measured = Measurements(space, listener, extractors, parts)
    for name, note in _replaced_keywords(measured, recipe).items():
        space.workers.say(f"{name}: {note}")

    everyone = BackgroundSample(background.recipe, [*plan.background, *plan.held_out])
    lists, skipped = plan.lists(space.skipped), len(space.skipped)
    listed = (item for trials in lists for item in trials.items)
    measured.ensure(
        [*background.measured(), *everyone.measured(), *listed, *items_of(e for e in others if e.set != "eval")]
    )
    while len(space.skipped) > skipped:  # sides failed in decoding, so others take their places in the lists
        lists, skipped = plan.lists(space.skipped), len(space.skipped)
        measured.ensure(item for trials in lists for item in trials.items)
    return Prepared(measured, background, plan, lists)


def train_model(prepared: Prepared) -> Trained:
    measured, plan, recipe = prepared.measured, prepared.plan, prepared.background.recipe
    engine = train_engine(measured, prepared.background)
    found, labels = score_lists(measured, engine, prepared.lists), label(prepared.lists)
    measured.space.workers.say(f"Calibrating on {labels.target_speakers} speakers")
    calibration = Calibration.fit(recipe, found, labels)
    if plan.held_out:  # they have served, and a back end is the better for more speakers
        engine = train_engine(measured, BackgroundSample(recipe, [*plan.background, *plan.held_out]))
    description = _describe(engine, usable(measured.space, [*plan.background, *plan.held_out]))
    description["Calibration"] = describe_calibration(labels, "held-out background" if plan.held_out else "dev")
    description |= _replaced_keywords(measured, recipe)
    marks = (speaker_mark(entry.speaker) for entry in (*plan.background, *plan.held_out) if entry.speaker)
    return Trained(Model.of(engine, calibration, description, marks, measured.parts), prepared, found, labels)


def describe_calibration(labels: Labels, whose: str) -> str:
    return f"{np.count_nonzero(labels.whole):,} trials of {labels.target_speakers} {whose} speakers"


def _describe(engine: Engine, background: list[Entry]) -> dict[str, str]:
    listener, speakers = engine.listener, {entry.speaker for entry in background} - {""}
    return {
        "Trained by": f"kwfast {__version__}",
        "Recipe": engine.recipe.name,
        "Systems": ", ".join(engine.recipe.systems),
        "Input": f"audio at {listener.rate} Hz" if listener.rate else f"features of {listener.dimensions} dimensions",
        "Background": f"{len(background):,} sides of {len(speakers):,} speakers",
    }


def _replaced_keywords(measured: Measurements, recipe: Recipe) -> dict[str, str]:
    notes = {}
    for name, extractor in measured.extractors.items():
        wanted = recipe.units[name].keywords
        if rare := [word for word in wanted if word not in extractor.keywords]:
            added = [word for word in extractor.keywords if word not in wanted]
            notes[f"Keywords of {name!r}"] = (
                f"under {FEWEST_TOKENS} tokens of {', '.join(rare)}; in their place {', '.join(added) or 'nothing'}"
            )
    return notes
