"""NIST's time-marked words: `file channel start duration word`, and perhaps `confidence type speaker`."""

import re
from collections.abc import Callable, Collection, Iterable

import numpy as np

from kwfast._ext.fields import read_columns
from kwfast.errors import InputError
from kwfast.formats.problems import Problem, Report, refuse, report_rows
from kwfast.formats.text import MISSING, PathLike, require_memory
from kwfast.formats.transcript import Transcript, Transcripts, channel_label, read_limited, recording_name, talker_name

MAX_BYTES = 2**30
MAX_LINES = 25_000_000

_TAGS = re.compile(r"(?<!\\);.*")
_FIRST_FRACTION = re.compile(rb"^(?![ \t]*+;;)[ \t]*+(?:\S++[ \t]++){2,3}[0-9]*+([.,])[0-9]", re.MULTILINE)
_PASTED_LINE = re.compile(r"^(?:\S*+[ \t]++){0,3}\S*+\xa0.*", re.MULTILINE)  # no-break spaces part its fields
_LAYOUT = "a CTM line is `file channel start duration word`"
# The seventh field, which tells NIST's eighth from that of other tools, such as Kaldi's edits.
_TYPES = ("lex", "frag", "fp", "un-lex", "for-lex", "non-lex", "misc", "noscore", "na", "<na>")
_BYTES_A_LINE, _BYTES_A_STREAM = 130, 1200  # of memory, while a file is read
_BEGIN, _OTHER, _END = 1, 2, 3
_MARKERS = {"<ALT_BEGIN>": _BEGIN, "<ALT>": _OTHER, "<ALT_END>": _END}


def read_ctm(path: PathLike, exact: Collection[str] = (), report: Report = refuse) -> Transcripts:
    """Every transcript in a CTM, as slices of a few arrays. Of alternatives, the first is taken."""
    try:
        return _transcripts(path, exact, report)
    except MemoryError:  # how many distinct names and words it has shows only as it is read
        raise InputError("is too large for the memory that is left", path) from None


def _transcripts(path: PathLike, exact: Collection[str], report: Report) -> Transcripts:
    codes, (names, labels, *odd_times, words, types, speakers), (start, duration), lines = _columns(path)
    name_of, label_of, *odd_time_of, word_of, type_of, speaker_of = codes
    vocabulary = "".join(words)  # most files have no markers, no tags and no faults, and skip the steps for them
    marker = (
        np.array([_MARKERS.get(word.upper(), 0) for word in words], np.int8)[word_of] if "<" in vocabulary else None
    )
    kept = np.array([not name.lstrip("\ufeff").startswith(";;") for name in names])[name_of]

    def reject(faulty: np.ndarray, describe: Callable[[int], str]) -> None:
        rows = np.flatnonzero(faulty & kept)
        report_rows(rows, lambda row: Problem(describe(row), path, int(lines[row])), report)
        kept[rows] = False

    def reject_times(cells: list[str], cell_of: np.ndarray) -> None:
        faulty = np.array([cell.lower() not in ("", "*", *MISSING) for cell in cells])[cell_of]
        reject(faulty, lambda row: f"{cells[cell_of[row]]!r} is not a plain number of seconds: {_LAYOUT}")

    reject(word_of == 0, lambda row: f"too few fields: {_LAYOUT}")
    for cells, cell_of in zip(odd_times, odd_time_of, strict=True):
        if any(cells):
            reject_times(cells, cell_of)

    transcripts = Transcripts(path, exact)
    keys, key_of = np.unique(np.array([transcripts.key(name) for name in names], object), return_inverse=True)
    channels, channel_of = np.unique(np.array([channel_label(label) for label in labels], object), return_inverse=True)
    streams = key_of[name_of] * len(channels) + channel_of[label_of]
    order = np.flatnonzero(kept)
    order = order[np.argsort(streams[order], kind="stable")]
    if marker is not None:
        chosen, unclosed = _first_alternatives(marker[order], streams[order])
        reject(np.isin(np.arange(len(kept)), order[unclosed]), lambda row: "these alternatives have no <ALT_END>")
        order = order[chosen]

    text = np.array([*map(_untagged, words)] if ";" in vocabulary else words, object)[word_of[order]]
    talkers = None
    if any(speakers := [talker_name(speaker) for speaker in speakers]):
        has_type = np.array([kind.lower() in _TYPES for kind in types])[type_of[order]]
        talkers = np.array(speakers, object)[speaker_of[order] * has_type]
    streams, lines, start = streams[order], lines[order], start[order]
    with np.errstate(over="ignore"):  # such a word is refused when its side's length is known
        end = start + duration[order]
    edges = [*np.flatnonzero(np.diff(streams, prepend=-1)).tolist(), len(streams)]
    require_memory(_BYTES_A_STREAM * len(edges), path)
    for rows in map(slice, edges, edges[1:]):
        key, channel = divmod(streams[rows.start], len(channels))
        talker = talkers[rows] if talkers is not None and any(talkers[rows]) else None
        transcript = Transcript(text[rows], start[rows], end[rows], talker, path, lines[rows])
        transcripts.add(keys[key], channels[channel], transcript)
    return transcripts


def ctm_lines(name: str, words: Iterable[tuple], channel: str = "1") -> str:
    """The lines of one side, from `(word, start, end)` in seconds from its start, or `(word, start, end, talker)`."""
    head, lines = f"{recording_name(name)} {channel}", []
    for word, start, end, *talker in words:
        if word := recording_name(word).replace(";", "\\;"):
            speaker = f" NA lex {recording_name(*talker)}" if any(talker) else ""
            lines.append(f"{head} {round(start, 6)} {round(end - start, 6)} {word}{speaker}\n")
    return "".join(lines)


def _columns(path: PathLike) -> tuple[np.ndarray, list[list[str]], np.ndarray, np.ndarray]:
    """All columns but the confidence, as `read_columns` gives them. The first fraction sets the decimal mark."""
    text = read_limited(path, MAX_BYTES, MAX_LINES)
    if "\xa0" in text:
        text = _PASTED_LINE.sub(lambda line: line[0].replace("\xa0", " "), text)
    content = text.encode()
    del text
    lines = content.count(b"\n") + 1
    require_memory(_BYTES_A_LINE * lines, path)
    fraction = _FIRST_FRACTION.search(content[: 2**16])
    return read_columns(content, b"wwnnw-ww", fraction[1] if fraction else b".", lines)


def _untagged(word: str) -> str:
    return _TAGS.sub("", word).replace("\\;", ";")


def _first_alternatives(marker: np.ndarray, streams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of rows sorted by stream: which are words outside later branches, and the markers that are left open."""
    firsts, lasts = np.diff(streams, prepend=-1) != 0, np.diff(streams, append=-1) != 0
    latest = np.maximum.accumulate(np.where((marker != 0) | firsts, np.arange(len(marker)), 0))
    state = marker[latest]
    return (marker == 0) & (state != _OTHER), latest[lasts & np.isin(state, (_BEGIN, _OTHER))]
