"""NIST's time-marked words: `file channel start duration word`, then fields that kwfast passes over."""

import re
from collections.abc import Callable, Collection, Iterable

import numpy as np

from kwfast._ext.fields import read_columns
from kwfast.errors import InputError
from kwfast.formats.problems import Problem, Report, refuse, report_rows
from kwfast.formats.text import MISSING, PathLike, read_text
from kwfast.formats.transcript import Transcript, Transcripts, recording_name

MAX_LINES = 100_000_000

_TAGS = re.compile(r"(?<!\\);.*")
_FIRST_FRACTION = re.compile(rb"^(?![ \t]*+;;)[ \t]*+(?:\S++[ \t]++){2,3}[0-9]*+([.,])[0-9]", re.MULTILINE)
_LAYOUT = "a CTM line is `file channel start duration word`"
_BEGIN, _OTHER, _END = 1, 2, 3
_MARKERS = {"<ALT_BEGIN>": _BEGIN, "<ALT>": _OTHER, "<ALT_END>": _END}


def read_ctm(path: PathLike, exact: Collection[str] = (), report: Report = refuse) -> Transcripts:
    """Every transcript in a CTM, as slices of a few arrays. Of alternatives, the first is taken."""
    codes, (names, labels, *odd_times, words), (start, duration), lines = _columns(path)
    name_of, label_of, *odd_time_of, word_of = codes
    marker = np.array([_MARKERS.get(word.upper(), 0) for word in words], np.int8)[word_of]
    kept = np.array([not name.startswith(";;") for name in names])[name_of]

    def reject(faulty: np.ndarray, describe: Callable[[int], str]) -> None:
        rows = np.flatnonzero(faulty & kept)
        report_rows(rows, lambda row: Problem(describe(row), path, int(lines[row])), report)
        kept[rows] = False

    def reject_times(cells: list[str], cell_of: np.ndarray) -> None:
        faulty = np.array([cell.lower() not in ("", "*", *MISSING) for cell in cells])[cell_of]
        reject(faulty, lambda row: f"{cells[cell_of[row]]!r} is not a plain number of seconds: {_LAYOUT}")

    reject(word_of == 0, lambda row: f"too few fields: {_LAYOUT}")
    for column in zip(odd_times, odd_time_of, strict=True):
        reject_times(*column)
    reject(duration < 0, lambda row: f"the duration {duration[row]} is negative")

    transcripts = Transcripts(path, exact)
    keys, key_of = np.unique(np.array([transcripts.key(name) for name in names], object), return_inverse=True)
    channels, channel_of = np.unique(np.array([label.lower() for label in labels], object), return_inverse=True)
    streams = key_of[name_of] * len(channels) + channel_of[label_of]
    order = np.flatnonzero(kept)
    order = order[np.argsort(streams[order], kind="stable")]
    if marker.any():
        chosen, unclosed = _first_alternatives(marker[order], streams[order])
        reject(np.isin(np.arange(len(kept)), order[unclosed]), lambda row: "these alternatives have no <ALT_END>")
        order = order[chosen]

    text = np.array([_untagged(word) if ";" in word else word for word in words], object)[word_of[order]]
    streams, lines, start = streams[order], lines[order], start[order]
    with np.errstate(over="ignore"):  # such a word is refused when its side's length is known
        end = start + duration[order]
    edges = [*np.flatnonzero(np.diff(streams, prepend=-1)).tolist(), len(streams)]
    for rows in map(slice, edges, edges[1:]):
        key, channel = divmod(streams[rows.start], len(channels))
        transcript = Transcript(text[rows], start[rows], end[rows], path=path, lines=lines[rows])
        transcripts.add(keys[key], channels[channel], transcript)
    return transcripts


def ctm_lines(name: str, words: Iterable[tuple[str, float, float]]) -> str:
    """The lines of one side, from `(word, start, end)` in seconds from its start."""
    name = recording_name(name)
    rows = ((recording_name(word).replace(";", "\\;"), start, end) for word, start, end in words)
    return "".join(f"{name} 1 {round(start, 6)} {round(end - start, 6)} {word}\n" for word, start, end in rows if word)


def _columns(path: PathLike) -> tuple[np.ndarray, list[list[str]], np.ndarray, np.ndarray]:
    """The five columns, as `read_columns` gives them. The first fractional time sets the file's decimal mark."""
    content = read_text(path).encode()
    if (lines := content.count(b"\n") + 1) > MAX_LINES:
        raise InputError(f"has more than the limit of {MAX_LINES:,} lines", path)
    fraction = _FIRST_FRACTION.search(content[: 2**16])
    return read_columns(content, b"wwnnw", fraction[1] if fraction else b".", lines)


def _untagged(word: str) -> str:
    return _TAGS.sub("", word).replace("\\;", ";")


def _first_alternatives(marker: np.ndarray, streams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of rows sorted by stream: which are words outside later branches, and the markers that are left open."""
    firsts, lasts = np.diff(streams, prepend=-1) != 0, np.diff(streams, append=-1) != 0
    latest = np.maximum.accumulate(np.where((marker != 0) | firsts, np.arange(len(marker)), 0))
    state = marker[latest]
    return (marker == 0) & (state != _OTHER), latest[lasts & np.isin(state, (_BEGIN, _OTHER))]
