"""Writing a corpus folder."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count, starmap
from pathlib import Path
from typing import Any

import polars as pl

from kwfast.corpus.corpus import Protocol
from kwfast.corpus.information import normalise_information
from kwfast.corpus.reading import CONDITIONS, LEFT_OUT, LEXICON, SIDES, WORDS, protocol_paths, protocol_places
from kwfast.corpus.side import INPUTS
from kwfast.errors import InputError, printable
from kwfast.formats.ctm import ctm_lines
from kwfast.formats.tables import write_table
from kwfast.formats.text import read_text
from kwfast.formats.transcript import recording_name
from kwfast.formats.trials import write_trials
from kwfast.store.ownership import Ledger


def refuse_to_overwrite(folder: Path) -> None:
    if present := [name for name in (SIDES, WORDS, LEXICON, CONDITIONS) if (folder / name).exists()]:
        raise InputError(f"already holds {', '.join(present)}; choose another folder, or give --replace", folder)


def write_corpus(
    folder: Path,
    rows: Iterable[Mapping[str, Any]],
    conditions: Mapping[str, Mapping[str, Protocol]],
    words: Mapping[str, Iterable[tuple]],
    lexicon: str | None,
    left_out: Mapping[str, list[str]],
) -> list[str]:
    """Write the lists in place of any older ones, and return notes. Other sides' lines stay in words.ctm."""
    writers: dict[Path, Callable[[Path], object]] = {}
    if words:
        text = _other_sides_words(folder / WORDS, words) + "".join(starmap(ctm_lines, words.items()))
        writers[folder / WORDS] = lambda path: path.write_text(text, encoding="utf-8", newline="\n")
    if lexicon is not None:
        writers[folder / LEXICON] = lambda path: path.write_text(lexicon, encoding="utf-8", newline="\n")
    for name, protocols in conditions.items():
        for set_name, protocol in protocols.items():
            enroll_path, trials_path = protocol_paths(folder / CONDITIONS / name, set_name)
            writers[enroll_path] = partial(write_table, frame=protocol.enrolment_pairs())
            writers[trials_path] = partial(write_trials, trials=protocol.trials)
    if left_out:
        names = [printable(name) for lost in left_out.values() for name in lost]
        reasons = [reason for reason, lost in left_out.items() for _ in lost]
        writers[folder / LEFT_OUT] = partial(write_table, frame=pl.DataFrame({"name": names, "reason": reasons}))
    writers[folder / SIDES] = partial(write_table, frame=_side_table(rows, folder.absolute()))

    ledger, backups = Ledger(folder, "a corpus"), []
    older = {path for place in protocol_places(folder, lambda problem: None) for path in protocol_paths(*place)}
    older.add(folder / LEFT_OUT)
    for path in sorted(older | writers.keys()):
        if path.is_file() and not ledger.owns(path):
            copies = (path.with_name(f"{path.name}.replaced-{number}") for number in count(1))
            backups.append(shutil.copy2(path, next(name for name in copies if not name.exists())))
            ledger.note(path)  # there is a copy of it now
    for path, write in writers.items():
        with ledger.writing(path) as temporary:
            write(temporary)
    for path in older - writers.keys():
        ledger.remove(path)
        with suppress(OSError):  # it still holds something
            path.parent.rmdir()
    return [f"A file that `prepare` did not write was replaced, and is kept as {path}" for path in backups]


def _other_sides_words(path: Path, sides: Iterable[str]) -> str:
    names = set(map(recording_name, sides))
    lines = read_text(path).splitlines() if path.exists() else []
    return "".join(f"{line}\n" for line in lines if names.isdisjoint(line.split(maxsplit=1)[:1]))


def _gender(row: Mapping[str, Any]) -> str | None:
    return normalise_information({name: row.get(name) for name in ("gender", "sex")}).get("gender")


def _side_table(rows: Iterable[Mapping[str, Any]], folder: Path) -> pl.DataFrame:
    """Paths inside the folder are written relative to it, so that it can be moved."""

    def cell(name: str, value: Any) -> str | None:
        inside = value and name in INPUTS and Path(value).is_relative_to(folder)
        return Path(value).relative_to(folder).as_posix() if inside else None if value is None else str(value)

    rows = [{**row, "gender": _gender(row)} if "gender" in row or "sex" in row else row for row in rows]
    names = dict.fromkeys(["side", "audio", "speaker", "set", *(name for row in rows for name in row)])
    return pl.DataFrame(
        {name: [cell(name, row.get(name)) for row in rows] for name in names}, dict.fromkeys(names, pl.String)
    )
