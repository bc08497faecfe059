"""Tables of further columns for a source's sides, by side or by speaker."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from kwfast.corpus.corpus import SETS
from kwfast.corpus.reading import input_in, keyed_rows
from kwfast.corpus.side import INPUTS
from kwfast.corpus.sources.draft import Draft, set_named
from kwfast.formats.tables import Table, read_table
from kwfast.formats.text import MAX_LINES

_SPEAKER_NAMES = ["speaker", "speaker_id", "speakerid", "spk", "spk_id", "client_id"]


def add_information(draft: Draft, path: Path) -> None:
    """Take the filled cells of a table with a column `side` or else `speaker`, and any others of sides.tsv."""
    table = read_table(path, [["side", *_SPEAKER_NAMES]], verbatim=INPUTS, most_rows=MAX_LINES)
    if named := [name for name in _SPEAKER_NAMES if name in table.frame.columns]:
        table = replace(table, frame=table.frame.rename({named[0]: "speaker"}))
    key = "side" if "side" in table.frame.columns else "speaker"
    table = keyed_rows(table, key)
    if "set" in table.frame.columns:
        cells = table.frame["set"]
        sets = cells.replace_strict(
            {cell: set_named(cell) for cell in cells.drop_nulls().unique()}, default=None, return_dtype=pl.String
        )
        table = table.with_columns(set=sets).reject(sets == "", f"the set {{!r}} is none of {', '.join(SETS)}", cells)

    sides_of, names = defaultdict[str, list[str]](list), table.frame[key]
    if key == "side":
        sides_of.update((name, [side_id]) for name, side_id in draft.sides_named(names).items())
    else:
        for side_id, row in draft.rows.items():
            sides_of[row.get("speaker", "")].append(side_id)
    unknown = ~names.is_in(list(sides_of))
    if key == "side" or unknown.all():  # a table of speakers often covers a larger collection
        example = pl.repeat(
            next(filter(None, (row.get(key) for row in draft.rows.values())), ""), len(names), eager=True
        )
        table.reject(unknown, f"the source has no {key} {{!r}}; its ids look like {{!r}}", names, example)
    draft.leave_out(f"rows of {path.name} whose speaker the source lacks", names.filter(unknown))
    for row in table_rows(table):
        for side_id in sides_of[row.pop(key)]:
            draft.rows[side_id] |= row
            if "set" in row:
                draft.placed.add(side_id)


def table_rows(table: Table) -> list[dict[str, Any]]:
    """Each row's filled cells, with absolute paths."""
    folder = Path(table.path).absolute().parent
    return [
        {
            name: input_in(folder, name, cell) if name in INPUTS else cell
            for name, cell in row.items()
            if cell is not None
        }
        for row in table.frame.iter_rows(named=True)
    ]
