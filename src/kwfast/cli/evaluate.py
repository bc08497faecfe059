"""The commands that work on score files: `eval` and `fuse`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kwfast.cli.printing import echo, print_table

if TYPE_CHECKING:
    from kwfast.evaluation.breakdown import Result

Key = Annotated[Path, typer.Option(help="Trials and their labels: kwfast's, Kaldi's, VoxCeleb's or NIST's list.")]
PTarget = Annotated[float, typer.Option(help="The prior probability of a target.", rich_help_panel="Costs")]
CMiss = Annotated[float, typer.Option(help="The cost of a miss.", rich_help_panel="Costs")]
CFa = Annotated[float, typer.Option(help="The cost of a false accept.", rich_help_panel="Costs")]


def evaluate(
    scores: Annotated[Path, typer.Argument(help="A score file, kwfast's or another tool's.")],
    key: Key,
    column: Annotated[str | None, typer.Option(help="The score column.", show_default="llr, or the only one")] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(help="Break results down by a column of the key, or by the test side's in --sides. Repeatable."),
    ] = None,
    sides: Annotated[Path | None, typer.Option(help="A sides.tsv. Its speakers give 95% intervals.")] = None,
    p_target: PTarget = 0.01,
    c_miss: CMiss = 10.0,
    c_fa: CFa = 1.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with rates as fractions.")] = False,
) -> None:
    """Measure EER, DCF and Cllr of a score file. Empty cells are kept, as ties at the column's median."""
    from dataclasses import asdict

    from kwfast.evaluation.metrics import Costs
    from kwfast.evaluation.score_files import evaluate_file

    costs = Costs(p_target, c_miss, c_fa)
    found = evaluate_file(scores, key, column=column, by=by or [], sides_path=sides, costs=costs)
    if as_json:
        groups = {name: {value: each.as_dict() for value, each in group.items()} for name, group in found.by.items()}
        notes = {"column": found.column, "ignored": found.ignored, "costs": asdict(costs), "dcf": costs.convention}
        echo(json.dumps(found.overall.as_dict() | notes | {"by": groups}, indent=2))
        return
    rows = [["trials", "targets", "non-targets", "empty", "EER %", "minDCF", "actDCF", "Cllr", "minCllr"]]
    rows += _result_rows("all", found.overall)
    for name, group in found.by.items():
        for value, result in group.items():
            rows += _result_rows(f"{name}={value}", result)
    print_table(rows)
    echo(f"\n{costs.convention}.")
    if found.ignored:
        echo(f"{found.ignored:,} scored trials have no label in the key, and are left out.")


def fuse(
    scores: Annotated[list[Path], typer.Argument(help="Each system's score file. The first one's trials are fused.")],
    dev: Annotated[list[Path], typer.Option(help="A score file to train on: one for each system, in the same order.")],
    key: Key,
    out: Annotated[Path, typer.Option(help="The score file to write: model, side and calibrated llr.")],
    column: Annotated[
        list[str] | None,
        typer.Option(help="A column to fuse. Repeatable. A file with none of them gives its llr, or else all it has."),
    ] = None,
    corpus: Annotated[Path | None, typer.Option(help="The corpus folder, for side information.")] = None,
    condition: Annotated[str | None, typer.Option(help="The corpus's condition, if model names leave it open.")] = None,
    classes: Annotated[
        str | None,
        typer.Option(help="Side information: 12 or 4 (the 2008 paper's classes), or columns of sides.tsv as in a,b."),
    ] = None,
    submission: Annotated[
        Path | None, typer.Option(help="Also write a NIST SRE08 submission; needs --corpus.", rich_help_panel="NIST")
    ] = None,
    train_condition: Annotated[str, typer.Option(help="Its training condition.", rich_help_panel="NIST")] = "short2",
    test_condition: Annotated[str, typer.Option(help="Its test condition.", rich_help_panel="NIST")] = "short3",
    p_target: PTarget = 0.01,
    c_miss: CMiss = 10.0,
    c_fa: CFa = 1.0,
) -> None:
    """Fuse and calibrate score files, kwfast's or other tools'. The costs set only a submission's decisions."""
    from kwfast.corpus.reading import read_corpus
    from kwfast.errors import InputError
    from kwfast.evaluation.metrics import Costs
    from kwfast.formats.nist import write_submission
    from kwfast.formats.scores import write_scores
    from kwfast.formats.tables import column_name
    from kwfast.pipeline.score_fusion import SideInformation, fuse_files
    from kwfast.store.ownership import Ledger

    costs = Costs(p_target, c_miss, c_fa)
    if corpus is None and (classes or submission or condition):
        raise InputError("--classes, --condition and --submission need --corpus")
    files = [path.resolve() for path in (*scores, *dev, key)]
    for path in filter(None, (out, submission)):
        if path.resolve() in files:
            raise InputError("would be overwritten, but this command already uses it", path)
        files.append(path.resolve())

    scheme = classes if classes in ("12", "4") else tuple(map(column_name, classes.split(","))) if classes else ()
    information = SideInformation(read_corpus(corpus), scheme, condition) if corpus else None
    fused, weights = fuse_files(scores, dev, key, columns=column or [], information=information)
    with Ledger(out.parent, "fused scores").writing(out) as scores_path:
        write_scores(scores_path, fused)
        if submission and information:
            names = {"train_condition": train_condition, "test_condition": test_condition}
            with Ledger(submission.parent, "a fused submission").writing(submission) as path:
                write_submission(
                    path, fused.with_columns(sex=information.sexes(fused)), **names, threshold=costs.threshold
                )
    print_table([["system", "weight"], *([system, f"{weight:.4g}"] for system, weight in weights)])


def _result_rows(name: str, result: "Result") -> list[list[str]]:
    """The figures, and under them their intervals."""

    def shown(measure: str, value: float) -> str:
        return f"{100 * value:.2f}" if measure == "eer" else f"{value:.3f}"

    measures = ("eer", "min_dcf", "act_dcf", "cllr", "min_cllr")
    rows = [[name, f"{result.targets:,}", f"{result.nontargets:,}"]]
    if metrics := result.metrics:
        rows[0] += [f"{metrics.empty:,}", *(shown(measure, getattr(metrics, measure)) for measure in measures)]
    if intervals := result.intervals:
        spans = ["-".join(shown(measure, end) for end in intervals.get(measure, ())) for measure in measures]
        rows.append(["  95% interval", "", "", "", *spans])
    return rows
