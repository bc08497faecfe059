"""What a job leaves for its user: score tables, submissions, metrics and the report."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import numpy as np
import polars as pl

from kwfast import __version__
from kwfast.casework.model import Model
from kwfast.corpus.corpus import Corpus, Protocol
from kwfast.evaluation.breakdown import SPEAKER_COLUMNS, assess
from kwfast.evaluation.metrics import SRE08_COSTS
from kwfast.evaluation.report import KeywordRow, Section, write_report
from kwfast.formats.atomic import replacing
from kwfast.formats.nist import write_submission
from kwfast.formats.scores import write_scores
from kwfast.formats.tables import write_table
from kwfast.pipeline.trial_lists import TrialList
from kwfast.pipeline.workspace import Workspace
from kwfast.recipes.settings import Fusion
from kwfast.systems.comparison import Comparison

OUT_OF_FOLD = "llr_out_of_fold"
OUT_OF_FOLD_NOTE = "The llr is out of fold: each trial is fused and calibrated without its speakers."


def file_name(*parts: str) -> str:
    """The parts with dots between them. Whatever a user called a condition, it names a file and no folder."""
    return ".".join("".join(c if c.isalnum() else quote(c, safe=" +") for c in part) for part in parts if part)


@dataclass(frozen=True)
class Scored:
    """Every trial of a condition and set. Those of skipped sides have empty cells and an llr of 0."""

    condition: str
    set: str
    trials: pl.DataFrame  # as in `Section`, with `model` and `side`, and perhaps OUT_OF_FOLD
    systems: tuple[str, ...]
    submissions: dict[str, tuple[Fusion, pl.Series]]
    skipped: int  # trials

    @classmethod
    def of(
        cls,
        condition: str,
        set_name: str,
        corpus: Corpus,
        listed: TrialList,
        model: Model,
        found: Comparison | None,
        systems: tuple[str, ...],
        out_of_fold: np.ndarray | None = None,
    ) -> Self:
        protocol, count = corpus.conditions[condition][set_name], len(listed.tests)
        numbered = listed.protocol.trials.select("model", "side", row=pl.int_range(count))
        rows = protocol.trials.join(numbered, on=["model", "side"], how="left", maintain_order="left")["row"]

        def spread(values: np.ndarray | None) -> pl.Series:
            return (
                pl.Series(np.full(count, np.nan) if values is None else values, dtype=pl.Float64)
                .fill_nan(None)
                .gather(rows)
            )

        calibration, scored = model.calibration, found if count else None
        columns = calibration.columns(scored) if scored else {}
        fused = {
            name: spread(calibration.llr(scored, name) if scored else None).fill_null(0)
            for name in model.recipe.fusions
        }
        cells = {"llr": fused.pop("llr")} | {name: spread(columns.get(name)) for name in systems}
        if out_of_fold is not None:
            cells[OUT_OF_FOLD] = spread(out_of_fold).fill_null(0)
        trials = with_side_information(corpus, protocol).with_columns(**cells)
        submissions = {name: (model.recipe.fusions[name], llr) for name, llr in fused.items()}
        return cls(condition, set_name, trials, systems, submissions, rows.null_count())

    def metrics(self) -> dict[str, Any]:
        record: dict[str, Any] = {"trials": len(self.trials), "skipped_trials": self.skipped}
        labelled = self.trials.drop_nulls("is_target")
        if labelled["is_target"].n_unique() == 2:
            fused = [name for name in ("llr", OUT_OF_FOLD) if name in labelled.columns]
            plain = labelled.drop(SPEAKER_COLUMNS, strict=False)  # no intervals for these
            record |= {name: assess(labelled, name, SRE08_COSTS).as_dict() for name in fused}
            record["systems"] = {name: assess(plain, name, SRE08_COSTS).as_dict() for name in self.systems}
        return record

    def section(self) -> Section:
        if OUT_OF_FOLD not in self.trials.columns:
            return Section(self.condition, self.set, self.trials, self.systems)
        return Section(
            self.condition, self.set, self.trials.with_columns(llr=OUT_OF_FOLD), self.systems, OUT_OF_FOLD_NOTE
        )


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


def write_outputs(
    space: Workspace,
    corpus: Corpus,
    model: Model,
    scored: list[Scored],
    keywords: list[KeywordRow],
    overridden: list[str],
) -> tuple[dict[str, Any], list[Path]]:
    """Returns the metrics, and the files of scores that were written."""
    written = []
    scored = sorted(scored, key=lambda each: (list(corpus.conditions).index(each.condition), each.set))
    metrics: dict[str, Any] = {
        "version": __version__,
        "model": model.identity,
        "condition_models": {name: file_name("model", name, "h5") for name in overridden},
        "recipe": model.recipe.name,
        "keywords": model.keywords,
        "costs": asdict(SRE08_COSTS) | {"dcf": SRE08_COSTS.convention},
        "skipped_sides": len(space.skipped),
        "conditions": {},
    }
    for each in scored:
        table = each.trials.select("model", "side", "llr", *each.systems)
        write_scores(path := space.folder / "scores" / file_name(each.condition, each.set, "tsv"), table)
        written += [path, *_write_submissions(space, each)]
        metrics["conditions"].setdefault(each.condition, {})[each.set] = each.metrics()
    write_skipped(space)
    with replacing(space.folder / "metrics.json") as temporary:
        temporary.write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    facts = model.description | ({"Skipped": f"{len(space.skipped):,} sides"} if space.skipped else {})
    write_report(space.folder / "report.html", [each.section() for each in scored if len(each.trials)], keywords, facts)
    return metrics, written


def write_skipped(space: Workspace) -> None:
    path = space.folder / "skipped.tsv"
    if space.skipped:
        write_table(path, pl.DataFrame(sorted(space.skipped.items()), ["side", "reason"], orient="row"))
        space.workers.say(f"Skipped {len(space.skipped):,} sides, which {path} lists")
    else:
        path.unlink(missing_ok=True)


def _write_submissions(space: Workspace, scored: Scored) -> Iterator[Path]:
    """Each named fusion as a table of scores and, where trials have what NIST's format needs, as a submission."""
    if not scored.submissions:
        return
    name, trials = (scored.condition, scored.set), scored.trials.select("model", "side", sex="gender")
    columns = {fusion: llr for fusion, (_, llr) in scored.submissions.items()}
    write_scores(path := space.folder / "fusions" / file_name(*name, "tsv"), trials.drop("sex").with_columns(**columns))
    yield path
    fit = pl.col("sex").is_in(["m", "f"]).fill_null(False) & ~(pl.col("model") + pl.col("side")).str.contains(r"\s")
    if not trials.select(fit.all()).item():
        space.workers.say(f"No submissions for {' '.join(name)}: they need every gender, and ids without spaces")
        return
    for fusion, (settings, llr) in scored.submissions.items():
        write_submission(
            path := space.folder / "fusions" / file_name(*name, fusion, "txt"),
            trials.with_columns(llr=llr),
            train_condition=settings.nist[0],
            test_condition=settings.nist[1],
            threshold=SRE08_COSTS.threshold,
        )
        yield path
