"""The `kwfast` command. Results go to standard output and progress to standard error; bad input exits with 2."""

import io
import logging
import signal
import sys
from typing import Annotated

import typer

from kwfast import __version__
from kwfast.cli import align, casework, data, evaluate, info, jobs, recipes, talkers, transcribe
from kwfast.cli.printing import echo
from kwfast.errors import KwfastError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

app.command()(casework.compare)
app.command()(jobs.demo)
app.command()(data.prepare)
app.command()(transcribe.transcribe)
app.command()(align.align)
app.command()(data.check)
app.command()(jobs.run)
app.command()(jobs.train)
app.command()(jobs.score)
app.command("eval")(evaluate.evaluate)
app.command()(evaluate.fuse)
app.command()(recipes.recipe)
app.command()(jobs.tune)
app.command()(jobs.calibrate)
app.command()(casework.enroll)
app.command()(casework.verify)
app.command()(casework.identify)
app.command()(talkers.talkers)
app.command()(casework.rebuild)
app.command()(casework.forget)
app.command()(info.info)


def _show_version(wanted: bool) -> None:
    if wanted:
        echo(f"kwfast {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show how EM converges, and the like.")] = False,
) -> None:
    """Tell whether two recordings have the same speaker, by comparing how the same sounds were said."""
    if verbose:
        logging.basicConfig(format="%(name)s: %(message)s")
        for layer in ("acoustic", "backend"):  # the jobs' own records are shown already, as progress
            logging.getLogger(f"kwfast.{layer}").setLevel(logging.DEBUG)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    for stream in (sys.stdout, sys.stderr):
        if sys.platform == "win32" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)  # a pipe's code page cannot spell every name
    try:
        app(prog_name="kwfast")
    except (KwfastError, OSError) as error:
        echo(f"kwfast: {error}", err=True)
        sys.exit(2)
