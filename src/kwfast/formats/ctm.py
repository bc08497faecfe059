"""NIST's time-marked words: `file channel start duration word`, then fields that kwfast passes over."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import polars as pl

from kwfast.formats.atomic import replacing
from kwfast.formats.problems import Report, refuse
from kwfast.formats.tables import Table, split_rows
from kwfast.formats.text import PathLike, read_text
from kwfast.formats.transcript import Transcript, Transcripts, recording_name

_TAGS = re.compile(r"(?<!\\);.*")
_LAYOUT = "a CTM line is `file channel start duration word`"


def read_ctm(path: PathLike, exact: Collection[str] = (), report: Report = refuse) -> Transcripts:
    """Every transcript in a CTM, as slices of a few arrays. Of alternatives, the first is taken."""
    table = split_rows(read_text(path), " ", 5, path, quotes=False, report=report)
    table = table.filter(~table.frame["1"].str.starts_with(";;").fill_null(False))
    table = table.reject(
        table.frame.select(pl.any_horizontal(pl.all().is_null())).to_series(), f"too few fields: {_LAYOUT}"
    )
    table = _first_alternatives(table).with_numbers("3").with_numbers("4")
    table = table.reject(table.frame["4"] < 0, "the duration {} is negative", table.frame["4"])

    transcripts = Transcripts(path, exact)
    names, name_of = _distinct(table.frame["1"])
    labels, label_of = _distinct(table.frame["2"])
    words, word_of = _distinct(table.frame["5"])
    keys, key_of = np.unique(np.array([transcripts.key(name) for name in names], object), return_inverse=True)
    channels, channel_of = np.unique(np.array([label.lower() for label in labels], object), return_inverse=True)
    streams = key_of[name_of] * len(channels) + channel_of[label_of]
    order = np.argsort(streams, kind="stable")
    streams, lines = streams[order], table.lines.to_numpy()[order]
    text = np.array([_TAGS.sub("", word).replace("\\;", ";") for word in words], object)[word_of[order]]
    start = table.frame["3"].to_numpy()[order]
    end = (table.frame["3"] + table.frame["4"]).to_numpy()[order]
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


def write_ctm(path: PathLike, sides: Mapping[str, Iterable[tuple[str, float, float]]]) -> None:
    """Write each side's `(word, start, end)` under its id, with times in seconds from the side's start."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(ctm_lines(name, words) for name, words in sides.items())


def _distinct(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """A column's distinct values, and each row's place among them."""
    values = column.unique()
    return values.to_list(), column.cast(pl.Enum(values)).to_physical().to_numpy()


def _first_alternatives(table: Table) -> Table:
    if not table.frame["5"].str.starts_with("<").any():
        return table
    word = pl.col("5").str.to_uppercase()
    marker = pl.when(word.is_in(["<ALT_BEGIN>", "<ALT>", "<ALT_END>"])).then(word)
    markers = table.frame.select("1", "2", marker=marker)
    latest = pl.col("marker").forward_fill().over("1", "2")
    unclosed = pl.col("marker").is_not_null() & pl.col("marker").backward_fill().shift(-1).over("1", "2").is_null()
    kept, unclosed_rows = markers.select(
        kept=pl.col("marker").is_null() & latest.ne_missing("<ALT>"), unclosed=unclosed & (latest != "<ALT_END>")
    )
    table.reject(unclosed_rows, "these alternatives have no <ALT_END>")
    return table.filter(kept)
