"""The commands that make and check a corpus: `prepare` and `check`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kwfast.cli.printing import echo, print_table
from kwfast.cli.recordings import print_left_out

if TYPE_CHECKING:
    from kwfast.corpus.corpus import Corpus
    from kwfast.formats.problems import Problem


class Protocol(StrEnum):
    usual = "usual"
    boakye2004 = "boakye2004"


def prepare(
    source: Annotated[
        Path,
        typer.Argument(
            help="A folder for each speaker, a Kaldi directory, NeMo's or lhotse's manifests, NIST lists, "
            "Common Voice, LibriSpeech or a corpus."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The corpus folder to write. Recordings stay where they are.")],
    words: Annotated[
        Path | None,
        typer.Option(help="A CTM, an MLF, or a folder of word times.", show_default="those beside the recordings"),
    ] = None,
    lexicon: Annotated[Path | None, typer.Option(help="Pronunciations: a word, then its phones.")] = None,
    information: Annotated[
        list[Path] | None,
        typer.Option(help="A table by `side` or `speaker`, with columns of sides.tsv to add or override. Repeatable."),
    ] = None,
    trials: Annotated[Path | None, typer.Option(help="Trials for the eval set, such as VoxCeleb's list.")] = None,
    background: Annotated[
        Path | None, typer.Option(help="Another source or corpus, to take the background and dev sets from.")
    ] = None,
    channel: Annotated[str | None, typer.Option(help="A or B: the channel of sides that name none.")] = None,
    protocol: Annotated[
        Protocol, typer.Option(help="boakye2004: speakers in six splits, and models from 1, 2, 4, 8 and 16 sides.")
    ] = Protocol.usual,
    tested_splits: Annotated[
        str, typer.Option(help="With boakye2004: the dev split, then the eval splits. The others are background.")
    ] = "1,2,3",
    same_session: Annotated[
        bool,
        typer.Option("--same-session", help="Where a set has no other targets, allow trials within one session."),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For sharing out speakers and drawing trials.")] = 0,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the lists of a corpus in the folder.")] = False,
) -> None:
    """Make a corpus folder, with speaker-disjoint sets and trials where the source has none, and check it."""
    from kwfast.corpus.checks import check_corpus
    from kwfast.corpus.preparing import Options, prepare_corpus
    from kwfast.corpus.reading import LEFT_OUT, read_left_out

    splits = tested_splits.replace(",", " ").split()
    if not splits or not all(split.isdecimal() for split in splits):
        raise typer.BadParameter("give numbers, as in 1,2,3", param_hint="--tested-splits")
    if protocol is Protocol.usual and tested_splits != "1,2,3":
        raise typer.BadParameter("it needs --protocol boakye2004", param_hint="--tested-splits")
    if protocol is Protocol.boakye2004 and (trials or background):
        raise typer.BadParameter("it makes its own sets and trials", param_hint="--protocol boakye2004")
    options = Options(
        words=words,
        lexicon=lexicon,
        information=information or [],
        trials=trials,
        background=background,
        channel=channel,
        tested_splits=[int(split) for split in splits] if protocol is Protocol.boakye2004 else [],
        same_session=same_session,
        seed=seed,
        replace=replace,
    )
    for note in prepare_corpus(source, out, options):
        echo(note, err=True)
    corpus, problems = check_corpus(out, left_out := read_left_out(out))
    if corpus:
        _print_summary(corpus)
    _finish(problems, left_out, out / LEFT_OUT)


def check(
    corpus: Annotated[Path, typer.Argument(help="A corpus folder.")],
    keywords: Annotated[
        str | None, typer.Option(help="Words or phrases, between commas.", show_default="the 20 most frequent words")
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="Count this recipe's keywords: its name, or a TOML file.")] = None,
) -> None:
    """List every problem of a corpus, and how often its keywords are said."""
    from kwfast.corpus.checks import check_corpus, keyword_coverage
    from kwfast.corpus.reading import LEFT_OUT, read_left_out

    wanted = [each for each in (keywords or "").split(",") if each.strip()]
    if recipe:
        from kwfast.recipes.files import load_recipe

        wanted += [keyword for units in load_recipe(recipe).units.values() for keyword in units.keywords]
    found, problems = check_corpus(corpus, left_out := read_left_out(corpus))
    if found:
        _print_summary(found)
        if coverage := keyword_coverage(found, wanted or None):
            rows = [[*each[:-1], round(each.seconds)] for each in coverage]
            _print_table(["keyword", "tokens", "in background", "sides", "seconds"], rows)
    _finish(problems, left_out, corpus / LEFT_OUT)


def _print_summary(corpus: "Corpus") -> None:
    from kwfast.corpus.corpus import SETS

    rows: list[list] = []
    for name in SETS:
        entries = corpus.select(name)
        speakers = {entry.speaker for entry in entries} - {""}
        rows.append([name, len(speakers), len(entries), sum(entry.side.has_transcript for entry in entries)])
    _print_table(["set", "speakers", "sides", "with words"], rows)
    rows = []
    for name, protocols in corpus.conditions.items():
        for set_name, protocol in protocols.items():
            labels = protocol.trials["is_target"]
            targets = "blind" if labels.is_null().all() else labels.sum()
            rows.append([f"{name} {set_name}", len(protocol.enrolments), len(labels), targets])
    if rows:
        _print_table(["condition", "models", "trials", "targets"], rows)
    if not any(entry.side.has_transcript for entry in corpus.entries.values()):
        echo("No side has a text or word times. Keyword systems need one; `kwfast transcribe` makes word times.\n")


def _print_table(header: list[str], rows: list[list]) -> None:
    print_table([header, *([cell if isinstance(cell, str) else f"{cell:,}" for cell in row] for row in rows)])
    echo()


def _finish(problems: "list[Problem]", left_out: dict[str, list[str]], record: Path) -> None:
    from kwfast.errors import InputError

    print_left_out(left_out)
    for problem in problems:
        echo(str(problem))
    if problems:
        cure = "; `kwfast run --skip-bad` leaves those sides out" if all(each.side for each in problems) else ""
        raise InputError(f"the corpus has {len(problems):,} problem{'s' * (len(problems) > 1)}{cure}")
    if left_out:
        whole_list = f" {record} names all that `prepare` left out." if record.exists() else ""
        echo(f"The corpus can be used, without what is left out above.{whole_list}")
    else:
        echo("No problems.")
