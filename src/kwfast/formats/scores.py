"""Score files: kwfast's own, and other tools' with or without a header."""

import re
from dataclasses import replace

import polars as pl

from kwfast.errors import InputError
from kwfast.formats.nist import nist_sides
from kwfast.formats.tables import Table, column_name, write_table
from kwfast.formats.text import PathLike
from kwfast.formats.trials import LABEL_NAMES, distinct_pairs, holds_channels, holds_labels, read_pairs

_NUMBER = r"(?i)^[-+\x{2212}(]?([.,]?\d[\d.,\s]*(e[-+]?\d+)?[-)]?|inf(inity)?|nan?|n/a)$"  # however badly written


def read_scores(path: PathLike) -> pl.DataFrame:
    """The columns `model` and `side`, and one of numbers for each system, null where a cell is empty or NA.

    Columns of labels or other text are left out. Without a header the scores are named `score`, or `score_1` onwards.
    """
    table = read_pairs(path)
    if not table.has_header:
        table = _name_by_position(table)
    others = table.frame.drop("model", "side", *LABEL_NAMES, strict=False)
    systems = [column.name for column in others if _holds_numbers(column)]
    if not systems:
        raise InputError("has no column of scores beside the model and the side", path)
    table = replace(table, frame=table.frame.select("model", "side", *(others[name] for name in systems)))
    for name in systems:
        table = table.with_numbers(name)
    return distinct_pairs(table, systems, "score").frame


def write_scores(path: PathLike, frame: pl.DataFrame) -> None:
    """Write `model`, `side` and the systems' scores. A null or NaN score is an empty cell."""
    write_table(path, frame.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None)))


def _holds_numbers(column: pl.Series) -> bool:
    top = column.drop_nulls().head(1000)
    return top.is_empty() or bool(top.str.contains(_NUMBER).any())


def _name_by_position(table: Table) -> Table:
    columns = table.frame.get_columns()
    if len(columns) == 9 and holds_channels(columns[6]):  # NIST's submission
        named = {"model": columns[4], "side": nist_sides(columns[5], columns[6]), "score": columns[8]}
        return replace(table, frame=pl.DataFrame(named))

    def fractional(column: pl.Series) -> bool:
        return bool(column.head(1000).str.contains(r"^[-+]?\d*[.,]\d+([eE][-+]?\d+)?$").any())

    score_first = fractional(columns[0]) and not any(map(fractional, columns[2:]))
    label_first = (
        len(columns) > 3 and holds_labels(columns[0]) and not (fractional(columns[2]) or holds_labels(columns[2]))
    )
    start = int(len(columns) > 2 and (score_first or label_first))
    model, side = columns[start : start + 2]
    scores = [column for column in columns[:start] + columns[start + 2 :] if _holds_numbers(column)]
    scores = [column for column in scores if not holds_labels(column)] or scores

    tops = [column[0] or "" for column in scores]
    has_header = bool(tops) and all(re.fullmatch(r"[^\W\d][\w .-]*", top) for top in tops)
    has_header = has_header and not any(_holds_numbers(column.head(1)) for column in scores)
    names = [f"score_{place + 1}" for place in range(len(scores))] if len(scores) > 1 else ["score"]
    if has_header and len({"model", "side", *map(column_name, tops)}) == len(tops) + 2:
        names = [column_name(top) for top in tops]
    frame = pl.DataFrame({"model": model, "side": side, **dict(zip(names, scores, strict=False))})
    return replace(table, frame=frame[int(has_header) :], lines=table.lines[int(has_header) :])
