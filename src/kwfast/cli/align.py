"""The command that finds the times of a text's words."""

from pathlib import Path
from typing import Annotated

import typer

import kwfast
from kwfast.cli.printing import echo
from kwfast.cli.recordings import Channels, Segments, Texts, recordings_in, sides_of


def align(
    model: Annotated[Path, typer.Argument(help="A model, or `pretrained`.")],
    recordings: Annotated[list[Path], typer.Argument(help="Recordings or folders of them, or a corpus folder.")],
    text: Texts = None,
    out: Annotated[
        Path | None, typer.Option(help="A .ctm file, or a .TextGrid for one recording.", show_default="CTM, printed")
    ] = None,
    channel: Channels = None,
    segments: Segments = None,
) -> None:
    """Find when each word of a transcript is said. Words that evidently were not said are counted and left out."""
    from kwfast.formats.ctm import ctm_lines
    from kwfast.formats.textgrid import textgrid_text
    from kwfast.store.ownership import Ledger

    sides = _sides(recordings, text, channel, segments)
    is_textgrid = out is not None and out.suffix.lower() == ".textgrid"
    if out and not (len(sides) == 1 if is_textgrid else out.suffix.lower() == ".ctm"):
        raise typer.BadParameter("give a .ctm file, or a .TextGrid for a single recording", param_hint="--out")
    ledger = out and Ledger(out.parent, "an alignment")
    if out and ledger:
        ledger.check(out)
    loaded, written = kwfast.load(model), []
    for name, label, offset, side in sides:
        words = loaded.align(side)
        said = [(word, start - offset, end - offset) for word, start, end in words if end > start]
        if len(said) < len(words):
            echo(f"{name}: {len(words) - len(said):,} of {len(words):,} words were evidently not said.", err=True)
        written.append(textgrid_text(said, side.duration()) if is_textgrid else ctm_lines(name, said, label))
    if out and ledger:
        with ledger.writing(out) as path:
            path.write_text("".join(written), encoding="utf-8", newline="\n")
    else:
        echo("".join(written).removesuffix("\n"))


def _sides(
    recordings: list[Path], texts: list[str] | None, channels: list[str] | None, segments: list[str] | None
) -> "list[tuple[str, str, float, kwfast.Side]]":
    """Each with its name and channel in a CTM, and the time from which that counts."""
    from kwfast.corpus.reading import SIDES, read_corpus

    if (recordings[0] / SIDES).exists():
        if len(recordings) > 1 or texts or channels or segments:
            raise typer.BadParameter("a corpus gives its own recordings, texts, channels and segments")
        entries = [entry for entry in read_corpus(recordings[0]).select() if entry.side.has_text]
        if not entries:
            raise kwfast.InputError("has no side with a text: give sides.tsv a column `text`", recordings[0])
        return [(entry.id, "1", entry.side.start, entry.side) for entry in entries]
    paths = recordings_in(recordings)
    sides = sides_of(paths, None, channels, None, segments, {}, texts=texts, timed=False)
    for path, side in zip(paths, sides, strict=True):
        if not side.has_text:
            raise kwfast.InputError(f"has no text: give --text, or put {path.stem}.txt beside it", path)
    labels = ["1" if side.channel is None else chr(ord("A") + side.channel) for side in sides]
    return [(path.stem, label, 0.0, side) for path, label, side in zip(paths, labels, sides, strict=True)]
