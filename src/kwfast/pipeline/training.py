"""From a corpus to a calibrated model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np

from kwfast import __version__
from kwfast.acoustic.units import FEWEST_TOKENS
from kwfast.api.model import Model, speaker_mark
from kwfast.calibration.calibration import Calibration
from kwfast.calibration.key import FEWEST_SPEAKERS, Key
from kwfast.calibration.validation import validate
from kwfast.corpus.corpus import Entry
from kwfast.errors import InputError
from kwfast.extractors.background import Background
from kwfast.extractors.base import Extractor
from kwfast.extractors.front_ends import FrontEnds
from kwfast.formats.text import PathLike
from kwfast.pipeline.aligner_training import with_aligner
from kwfast.pipeline.calibration_plan import CalibrationPlan
from kwfast.pipeline.intake import check_classes, check_sides, choose_front_ends, for_features, with_units
from kwfast.pipeline.job import CorpusLike, Job, JobOptions, start_job
from kwfast.pipeline.sampling import BackgroundSample, items_of
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.system_selection import select_systems
from kwfast.pipeline.system_training import train_systems
from kwfast.pipeline.trial_lists import TrialList, key_of
from kwfast.recipes.files import Parts, RecipeLike, for_condition, load_recipe, recipe_parts
from kwfast.recipes.settings import Recipe
from kwfast.scoring.raw import RawScores
from kwfast.store.records import identity

_MOST_SIDES = 5000  # that extractors are fitted on


@dataclass(frozen=True)
class Prepared:
    """Stored statistics, from which any back end can be fitted and calibrated without touching audio."""

    store: StatisticsStore
    background: Background
    sample: BackgroundSample  # without any speakers that calibration holds out
    plan: CalibrationPlan
    lists: list[TrialList]
    notes: dict[str, str]
    first_store: StatisticsStore  # before any optional system was left out; its rows are kept for the next run


def train(
    corpus: CorpusLike,
    recipe: RecipeLike = "default",
    *,
    parts: Parts | None = None,
    work: PathLike | None = None,
    **options: Unpack[JobOptions],
) -> Model:
    """Train on a corpus's background set, and calibrate on its dev set or else on held-out background speakers.

    Parameters
    ----------
    corpus : path or Corpus
        A corpus folder, or the same in memory.
    recipe : str, path or dict
        The name of a shipped recipe, a TOML file, or the same as a dict.
    parts : dict, optional
        For each of the recipe's external units, a function from a `Side` to a vector, or an .npz file.
    work : path, optional
        A folder that keeps finished work, for a later call to resume from. By default it is a temporary one.
    **options
        `n_threads` is by default OMP_NUM_THREADS, or else every core. `executor` is any `concurrent.futures` executor,
        to extract statistics and train SVMs on; its workers must see `work`. `skip_bad` leaves out the sides that
        cannot be read, in place of stopping. `progress` shows progress on standard error.

    Returns
    -------
    Model
        Ready to enrol and verify.
    """
    loaded = for_condition(load_recipe(recipe))
    with start_job(corpus, work, **options) as job:
        model, _ = train_model(prepare(job, loaded, recipe_parts(loaded, parts)))
        for side, reason in job.skipped.items():
            job.workers.say(f"Skipped {side!r}: {reason}")
        return model


def prepare(
    job: Job, recipe: Recipe, parts: Parts, also: Sequence[Entry] = (), later: Sequence[Entry] = ()
) -> Prepared:
    """Fit the extractors, and store the statistics of the sides that a model needs and of `also`. Check `later`."""
    if not job.select("background"):
        raise InputError("the corpus has no usable background sides: give some the set `background`")
    front_ends = choose_front_ends(recipe, fitted := job.select("background", "dev"), parts)
    check_classes(recipe, fitted)
    check_sides(job, front_ends, [*fitted, *later])
    recipe = recipe if front_ends.rate else for_features(recipe)
    plan = CalibrationPlan.of(job.corpus, job.select("background"), job.select("dev"))
    front_ends = with_aligner(job, trained_on := BackgroundSample(recipe, plan.background), front_ends)
    background = _background(job, trained_on, front_ends, parts)
    store = StatisticsStore(job, front_ends, _fit_extractors(job, recipe, front_ends, background))
    sample = BackgroundSample(with_units(recipe, store.extractors), plan.background)
    for system in recipe.systems.keys() - sample.recipe.systems.keys():
        job.workers.say(f"The system {system!r} is left out: the background has too few words for it")
    for name, note in (notes := _replaced_keywords(store.extractors, recipe)).items():
        job.workers.say(f"{name}: {note}")

    everyone = BackgroundSample(sample.recipe, [*plan.background, *plan.held_out])
    needed, skipped = [*sample.measured(), *everyone.measured(), *items_of(also)], -1
    while len(job.skipped) > skipped:  # where sides fail in decoding, others take their places in the lists
        lists, skipped = plan.lists(job.skipped, recipe.augmentation), len(job.skipped)
        store.ensure([*needed, *(item for trials in lists for item in trials.items)])
    return _with_helpful_systems(Prepared(store, background, sample, plan, lists, notes, store))


def _with_helpful_systems(prepared: Prepared) -> Prepared:
    first, recipe = prepared.store, select_systems(prepared.store, prepared.sample, prepared.lists)
    if not (unhelpful := [name for name in prepared.sample.recipe.systems if name not in recipe.systems]):
        return prepared
    note = f"{', '.join(unhelpful)}: no gain in cross-validation on the calibration trials"
    first.job.workers.say(f"Leaving out {note}")
    store = StatisticsStore(first.job, first.front_ends, {name: first.extractors[name] for name in recipe.units})
    store.ensure(first.keys)
    sample, notes = replace(prepared.sample, recipe=recipe), prepared.notes | {"Systems left out": note}
    return replace(prepared, store=store, sample=sample, notes=notes)


def _background(job: Job, sample: BackgroundSample, front_ends: FrontEnds, parts: Parts) -> Background:
    if not (sides := {item.id: item.entry.side for item in sample.models()[:_MOST_SIDES]}):
        raise InputError("no background side has the use `models`, so nothing can be trained")
    return Background(
        sides,
        sample.recipe.frontends,
        job.corpus.lexicon,
        parts,
        sample.recipe.background.frames,
        job.workers.threads,
        lambda id: front_ends.utterance(sides[id], id, job.folder.features),
        job.map_ids,
    )


def _fit_extractors(job: Job, recipe: Recipe, front_ends: FrontEnds, background: Background) -> dict[str, Extractor]:
    """One for each of the recipe's units that the background has data for."""

    def fit(name: str) -> Extractor | None:
        job.workers.say(f"Fitting the extractor {name!r}")
        return recipe.units[name].extractor.fit(name, recipe.units[name], background)

    sides, extractors = identity([side.digest() for side in background.sides.values()]), {}
    for name, units in recipe.units.items():
        kind, frontends = units.extractor, [recipe.frontends[view] for view in units.frontends]
        wording = kind.needs_words and (background.lexicon, front_ends.wording)
        inputs = (units, frontends, front_ends.rate, front_ends.masking, background.most_frames, wording)
        # A part cannot be cached, and neither can the extractor that holds it.
        extractors[name] = fit(name) if kind.takes_part else job.stage(kind | None, (inputs, sides), partial(fit, name))
    return {name: extractor for name, extractor in extractors.items() if extractor is not None}


