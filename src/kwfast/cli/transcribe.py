"""The `transcribe` command."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from kwfast.cli.printing import echo


def transcribe(
    sources: Annotated[list[Path], typer.Argument(help="Recordings, or a corpus folder.")],
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the recordings' CTMs, or a .ctm file for one.", show_default="beside each"),
    ] = None,
    channel: Annotated[
        str | None, typer.Option(help="One channel of the recordings.", metavar="A|B", show_default="each")
    ] = None,
    model: Annotated[
        str, typer.Option(help="A Whisper model: its name on the Hugging Face hub, or a CTranslate2 folder.")
    ] = "openai/whisper-small",
    language: Annotated[
        str | None, typer.Option(help="A code such as en or de.", show_default="detected every 30 s")
    ] = None,
    batch: Annotated[int, typer.Option(min=1, help="Pieces of 30 s at a time. Fewer take less memory.")] = 8,
) -> None:
    """Write NAME.ctm for each recording, or fill a corpus's words.ctm. It resumes. Needs the transcribe extra."""
    from kwfast.asr.whisper import Whisper

    load_recogniser = cache(lambda: Whisper(model, language))
    if any(source.is_dir() for source in sources):
        if len(sources) > 1 or out or channel:
            raise typer.BadParameter("give a corpus folder alone, without recordings, --out or --channel")
        _transcribe_corpus(sources[0], load_recogniser, f"{model} {language}", batch)
        return
    if out and out.suffix.lower() == ".ctm":
        ctms = [out] * len(sources)
    else:
        ctms = [(out or source.parent) / f"{source.stem}.ctm" for source in sources]
    recordings: dict[Path, Path] = {}
    for source, ctm in zip(sources, ctms, strict=True):
        if recordings.setdefault(ctm, source) != source:
            raise typer.BadParameter(f"the words of {recordings[ctm]} and of {source} would both go to {ctm}")
    _transcribe_recordings(recordings, load_recogniser, channel, batch)


def _transcribe_recordings(
    recordings: dict[Path, Path], load_recogniser: Callable[[], Any], channel: str | None, batch: int
) -> None:
    from kwfast.asr.transcription import transcribe_recording
    from kwfast.errors import InputError

    causes = []
    for ctm, recording in recordings.items():
        if os.path.lexists(ctm):
            echo(f"{ctm} exists already, and is left as it is.")
            continue
        try:
            words = transcribe_recording(recording, ctm, load_recogniser, channel=channel, batch=batch)
            echo(f"Wrote {words:,} words to {ctm}.")
        except InputError as error:
            if error.path is None:  # the model or the language is at fault, and would be for every recording
                raise
            causes.append(f"  {error}")
    if causes:
        raise InputError("\n".join(["these recordings could not be read, and have no word times yet:", *causes]))


def _transcribe_corpus(corpus: Path, load_recogniser: Callable[[], Any], settings: str, batch: int) -> None:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from kwfast.asr.transcription import transcribe_corpus
    from kwfast.errors import KwfastError

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task("Transcribing sides", total=None, visible=False)
        outcome = transcribe_corpus(
            corpus,
            load_recogniser,
            settings=settings,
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
