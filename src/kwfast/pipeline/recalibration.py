"""Refitting a model's cohort and calibration to another population or channel."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from kwfast.casework.calibration import Calibration
from kwfast.casework.fusers import FEWEST_SPEAKERS
from kwfast.casework.model import Model, speaker_mark
from kwfast.corpus.corpus import Entry
from kwfast.errors import InputError
from kwfast.evaluation.report import Section, write_report
from kwfast.formats.text import PathLike
from kwfast.pipeline.engine_training import channel_profiles, known_audio, train_cohort
from kwfast.pipeline.intake import Checked, CorpusLike, check_sides, usable
from kwfast.pipeline.measurements import Measurements
from kwfast.pipeline.outputs import OUT_OF_FOLD_NOTE, with_side_information, write_skipped
from kwfast.pipeline.results_folder import MODEL, check_for_recalibration
from kwfast.pipeline.sampling import BackgroundSample, items_of
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.training import describe_calibration
from kwfast.pipeline.trial_lists import CalibrationPlan, label, repeated_speakers
from kwfast.pipeline.workspace import workspace
from kwfast.store.ragged import join
from kwfast.systems.engine import Engine


def calibrate(
    model: Model,
    corpus: CorpusLike,
    out: PathLike,
    *,
    n_threads: int | None = None,
    executor: Executor | None = None,
    skip_bad: bool = False,
    progress: bool = False,
) -> Model:
    """A model with the cohort and calibration of a reference population: a corpus's background and dev sides.

    Each half of its speakers is scored with the other half as the cohort. The folder `out` gets the new model.h5 and
    report.html. Speakers enrolled with the old model work with the new one, unless the recipe uses Z- or S-norm.
    """
    check_for_recalibration(Path(out))
    checked = Checked.of(corpus, skip_bad)
    with workspace(None, n_threads=n_threads, executor=executor, progress=progress, skip_bad=skip_bad) as space:
        space.skipped.update(checked.skipped)
        entries = [*checked.corpus.select("background"), *checked.corpus.select("dev")]
        check_sides(space, model.engine.listener, entries)
        _check_enough(repeated_speakers(usable(space, entries)))
        measured = Measurements(space, model.engine.listener, model.engine.extractors, model.parts)
        measured.ensure(items_of(usable(space, entries)))
        entries = usable(space, entries)
        speakers = repeated_speakers(_strangers(measured, model.engine, entries))
        _check_enough(speakers)

        lists, comparisons = [], []
        for half in (set(speakers[::2]), set(speakers[1::2])):
            tested = [entry for entry in entries if entry.speaker in half]
            own = [trials for trials in CalibrationPlan([], [], tested, {}).lists({}) if len(trials.tests)]
            measured.ensure(item for trials in own for item in trials.items)
            engine = _refitted(measured, model.engine, [entry for entry in entries if entry.speaker not in half])
            lists += own
            comparisons.append(score_lists(measured, engine, own))
        found, labels = join(comparisons), label(lists)
        calibration = Calibration.fit(model.recipe, found, labels)
        description = model.contents.description | {"Calibration": describe_calibration(labels, "reference")}
        marks = [*model.contents.trained_on, *(speaker_mark(entry.speaker) for entry in entries if entry.speaker)]
        refitted = Model.of(_refitted(measured, model.engine, entries), calibration, description, marks, model.parts)

        held_out = calibration.out_of_fold(model.recipe, found, labels)
        llr, note = (calibration.llr(found), "") if held_out is None else (held_out, OUT_OF_FOLD_NOTE)
        described = (with_side_information(checked.corpus, each.protocol).drop("model", "side") for each in lists)
        sizes = np.array([len(each.models[0]) for each in lists])[labels.lists]
        trials = pl.concat(described).with_columns(llr=llr, **calibration.columns(found))
        sections = [
            Section(
                f"{size}-side enrolment",
                "reference",
                trials.filter(labels.whole & (sizes == size)),
                tuple(model.recipe.systems),
                note,
            )
            for size in np.unique(sizes)
        ]
        refitted.save(Path(out, MODEL))
        write_report(Path(out, "report.html"), sections, [], refitted.description)
        write_skipped(replace(space, folder=Path(out)))
        return refitted


def _check_enough(speakers: list[str]) -> None:
    if len(speakers) < 2 * FEWEST_SPEAKERS:
        raise InputError(
            f"too few speakers to calibrate: that takes {2 * FEWEST_SPEAKERS} in the background and dev sets, each "
            f"with two or more sides and none in the model's own background, and the corpus has {len(speakers)}"
        )


def _strangers(measured: Measurements, engine: Engine, entries: list[Entry]) -> list[Entry]:
    """Without the speakers that the model has as impostors, whose trials would not be typical."""
    blocks = measured.blocks(
        "Looking for known audio", lambda _, heard: engine.own_recordings(heard), items_of(entries)
    )
    impostors = {digest for scorer in engine.scorers.values() for digest in getattr(scorer, "recordings", ())}
    recordings = (digests for block in blocks for digests in block)
    known = {
        entry.speaker for entry, digests in zip(entries, recordings, strict=True) if impostors.intersection(digests)
    }
    return [entry for entry in entries if entry.speaker not in known]


def _refitted(measured: Measurements, engine: Engine, entries: list[Entry]) -> Engine:
    sample = BackgroundSample(engine.recipe, entries)
    measured.ensure(members := sample.cohort())
    cohorts = {name: train_cohort(measured, sample, scorer) for name, scorer in engine.scorers.items()}
    known = join([engine.known, known_audio(measured, members)]) if members else engine.known
    profiles = channel_profiles(measured, items_of(entries))
    novelties = {name: novelty.centred_on(profiles[name]) for name, novelty in engine.novelties.items()}
    return replace(engine, cohorts=cohorts, known=known, novelties=novelties)
