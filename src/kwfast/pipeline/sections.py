"""A condition's scored trials as a table, with what the corpus knows of each."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from kwfast.api.model import Model
from kwfast.corpus.corpus import Corpus, Protocol
from kwfast.evaluation.breakdown import SPEAKER_COLUMNS
from kwfast.evaluation.report import Section
from kwfast.pipeline.trial_lists import TrialList
from kwfast.scoring.raw import RawScores

OUT_OF_FOLD = "llr_out_of_fold"
OUT_OF_FOLD_NOTE = (
    "The figures are out of fold: each trial is fused and calibrated without its speakers. The score distributions "
    "and the Tippett plot are of the saved model, which was calibrated on these trials."
)
IS_SKIPPED, REASON, FUSION = (
    "is skipped",
    "no evidence",
    "fusion ",
)  # two columns, and the start of others; no system's name has a space


def scored_section(
    corpus: Corpus,
    name: tuple[str, str],
    listed: TrialList,
    model: Model,
    raw: RawScores | None,
    systems: tuple[str, ...],
    out_of_fold: np.ndarray | None = None,
) -> Section:
    """Every trial of a condition and set. Those of skipped sides have empty cells and an llr of 0."""
    protocol, count = corpus.conditions[name[0]][name[1]] if listed.given else listed.protocol, len(listed.tests)
    numbered = listed.protocol.trials.select("model", "side", row=pl.int_range(count))
    rows = protocol.trials.join(numbered, on=["model", "side"], how="left", maintain_order="left")["row"]

    def cells(values: np.ndarray | None) -> pl.Series:
        return (
            pl.Series(np.full(count, np.nan) if values is None else values, dtype=pl.Float64)
            .fill_nan(None)
            .gather(rows)
        )

    scores, columns = model.calibration.columns(raw) if raw else {}, {IS_SKIPPED: rows.is_null()}
    for fusion in model.recipe.fusions:
        answers = model.calibration.answers(raw, fusion) if raw else None
        columns[fusion if fusion == "llr" else FUSION + fusion] = cells(answers.llr if answers else None).fill_null(0)
        if fusion == "llr":
            columns[REASON] = pl.Series(answers.reasons.tolist() if answers else [], dtype=pl.String).gather(rows)
    columns |= {system: cells(scores.get(system)) for system in systems}
    if out_of_fold is not None:
        columns[OUT_OF_FOLD] = cells(out_of_fold).fill_null(0)
    return Section(*name, with_side_information(corpus, protocol).with_columns(**columns), systems)


def with_side_information(corpus: Corpus, protocol: Protocol) -> pl.DataFrame:
    """With each trial's speakers, where all are known, and its gender and pair of channels."""
    entries, enrolments, trials = corpus.entries, protocol.enrolments, protocol.trials

    def shared_by(sides: Sequence[str], column: str) -> str | None:
        known = [entries[side] for side in sides if side in entries]
        values = {entry.speaker if column == "speaker" else entry.side.information.get(column) for entry in known}
        return (values.pop() or None) if len(values) == 1 else "mixed" if values and column != "speaker" else None

    def of_both(column: str) -> list[pl.Series]:
        lookups = {
            "model": {model: shared_by(sides, column) for model, sides in enrolments.items()},
            "side": {side: shared_by([side], column) for side in trials["side"].unique()},
        }
        return [
            trials[name].replace_strict(lookup, default=None, return_dtype=pl.String)
            for name, lookup in lookups.items()
        ]

    speakers, genders, channels = map(of_both, ("speaker", "gender", "channel_type"))
    described = trials.select(
        "model", "side", "is_target", gender=genders[0].fill_null(genders[1]), channel=channels[0] + "-" + channels[1]
    )
    if any(column.has_nulls() for column in speakers):
        return described
    return described.with_columns(**dict(zip(SPEAKER_COLUMNS, speakers, strict=True)))
