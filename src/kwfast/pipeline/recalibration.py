"""Refitting a model's cohort and calibration to another population or channel."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from kwfast.api.model import Model, speaker_mark
from kwfast.calibration.calibration import Calibration
from kwfast.calibration.fusers import FEWEST_SPEAKERS
from kwfast.corpus.corpus import Entry
from kwfast.errors import InputError
from kwfast.evaluation.report import Section
from kwfast.extractors.statistics import QUALITY
from kwfast.formats.text import PathLike
from kwfast.pipeline.folder import MODEL, WorkFolder
from kwfast.pipeline.intake import check_sides
from kwfast.pipeline.job import CorpusLike, JobOptions, start_job
from kwfast.pipeline.outputs import Outputs
from kwfast.pipeline.sampling import BackgroundSample, items_of
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.sections import OUT_OF_FOLD_NOTE, with_side_information
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.system_training import known_audio, train_cohorts
from kwfast.pipeline.training import describe_calibration
from kwfast.pipeline.trial_lists import CalibrationPlan, key_of, repeated_speakers
from kwfast.scoring.systems import Systems
from kwfast.store.ownership import check_replaceable
from kwfast.store.ragged import join
from kwfast.store.schema import MODEL_FILE


def calibrate(model: Model, corpus: CorpusLike, out: PathLike, **options: Unpack[JobOptions]) -> Model:
    """A model with the cohort and calibration of a reference population: a corpus's background and dev sides.

    Each half of its speakers is scored with the other half as the cohort. The folder `out` gets the new model.h5 and
    report.html. Speakers enrolled with the old model work with the new one, unless the recipe uses Z- or S-norm.
    """
    if (folder := WorkFolder(Path(out))).store.exists():
        raise InputError("holds a run's results; choose another folder", out)
    check_replaceable(folder.path / MODEL, MODEL_FILE)
    with start_job(corpus, None, **options) as job:
        outputs, store = Outputs(job, folder, {}), StatisticsStore(job, model.front_ends, model.extractors)
        check_sides(job, model.front_ends, job.select("background", "dev"))
        _check_enough(repeated_speakers(job.select("background", "dev")))
        store.ensure(items_of(job.select("background", "dev")))
        entries = job.select("background", "dev")
        _check_enough(speakers := repeated_speakers(_strangers(store, model, entries)))

        lists, batches = [], []
        for half in (set(speakers[::2]), set(speakers[1::2])):
            tested = [entry for entry in entries if entry.speaker in half]
            own = [trials for trials in CalibrationPlan([], [], tested, {}).lists({}) if len(trials.tests)]
            store.ensure(item for trials in own for item in trials.items)
            systems = _refitted(store, model, [entry for entry in entries if entry.speaker not in half])
            lists += own
            batches.append(score_lists(store, systems, own))
        raw, key = join(batches), key_of(lists)
        calibration = Calibration.fit(model.recipe, raw, key)
        notes = model.notes | {"Calibration": describe_calibration(key, "reference")}
        marks = [*model.trained_on, *(speaker_mark(entry.speaker) for entry in entries if entry.speaker)]
        refitted = Model.of(_refitted(store, model, entries), calibration, notes, marks, recalibrates=model)

        held_out = calibration.out_of_fold(model.recipe, raw, key)
        llr, note = (calibration.llr(raw), "") if held_out is None else (held_out, OUT_OF_FOLD_NOTE)
        described = (with_side_information(job.corpus, each.protocol).drop("model", "side") for each in lists)
        sizes, columns = np.array([len(each.models[0]) for each in lists])[key.lists], calibration.columns(raw)
        trials = pl.concat(described).with_columns(llr=llr, **columns)
        sections = [
            Section(
                f"{size}-side enrolment", "reference", trials.filter(key.whole & (sizes == size)), (*columns,), note
            )
            for size in np.unique(sizes)
        ]
        refitted.save(folder.path / MODEL)
        outputs.write_report(refitted, sections, [])
        return refitted


def _check_enough(speakers: list[str]) -> None:
    if len(speakers) < 2 * FEWEST_SPEAKERS:
        raise InputError(
            f"too few speakers to calibrate: that takes {2 * FEWEST_SPEAKERS} in the background and dev sets, each "
            f"with two or more sides and none in the model's own background, and the corpus has {len(speakers)}"
        )


def _strangers(store: StatisticsStore, model: Model, entries: list[Entry]) -> list[Entry]:
    """Without the speakers that the model has as impostors, whose trials would not be typical."""
    impostors = {digest for scorer in model.scorers.values() for digest in scorer.impostor_recordings}
    recordings = model.known_audio.recordings_of(store.read(items_of(entries), [QUALITY]))
    known = {entry.speaker for entry, own in zip(entries, recordings, strict=True) if not impostors.isdisjoint(own)}
    return [entry for entry in entries if entry.speaker not in known]


def _refitted(store: StatisticsStore, model: Model, entries: list[Entry]) -> Systems:
    sample = BackgroundSample(model.recipe, entries)
    store.ensure(members := sample.cohort())
    known = join([model.known_audio, known_audio(store, members)]) if members else model.known_audio
    profiles = store.read(items_of(entries), [QUALITY]).profiles
    mismatch = {name: each.centred_on(profiles[name]) for name, each in model.mismatch.items()}
    return replace(model, cohorts=train_cohorts(store, sample, model.scorers), known_audio=known, mismatch=mismatch)
