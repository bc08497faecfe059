"""The commands that work through a corpus."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import kwfast
from kwfast.cli.options import Corpus, Encoder, Model, Recipe, Scheduler, SkipBad, Threads, Vectors, Work, pairs
from kwfast.cli.printing import echo, print_table

Out = Annotated[Path, typer.Option(help="The folder for the results.")]


@contextmanager
def _job(threads: int | None, scheduler: str | None, skip_bad: bool) -> Iterator[dict[str, Any]]:
    from kwfast.pipeline.workers import dask_executor

    with dask_executor(scheduler) as executor:
        yield {"n_threads": threads, "executor": executor, "skip_bad": skip_bad, "progress": True}


def demo(out: Out, threads: Threads = None) -> None:
    """Do the whole job on a small corpus of simulated voices, which is written to OUT/corpus."""
    from kwfast.corpus.simulate import write_simulated_corpus
    from kwfast.store.ownership import Ledger

    corpus, mark = out / "corpus", out / "corpus" / "SIMULATED.txt"
    if not mark.exists() and any([*corpus.glob("*"), *out.glob("model.h5"), *out.glob("metrics.json")]):
        raise kwfast.InputError("holds a corpus or results that are not the demo's; choose another --out", out)
    echo("Simulating voices and channels", err=True)
    with Ledger(corpus, "the demo's note").writing(mark) as path:
        path.write_bytes(b"`kwfast demo` simulated these voices. Their error rates say nothing of real speech.\n")
    write_simulated_corpus(corpus)
    run(corpus, out, threads=threads)
    echo("The voices are simulated, so these error rates say nothing of real speech.")


def run(
    corpus: Corpus,
    out: Out,
    recipe: Recipe = "default",
    encoder: Encoder = None,
    threads: Threads = None,
    skip_bad: SkipBad = False,
    scheduler: Scheduler = None,
) -> None:
    """Train, score every condition and report. Run it again to resume, or to redo just what has changed."""
    with _job(threads, scheduler, skip_bad) as job:
        _print_results(kwfast.run(corpus, out, recipe, **job), out)


def train(
    corpus: Corpus,
    out: Annotated[Path, typer.Option(help="The model file to write, such as model.h5.")],
    recipe: Recipe = "default",
    work: Work = None,
    encoder: Encoder = None,
    threads: Threads = None,
    skip_bad: SkipBad = False,
    scheduler: Scheduler = None,
) -> None:
    """Train and calibrate a model, and score nothing."""
    from kwfast.store.ownership import check_replaceable
    from kwfast.store.schema import MODEL_FILE

    check_replaceable(out, MODEL_FILE)
    with _job(threads, scheduler, skip_bad) as job:
        model = kwfast.train(corpus, recipe, work=work, **job)
    model.save(out)
    echo(f"Wrote {out}: model {model.identity}")


def score(
    model: Model,
    corpus: Corpus,
    out: Out,
    vectors: Vectors = None,
    encoder: Encoder = None,
    threads: Threads = None,
    skip_bad: SkipBad = False,
    scheduler: Scheduler = None,
) -> None:
    """Score every condition of a corpus with a trained model, and report."""
    with _job(threads, scheduler, skip_bad) as job:
        _print_results(kwfast.score(kwfast.load(model, parts=pairs(vectors, "--vectors")), corpus, out, **job), out)


def tune(
    corpus: Corpus,
    out: Annotated[Path, typer.Option(help="The recipe file to write, such as tuned.toml.")],
    recipe: Recipe = "default",
    work: Work = None,
    encoder: Encoder = None,
    threads: Threads = None,
    skip_bad: SkipBad = False,
    scheduler: Scheduler = None,
) -> None:
    """Choose tau, C, the cost factor and the NAP corank on held-out speakers, and write a recipe."""
    with _job(threads, scheduler, skip_bad) as job:
        found = kwfast.tune(corpus, out, recipe, work=work, **job)
    rows = [["system", "tau", "C", "cost factor", "corank", "minCllr before", "after"]]
    for name, before in found.before.items():
        system = found.recipe.systems[name]
        settings = [
            "auto" if v is None else f"{v:g}" for v in (system.tau, system.C, system.cost_factor, system.corank)
        ]
        rows.append([name, *settings, f"{before:.3f}", f"{found.after[name]:.3f}"])
    print_table(rows)
    echo(f"Wrote {out}")


def calibrate(
    model: Model,
    corpus: Annotated[Path, typer.Argument(help="The reference population: every side with a speaker.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder for the new model and its report.", show_default="beside MODEL")
    ] = None,
    vectors: Vectors = None,
    encoder: Encoder = None,
    threads: Threads = None,
    skip_bad: SkipBad = False,
) -> None:
    """Refit the cohort, any WCCN and the calibration to another population or channel. MODEL is left as it is."""
    out = out or model.with_name(f"{model.stem}-for-{corpus.resolve().name}")
    if (out / "model.h5").resolve() == model.resolve():
        raise kwfast.InputError("would be overwritten; choose another --out", model)
    with _job(threads, None, skip_bad) as job:
        refitted = kwfast.calibrate(kwfast.load(model, parts=pairs(vectors, "--vectors")), corpus, out, **job)
    echo(f"Calibrated on {refitted.description['Calibration']}, and wrote {out / 'model.h5'}")
    _print_results(json.loads((out / "metrics.json").read_bytes()), out)


def _print_results(metrics: dict[str, Any], out: Path) -> None:
    rows = [["condition", "trials", "EER %", "minDCF", "actDCF", "Cllr", "minCllr"]]
    warnings = list(metrics["cautions"])
    for condition, sets in metrics["conditions"].items():
        for name, found in sets.items():
            for code, unusable in found["unusable"].items():
                count = f"{unusable['trials']:,} of {found['trials']:,} trials"
                warnings.append(f"{count} in {condition} {name} have no evidence ({code}): {unusable['advice']}")
            held_out = "llr_out_of_fold" in found
            rows.append([f"{condition} {name}{', out of fold' * held_out}", f"{found['trials']:,}"])
            if llr := found.get("llr_out_of_fold" if held_out else "llr"):
                rows[-1] += [
                    f"{100 * llr['eer']:.2f}",
                    *(f"{llr[key]:.3f}" for key in ("min_dcf", "act_dcf", "cllr", "min_cllr")),
                ]
    if len(rows) > 1:
        print_table(rows)
        echo(f"\n{metrics['costs']['dcf']}.")
    for warning in warnings:
        echo(f"Warning: {warning}")
    for condition, name in metrics["condition_models"].items():
        echo(f"The condition {condition!r} was scored by a model of its own, {out / name}")
    echo(f"The report is {out / 'report.html'}")
