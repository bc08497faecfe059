"""Writing a corpus folder."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from kwfast.corpus.corpus import Protocol
from kwfast.corpus.reading import CONDITIONS, LEXICON, SIDES, WORDS, protocol_paths, protocol_places
from kwfast.corpus.side import INPUTS
from kwfast.errors import InputError
from kwfast.formats.atomic import replacing
from kwfast.formats.ctm import write_ctm
from kwfast.formats.tables import write_table
from kwfast.formats.trials import write_trials


def refuse_to_overwrite(folder: Path) -> None:
    if present := [name for name in (SIDES, WORDS, LEXICON, CONDITIONS) if (folder / name).exists()]:
        raise InputError(f"already holds {', '.join(present)}; choose another folder, or give --replace", folder)


def write_corpus(
    folder: Path,
    rows: Iterable[Mapping[str, Any]],
    conditions: Mapping[str, Mapping[str, Protocol]],
    words: Mapping[str, Iterable[tuple[str, float, float]]],
    lexicon: str | None,
) -> None:
    """Write the lists. Older trial lists go; an older words.ctm or lexicon stays unless there is a new one."""
    sides = _side_table(rows, folder.absolute())
    stale = {path for place in protocol_places(folder, lambda problem: None) for path in protocol_paths(*place)}
    if words:
        write_ctm(folder / WORDS, words)
    if lexicon is not None:
        with replacing(folder / LEXICON) as temporary:
            temporary.write_text(lexicon, encoding="utf-8")
    for name, protocols in conditions.items():
        for set_name, protocol in protocols.items():
            enroll_path, trials_path = protocol_paths(folder / CONDITIONS / name, set_name)
            write_table(enroll_path, protocol.enrolment_pairs())
            write_trials(trials_path, protocol.trials)
            stale -= {enroll_path, trials_path}
    write_table(folder / SIDES, sides)
    for path in stale:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # it still holds something
            path.parent.rmdir()


def _side_table(rows: Iterable[Mapping[str, Any]], folder: Path) -> pl.DataFrame:
    """Paths inside the folder are written relative to it, so that it can be moved."""

    def cell(name: str, value: Any) -> str | None:
        inside = value and name in INPUTS and Path(value).is_relative_to(folder)
        return Path(value).relative_to(folder).as_posix() if inside else None if value is None else str(value)

    rows = list(rows)
    names = dict.fromkeys(["side", "audio", "speaker", "set", *(name for row in rows for name in row)])
    return pl.DataFrame(
        {name: [cell(name, row.get(name)) for row in rows] for name in names}, dict.fromkeys(names, pl.String)
    )
