"""The `transcribe` command."""

from pathlib import Path
from typing import Annotated

import typer

from kwfast.cli.printing import echo


def transcribe(
    corpus: Annotated[Path, typer.Argument(help="The corpus folder.")],
    model: Annotated[
        str, typer.Option(help="A Whisper model: its name on the Hugging Face hub, or a folder.")
    ] = "openai/whisper-small",
    language: Annotated[
        str | None, typer.Option(help="A code such as en or de.", show_default="detected every 30 s")
    ] = None,
    batch: Annotated[int, typer.Option(min=1, help="Pieces of 30 s at a time. Fewer take less memory.")] = 8,
) -> None:
    """Add word times to words.ctm for every side that has none. Run it again to resume. Needs the transcribe extra."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from kwfast.asr.transcription import transcribe_corpus
    from kwfast.asr.whisper import Whisper
    from kwfast.errors import KwfastError

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task("Transcribing sides", total=None, visible=False)
        outcome = transcribe_corpus(
            corpus,
            lambda: Whisper(model, language),
            settings=f"{model} {language}",
            batch=batch,
            progress=lambda done, total: bar.update(task, completed=done, total=total, visible=True),
        )
    wordless = [side for side, words in outcome.words.items() if not words]
    if outcome.words:
        heard = f"{sum(outcome.words.values()):,} words of {len(outcome.words) - len(wordless):,} sides"
        echo(f"Added {heard} to {corpus / 'words.ctm'}.")
    elif not outcome.unreadable:
        echo("Every side with audio has word times already.")
    for side in wordless:
        echo(f"No words were heard in side {side!r}.")
    if outcome.unreadable:
        causes = [f"  side {side!r}: {cause}" for side, cause in outcome.unreadable.items()]
        raise KwfastError("\n".join(["these sides could not be read, and have no word times yet:", *causes]))
