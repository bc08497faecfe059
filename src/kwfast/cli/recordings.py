"""Sides from the command line. Each option is given once for all recordings, or once for each."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Annotated, TypeVar

import typer

import kwfast
from kwfast.cli.printing import echo

Value = TypeVar("Value")

WordFiles = Annotated[
    list[Path] | None,
    typer.Option(
        help="Word times: CTM, TextGrid, a recogniser's JSON or MLF.",
        metavar="FILE|none",
        show_default="a file beside the recording",
    ),
]
Texts = Annotated[
    list[str] | None,
    typer.Option(
        help="What is said, or a .txt, .lab, .srt or .vtt file of it.",
        metavar="TEXT|FILE|none",
        show_default="a file beside the recording, if it has no word times",
    ),
]
Channels = Annotated[list[str] | None, typer.Option(help="The channel of a stereo recording.", metavar="A|B")]
Talkers = Annotated[
    list[str] | None,
    typer.Option(
        help="A number from `kwfast talkers`, a name in an RTTM or diarised file, or `all`.",
        metavar="NAME",
    ),
]
Segments = Annotated[
    list[str] | None, typer.Option(help="The times to keep, or an RTTM file.", metavar="0-30,0:45-1:00|FILE")
]
Information = Annotated[
    list[str] | None, typer.Option(help="Side information, such as channel_type=tel. Repeatable.", metavar="NAME=VALUE")
]

_SAME = "The same for the --enroll recordings: once for all, or once for each."
EnrolledWords = Annotated[list[Path] | None, typer.Option(help=_SAME, metavar="FILE|none")]
OfEnrolled = Annotated[list[str] | None, typer.Option(help=_SAME, metavar="TEXT")]


def print_left_out(left_out: Mapping[str, list[str]], *, err: bool = False) -> None:
    from kwfast.corpus.sources.draft import counted

    for reason, names in left_out.items():
        echo(f"Left out: {reason}: {counted(names)}", err=err)


def speakers_in(folder: Path) -> dict[str, list[Path]]:
    """The recordings below a folder, by their speakers' folders or else by their own names. Other files are named."""
    from kwfast.corpus.sidecars import word_files_beside
    from kwfast.corpus.sources.layouts import FOLDERS, read_source

    (layout, draft), speakers = read_source(folder), dict[str, list[Path]]()
    if layout != FOLDERS:  # its lists, and not its folders, say who speaks and when
        cure = "name the recordings, or use `kwfast prepare` and then `kwfast enroll --corpus`"
        raise kwfast.InputError(f"is no plain folder of recordings, but holds {layout}: {cure}", folder)
    for row in draft.rows.values():
        path = Path(row.get("audio") or row["features"])
        speakers.setdefault(row.get("speaker") or row["side"], []).append(path)
    beside = word_files_beside(path for paths in speakers.values() for path in paths)
    draft.account_for_files(path for paths in beside.values() for path in paths)
    for note in draft.notes:
        echo(note, err=True)
    print_left_out(draft.left_out, err=True)
    return speakers


def recordings_in(paths: Sequence[Path]) -> list[Path]:
    """With each folder's recordings in its place."""
    groups = (sorted(chain(*speakers_in(path).values())) if path.is_dir() else [path] for path in paths)
    return list(chain(*groups))


def sides_of(
    recordings: Sequence[Path],
    words: list[Path] | None,
    channels: list[str] | None,
    talkers: list[str] | None,
    segments: list[str] | None,
    information: dict[str, str],
    *,
    texts: list[str] | None = None,
    named: bool = False,
    timed: bool = True,
) -> list["kwfast.Side"]:
    """A side that is `named` has its file's stem as its id, by which an external vector is looked up.

    Unless it is `timed`, no word times are looked for beside it.
    """
    from kwfast.corpus.information import check_not_misspelt, normalise_information
    from kwfast.corpus.side import ARGUMENTS
    from kwfast.corpus.sidecars import text_files_beside, word_files_beside
    from kwfast.formats.features import FEATURE_SUFFIXES

    check_not_misspelt(information, ARGUMENTS)
    beside = word_files_beside(recordings) if timed and not words else {}
    sides, texts_beside = [], {} if words or texts else text_files_beside(recordings)
    for number, path in enumerate(recordings):
        is_features, spans = path.suffix.lower() in FEATURE_SUFFIXES, _own(segments, number, recordings, "segments")
        text = _own(texts, number, recordings, "texts") or (None if beside.get(path) else texts_beside.get(path))
        side = kwfast.Side(
            None if is_features else path,
            features=path if is_features else None,
            words=_word_file(_own(words, number, recordings, "word times"), beside.get(path, []), path),
            text=None if text == "none" else text,
            channel=_own(channels, number, recordings, "channels"),
            talker=_own(talkers, number, recordings, "talkers"),
            segments=None if spans is None else _spans(spans),
        )
        side.information = normalise_information(({"id": path.stem} if named else {}) | information)
        sides.append(side)
    return sides


def _own(values: list[Value] | None, number: int, recordings: Sequence[Path], what: str) -> Value | None:
    if values and len(values) not in (1, len(recordings)):
        raise typer.BadParameter(f"give {what} once, or once for each of the {len(recordings)} recordings")
    return values[number % len(values)] if values else None


def _word_file(given: Path | None, found: list[Path], recording: Path) -> Path | None:
    from kwfast.formats.word_times import read_word_times

    if given is not None:
        return None if str(given) == "none" else given
    if len(found) > 1:
        raise kwfast.InputError(f"has both {found[0].name} and {found[1].name} beside it; name one", recording)
    try:
        return found[0] if found and read_word_times(found[0]) is not None else None
    except kwfast.InputError as error:
        raise kwfast.InputError(f"{error}. If that file does not hold its word times, give `none` for them") from None


def _spans(text: str) -> list[tuple[float, float]] | Path:
    if text.lower().removesuffix(".gz").endswith(".rttm"):
        return Path(text)
    try:
        return [(_seconds(start), _seconds(end)) for start, end in (span.split("-") for span in text.split(","))]
    except ValueError:
        raise typer.BadParameter(f"segments are times, as in 0-30,0:45.5-1:00, or a .rttm file, not {text!r}") from None


def _seconds(clock: str) -> float:
    """Seconds, M:SS or H:MM:SS."""
    first, *rest = map(float, clock.split(":"))
    if len(rest) > 2 or any(part >= 60 for part in rest):
        raise ValueError(clock)
    return reduce(lambda total, part: 60 * total + part, rest, first)
