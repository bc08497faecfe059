"""The options of `verify` and `compare` that write a case report."""

import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import kwfast
from kwfast.cli.printing import echo

if TYPE_CHECKING:
    from kwfast.api.list_file import Source

Report = Annotated[Path | None, typer.Option(help="Also write a case report, as one HTML page.", metavar="FILE")]
Population = Annotated[
    str, typer.Option(help="For the report: who the reference speakers stand for.", metavar="TEXT", show_default=False)
]
ReportAudio = Annotated[bool, typer.Option("--audio/--no-audio", help="Whether the report holds the recordings.")]


def compared(
    model: "kwfast.Model",
    speaker: "kwfast.Speaker",
    known: "list[kwfast.Side]",
    test: "kwfast.Side",
    report: Path | None,
    population: str,
    audio: bool,
) -> "kwfast.Result":
    if report is None:
        return model.verify(speaker, test)
    command = (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(["kwfast", *sys.argv[1:]])
    result = kwfast.case_report(
        report, model, known, test, population=population, audio=audio, speaker=speaker, command=command
    )
    echo(f"The case report is {report}", err=True)
    return result


def reopened(sources: "list[Source]") -> "list[kwfast.Side]":
    """A listed speaker's sides, unless some are gone or have changed."""
    with suppress(kwfast.InputError):
        return [source.side() for source in sources]
    return []
