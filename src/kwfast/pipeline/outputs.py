"""What a job leaves for its user: score tables, submissions, metrics and the report."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl
from msgspec import toml

from kwfast import __version__
from kwfast.api.model import Model
from kwfast.calibration.reasons import ADVICE, Reason
from kwfast.evaluation.breakdown import SPEAKER_COLUMNS, assess
from kwfast.evaluation.metrics import SRE08_COSTS
from kwfast.evaluation.report import MODELS_LLR, PLOTS, KeywordRow, Section, write_report
from kwfast.formats.nist import write_submission
from kwfast.formats.scores import write_scores
from kwfast.formats.tables import write_table
from kwfast.pipeline.folder import METRICS, RECIPE, REPORT, SKIPPED, WorkFolder
from kwfast.pipeline.job import Job
from kwfast.pipeline.sections import FUSION, IS_SKIPPED, OUT_OF_FOLD, OUT_OF_FOLD_NOTE, REASON
from kwfast.recipes.settings import Recipe
from kwfast.store.index import INDEX
from kwfast.store.ownership import check_replaceable
from kwfast.store.schema import INDEX_FILE


def file_name(*parts: str) -> str:
    """The parts with dots between them. Whatever a user called a condition, it names a file and no folder."""
    return ".".join("".join(c if c.isalnum() else quote(c, safe=" +") for c in part) for part in parts if part)


class Outputs:
    """The results in a folder. They take the place of kwfast's earlier results there, and of nothing else."""

    def __init__(self, job: Job, folder: WorkFolder, recipes: Mapping[str, Recipe]) -> None:
        """Refuses at once if a file would be lost. `recipes` has that of each condition that will be scored."""
        self.job, self.folder, self.recipes, self.ledger = job, folder, recipes, folder.ledger()
        self.written: list[Path] = []
        names = [METRICS, RECIPE, REPORT, *[SKIPPED] * job.skip_bad]
        for condition, recipe in recipes.items():
            for stem in (file_name(condition, set_name) for set_name in job.corpus.conditions[condition]):
                submissions = [f"fusions/{stem}.{file_name(name)}.txt" for name in recipe.fusions if name != "llr"]
                names += [f"plots/{stem}.{name}.svg" for name in PLOTS]
                names += [f"scores/{stem}.tsv", *submissions, *[f"fusions/{stem}.tsv"] * bool(submissions)]
        self.ledger.check(*(folder.path / name for name in names))
        check_replaceable(folder.store / INDEX, INDEX_FILE)

    @contextmanager
    def writing(self, name: str, *, durable: bool = True) -> Iterator[Path]:
        with self.ledger.writing(path := self.folder.path / name, durable=durable) as temporary:
            yield temporary
        self.written.append(path)

    def write(
        self, model: Model, sections: list[Section], keywords: Sequence[KeywordRow] = (), recipe: Recipe | None = None
    ) -> dict[str, Any]:
        """Returns the metrics. A run gives its `recipe`, whose conditions have models of their own."""
        recipe = recipe or model.recipe
        with self.writing(RECIPE) as path:
            path.write_bytes(toml.encode(recipe))
        order = {condition: place for place, condition in enumerate(self.recipes)}
        sections = sorted(sections, key=lambda section: (order.get(section.condition, len(order)), section.set))
        metrics: dict[str, Any] = {
            "version": __version__,
            "model": model.identity,
            "condition_models": {name: file_name("model", name, "h5") for name in recipe.conditions},
            "recipe": model.recipe.name,
            "keywords": model.keywords,
            "costs": asdict(SRE08_COSTS) | {"dcf": SRE08_COSTS.convention},
            "skipped_sides": len(self.job.skipped),
            "cautions": list(model.cautions.values()),
            "conditions": {},
        }
        for section in sections:
            with self.writing(f"scores/{file_name(section.condition, section.set, 'tsv')}") as path:
                write_scores(path, section.trials.select("model", "side", "llr", *section.systems))
            self._write_fusions(model, section)
            metrics["conditions"].setdefault(section.condition, {})[section.set] = _metrics(section)
        with self.writing(METRICS) as path:
            path.write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", encoding="utf-8", newline="\n")
        self._write_report(model, [_as_reported(section) for section in sections if len(section.trials)], keywords)
        return metrics

    def _write_report(self, model: Model, sections: list[Section], keywords: Sequence[KeywordRow]) -> None:
        """Also lists the skipped sides, and deletes earlier score files and plots that were not written again."""
        skipped, facts = self.job.skipped, model.description
        if skipped:
            with self.writing(SKIPPED) as path:
                write_table(path, pl.DataFrame(sorted(skipped.items()), ["side", "reason"], orient="row"))
            self.job.workers.say(f"Skipped {len(skipped):,} sides, which {self.folder.path / SKIPPED} lists")
            facts["Skipped"] = f"{len(skipped):,} sides"
        with self.writing(REPORT) as path:
            drawn = write_report(path, sections, keywords, facts)
        for section, images in zip(sections, drawn, strict=True):
            for name, image in images.items():
                with self.writing(
                    f"plots/{file_name(section.condition, section.set, name, 'svg')}", durable=False
                ) as path:
                    path.write_text(image, "utf-8", "replace", newline="\n")
        for path in {*self.folder.score_files(), *self.folder.path.glob("plots/*")} - set(self.written):
            self.ledger.remove(path)

    def keep_models(self, paths: Sequence[Path]) -> None:
        """Note the conditions' models that were just saved, and delete those that only an earlier run had."""
        for path in paths:
            self.ledger.note(path)
        for path in set(self.folder.path.glob("model.*.h5")) - set(paths):
            self.ledger.remove(path)

    def _write_fusions(self, model: Model, section: Section) -> None:
        """Each named fusion as a table of scores and, where trials have what NIST's format needs, as a submission."""
        columns = {name.removeprefix(FUSION): name for name in section.trials.columns if name.startswith(FUSION)}
        if not columns:
            return
        stem, trials = file_name(section.condition, section.set), section.trials
        with self.writing(f"fusions/{stem}.tsv") as path:
            write_scores(
                path, trials.select("model", "side", *(trials[own].alias(name) for name, own in columns.items()))
            )
        spaced = (pl.col("model") + pl.col("side")).str.contains(r"\s")
        if not trials.select((pl.col("gender").is_in(["m", "f"]).fill_null(False) & ~spaced).all()).item():
            needs = "they need every gender, and ids without spaces"
            self.job.workers.say(f"No submissions for {section.condition} {section.set}: {needs}")
            return
        for name, column in columns.items():
            train, test = self.recipes.get(section.condition, model.recipe).fusions[name].nist
            own = trials.select("model", "side", sex="gender", llr=column)
            with self.writing(f"fusions/{stem}.{file_name(name)}.txt") as path:
                write_submission(path, own, train_condition=train, test_condition=test, threshold=SRE08_COSTS.threshold)


