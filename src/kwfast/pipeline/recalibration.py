"""Refitting a model's cohort and calibration to another population or channel."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from kwfast.api.model import Model, speaker_mark
from kwfast.backend.folds import speaker_folds
from kwfast.calibration.calibration import Calibration
from kwfast.calibration.key import FEWEST_SPEAKERS
from kwfast.calibration.validation import validate
from kwfast.corpus.corpus import SETS, Corpus, Entry
from kwfast.errors import InputError
from kwfast.evaluation.report import Section
from kwfast.extractors.statistics import QUALITY
from kwfast.formats.text import PathLike
from kwfast.pipeline.calibration_plan import CalibrationPlan, repeated_speakers
from kwfast.pipeline.folder import MODEL, WorkFolder
from kwfast.pipeline.indexing import index_scores
from kwfast.pipeline.intake import check_sides
from kwfast.pipeline.job import CorpusLike, JobOptions, start_job
from kwfast.pipeline.outputs import Outputs
from kwfast.pipeline.sampling import BackgroundSample, items_of
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.sections import OUT_OF_FOLD, scored_section
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.system_training import known_audio, train_cohorts
from kwfast.pipeline.training import describe_calibration, session_cautions
from kwfast.pipeline.trial_lists import TrialList, key_of
from kwfast.pipeline.wccn_training import adapted_scorers, adapts
from kwfast.recipes.settings import Augmentation
from kwfast.scoring.raw import RawScores
from kwfast.scoring.side_information import values_seen
from kwfast.scoring.systems import Systems
from kwfast.scoring.trials import in_order
from kwfast.store.ownership import check_replaceable
from kwfast.store.ragged import join, take
from kwfast.store.schema import MODEL_FILE


def calibrate(model: Model, corpus: CorpusLike, out: PathLike, **options: Unpack[JobOptions]) -> Model:
    """Fit a model's cohort and calibration to a reference population.

    Speakers enrolled with the old model work with the new one, unless the recipe uses Z- or S-norm.

    Parameters
    ----------
    model : Model
        It is left as it is.
    corpus : path or Corpus
        The population: every side that has a speaker.
    out : path
        The folder for the new model.h5, and for scores/, metrics.json and report.html. Those validate it, on the
        corpus's own trials if it has any: a trial's speakers are left out of its cohort and of its calibration.
    **options
        `n_threads`, `executor`, `skip_bad` and `progress`, as for `train`.

    Returns
    -------
    Model
        The recalibrated one.
    """
    if (index := (folder := WorkFolder(Path(out))).index()) and index.tables:
        raise InputError("holds a run's results; choose another folder", out)
    check_replaceable(folder.path / MODEL, MODEL_FILE)
    with start_job(corpus, None, **options) as job, folder.held():
        outputs = Outputs(job, folder, dict.fromkeys(job.corpus.conditions, model.recipe))
        store = StatisticsStore(job, model.front_ends, model.extractors)
        entries = [entry for entry in job.select(*SETS) if entry.speaker or entry.set != "eval"]
        check_sides(job, model.front_ends, entries)
        _check_enough(job.usable(entries))
        store.ensure(items_of(entries))
        _check_enough(tested := _strangers(store, model, entries := job.usable(entries)))

        plan = CalibrationPlan.for_reference(job.corpus, tested)
        augmentation = model.recipe.augmentation if model.front_ends.rate else Augmentation(channels=0)
        lists = [trials for trials in plan.lists((), augmentation) if len(trials.tests)]
        store.ensure(item for trials in lists for item in trials.items)
        raw, key = _cross_validated(store, model, entries, lists), key_of(lists)
        refitted = Model.of(
            _refitted(store, model, entries, entries),
            calibration := Calibration.fit(model.recipe, raw, key),
            validate(calibration, model.recipe, raw, key),
            model.notes | {"Calibration": describe_calibration(key, "reference")},
            {topic: text for topic, text in model.cautions.items() if topic != "Sessions"} | session_cautions(key),
            [*model.trained_on, *(speaker_mark(entry.speaker) for entry in entries if entry.speaker)],
            recalibrates=model,
        )
        made = [(f"{len(trials.models[0])}-side enrolment", "reference") for trials in lists if trials.is_whole]
        sections = list(_validation(job.corpus, refitted, list(plan.protocols) or made, lists, raw))
        refitted.save(folder.path / MODEL)
        outputs.write(refitted, sections)
        index_scores(job, folder, refitted, outputs.written)
        return refitted


def _cross_validated(store: StatisticsStore, model: Model, entries: list[Entry], lists: list[TrialList]) -> RawScores:
    """The scores of all trials, each against a cohort that holds neither of its speakers."""
    key, batches = key_of(lists), []
    firsts, folds = np.searchsorted(key.lists, np.arange(len(lists))), [np.arange(len(key.lists))]
    if adapts(model, entries) or any(system.norm != "none" for system in model.recipe.systems.values()):
        folds = [held_out for _, held_out in speaker_folds(key.speakers[:, 0], key.speakers[:, 1], folds=4)]
    for rows in folds:
        own = [trials.only(rows[key.lists[rows] == number] - firsts[number]) for number, trials in enumerate(lists)]
        tested = {item.entry.speaker for trials in own for item in trials.items}
        systems = _refitted(store, model, [entry for entry in entries if entry.speaker not in tested], entries)
        batches.append(replace(score_lists(store, systems, own), numbers=rows))
    return in_order(batches)


def _validation(
    corpus: Corpus, model: Model, names: list[tuple[str, str]], lists: list[TrialList], raw: RawScores
) -> Iterator[Section]:
    """The first of the lists, under these names, with llrs that are out of fold."""
    key = key_of(lists)
    held_out = model.calibration.out_of_fold(model.recipe, raw, key)
    for number, name in enumerate(names):
        rows = np.flatnonzero(key.lists == number)
        llr = None if held_out is None else held_out[rows]
        section = scored_section(corpus, name, lists[number], model, take(raw, rows), tuple(model.recipe.systems), llr)
        yield section if llr is None else replace(section, trials=section.trials.with_columns(llr=OUT_OF_FOLD))


def _check_enough(entries: list[Entry]) -> None:
    if (speakers := len(repeated_speakers(entries))) < 2 * FEWEST_SPEAKERS:
        raise InputError(
            f"too few speakers to calibrate: that takes {2 * FEWEST_SPEAKERS}, each with two or more sides and none in "
            f"the model's own background, and the corpus has {speakers}"
        )


def _strangers(store: StatisticsStore, model: Model, entries: list[Entry]) -> list[Entry]:
    """Without the speakers that the model has as impostors, whose trials would not be typical."""
    impostors = {digest for scorer in model.scorers.values() for digest in scorer.impostor_recordings}
    recordings = model.known_audio.recordings_of(store.read(items_of(entries), [QUALITY]))
    known = {entry.speaker for entry, own in zip(entries, recordings, strict=True) if not impostors.isdisjoint(own)}
    return [entry for entry in entries if entry.speaker not in known]


def _refitted(store: StatisticsStore, model: Model, cohort: list[Entry], reference: list[Entry]) -> Systems:
    sample = BackgroundSample(model.recipe, cohort)
    store.ensure(members := sample.cohort())
    profiles = store.read(items_of(reference), [QUALITY]).profiles
    scorers = adapted_scorers(store, model, sample) if adapts(model, reference) else model.scorers
    return replace(
        model,
        scorers=scorers,
        cohorts=train_cohorts(store, sample, scorers),
        known_audio=join([model.known_audio, known_audio(store, members)]) if members else model.known_audio,
        mismatch={name: each.centred_on(profiles[name]) for name, each in model.mismatch.items()},
        side_information=values_seen(model.recipe.information_columns, (entry.side.information for entry in reference)),
    )
