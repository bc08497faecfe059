"""A Common Voice release: for each language, a folder `clips` and tables of them."""

from pathlib import Path

from kwfast.corpus.sources.draft import Draft, set_named, text_cell
from kwfast.formats.tables import read_table
from kwfast.formats.text import MAX_LINES, plain_name, require_memory

TABLES = ("train.tsv", "dev.tsv", "test.tsv", "validated.tsv")  # the last holds the others' clips, and more

_COLUMNS = {"client_id": "speaker", "locale": "language", "gender": "gender", "age": "age", "accents": "accents"}


def read_common_voice(tables: list[Path]) -> Draft:
    """Every clip is a side, and its `client_id` the speaker."""
    draft = Draft(lists=set(tables))
    for path in tables:
        table = read_table(path, ["client_id", "path"], verbatim=["path", "sentence"], most_rows=MAX_LINES)
        table.reject(table.frame["path"].is_null(), "the clip has no path")
        require_memory(2000 * len(table.frame), path)
        for row in table.frame.iter_rows(named=True):
            clip = path.parent / "clips" / row["path"]
            clip = clip if clip.suffix else clip.with_name(f"{clip.name}.mp3")  # as in the first releases
            cells = {"audio": str(clip), **{ours: row.get(theirs) for theirs, ours in _COLUMNS.items()}}
            cells["text"] = text_cell(row.get("sentence"))
            draft.add_again(plain_name(clip.stem), path, set_named(path.name), cells)
    draft.drop_sets_that_share_speakers()
    return draft