def _metrics(section: Section) -> dict[str, Any]:
    record: dict[str, Any] = {"trials": len(section.trials), "skipped_trials": section.trials[IS_SKIPPED].sum()}
    reasons = _unusable(section)
    record["unusable_trials"] = sum(reasons.values())
    record["unusable"] = {code: {"trials": count, "advice": ADVICE[Reason(code)]} for code, count in reasons.items()}
    labelled = section.trials.drop_nulls("is_target")
    if labelled["is_target"].n_unique() == 2:
        fused = [name for name in ("llr", OUT_OF_FOLD) if name in labelled.columns]
        plain = labelled.drop(SPEAKER_COLUMNS, strict=False)  # no intervals for these
        record |= {name: assess(labelled, name, SRE08_COSTS).as_dict() for name in fused}
        record["systems"] = {name: assess(plain, name, SRE08_COSTS).as_dict() for name in section.systems}
    return record


def _unusable(section: Section) -> dict[str, int]:
    return dict(Counter(section.trials[REASON].drop_nulls()).most_common())


def _as_reported(section: Section) -> Section:
    notes = [
        f"{n:,} trials have no evidence, and an llr of 0: {ADVICE[Reason(code)]}."
        for code, n in _unusable(section).items()
    ]
    if OUT_OF_FOLD not in section.trials.columns:
        return replace(section, notes=notes)
    return replace(
        section,
        trials=section.trials.with_columns(llr=OUT_OF_FOLD, **{MODELS_LLR: "llr"}),
        notes=[OUT_OF_FOLD_NOTE, *notes],
    )