def train_model(prepared: Prepared) -> tuple[Model, RawScores]:
    """The model, and the scores of its calibration trials, one list after another."""
    store, plan, recipe = prepared.store, prepared.plan, prepared.sample.recipe
    systems = train_systems(store, prepared.sample, plan.dev)
    raw, key = score_lists(store, systems, prepared.lists), key_of(prepared.lists)
    store.job.workers.say(f"Calibrating on {key.target_speakers} speakers")
    calibration, entries = Calibration.fit(recipe, raw, key), [*plan.background, *plan.held_out]
    if plan.held_out:  # calibration is done with them, and a back end gains from more speakers
        systems = train_systems(store, BackgroundSample(recipe, entries), plan.dev)
    used, front_ends = store.job.usable(entries), store.front_ends
    notes = {
        "Trained by": f"kwfast {__version__}",
        "Recipe": recipe.name,
        "Systems": ", ".join(recipe.systems),
        "Input": f"audio at {front_ends.rate} Hz"
        if front_ends.rate
        else f"features of {front_ends.dimensions} dimensions",
        "Background": f"{len(used):,} sides of {len({entry.speaker for entry in used} - {''}):,} speakers",
        "Calibration": describe_calibration(key, "held-out background" if plan.held_out else "dev"),
    }
    marks = (speaker_mark(entry.speaker) for entry in entries if entry.speaker)
    validation = validate(calibration, recipe, raw, key)
    return Model.of(systems, calibration, validation, notes | prepared.notes, session_cautions(key), marks), raw


def describe_calibration(key: Key, whose: str) -> str:
    return f"{np.count_nonzero(key.whole):,} trials of {key.target_speakers} {whose} speakers"


def session_cautions(key: Key) -> dict[str, str]:
    cause = f"calibration had fewer than {FEWEST_SPEAKERS} speakers in several sessions"
    weak = f"{cause}, so evidence against a match is held weak; calibrate on more"
    return {} if key.spans_sessions or not key.same_session.any() else {"Sessions": weak}


def _replaced_keywords(extractors: dict[str, Extractor], recipe: Recipe) -> dict[str, str]:
    notes = {}
    for name, extractor in extractors.items():
        wanted = recipe.units[name].keywords
        if rare := [word for word in wanted if word not in extractor.keywords]:
            added = [word for word in extractor.keywords if word not in wanted]
            notes[f"Keywords of {name!r}"] = (
                f"under {FEWEST_TOKENS} tokens of {', '.join(rare)}; in their place {', '.join(added) or 'nothing'}"
            )
    return notes
