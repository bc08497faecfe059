"""Telling a source's layout, and what all layouts share: tables about sides, and word times."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from kwfast.corpus.reading import LEXICON, SIDES, WORDS, located, read_protocols, read_side_table
from kwfast.corpus.side import INPUTS
from kwfast.corpus.sources.draft import Draft, composed, files_under
from kwfast.corpus.sources.folders import read_librispeech, read_speaker_folders
from kwfast.corpus.sources.kaldi import read_kaldi
from kwfast.corpus.sources.nist import read_nist
from kwfast.errors import InputError
from kwfast.formats.tables import Table
from kwfast.formats.text import plain_suffix
from kwfast.formats.word_times import WORD_SUFFIXES


def read_source(source: Path) -> tuple[str, Draft]:
    """The name of a folder's layout, and its draft."""
    if not source.is_dir():
        raise InputError("is not a folder", source)
    if (source / SIDES).exists():
        return "a corpus folder", _read_corpus_folder(source)
    lists = [source / "wav.scp"] if (source / "wav.scp").exists() else sorted(source.glob("[!.]*/wav.scp"))
    if lists:
        layout, draft = "a Kaldi data directory", read_kaldi(source, [path.parent for path in lists])
    else:
        files = files_under(source)
        suffixes = set(map(plain_suffix, files))
        if ".trn" in suffixes and suffixes & {".ndx", ".key", ".csv"}:
            layout, draft = "NIST lists", read_nist(source, files)
        elif any(path.name.endswith(".trans.txt") for path in files):
            layout, draft = "LibriSpeech", read_librispeech(source, files)
        else:
            layout, draft = "a folder for each speaker", read_speaker_folders(source, files)
    if not draft.rows:
        raise InputError(f"looks like {layout}, but lists no recordings", source)
    draft.lexicon = source / LEXICON if (source / LEXICON).exists() else None
    return layout, draft


def _read_corpus_folder(source: Path) -> Draft:
    table = read_side_table(source / SIDES, ["side", ("audio", "features")])
    draft = Draft({row["side"]: row for row in _rows(table)})
    for condition, protocol in read_protocols(source):
        draft.conditions[condition].append(protocol)
    draft.word_files = [source / WORDS] if (source / WORDS).exists() else []
    draft.lexicon = source / LEXICON if (source / LEXICON).exists() else None
    return draft


def add_information(draft: Draft, path: Path) -> None:
    """Take the filled cells of a table with a column `side` and any others of sides.tsv."""
    table = read_side_table(path, ["side"])
    ids = table.frame["side"]
    example = pl.repeat(next(iter(draft.rows)), len(ids), eager=True)
    table.reject(~ids.is_in(list(draft.rows)), "the source has no side {!r}; its ids look like {!r}", ids, example)
    for row in _rows(table):
        draft.rows[row["side"]] |= row


def _rows(table: Table) -> list[dict[str, Any]]:
    folder = Path(table.path).absolute().parent
    return [
        {name: str(located(folder, cell)) if name in INPUTS else cell for name, cell in row.items() if cell is not None}
        for row in table.frame.iter_rows(named=True)
    ]


def find_word_files(draft: Draft, source: Path, words: Path | None) -> None:
    """Give sides the files of word times that are named as their recordings are, and note the files for many sides.

    They are sought in `words`, a file or a folder, or else beside the recordings and at the top of the source.
    """
    if words and not words.is_dir():
        draft.word_files.insert(0, words)
        return
    recordings = {
        side_id: Path(row.get("audio") or row.get("features") or "none") for side_id, row in draft.rows.items()
    }
    folders = filter(os.path.isdir, {path.parent for path in recordings.values()} | {source})
    files = files_under(words) if words else [path for folder in folders for path in folder.glob("[!.]*")]
    files = [path for path in files if plain_suffix(path) in WORD_SUFFIXES]
    files.sort(key=lambda path: (WORD_SUFFIXES.index(plain_suffix(path)), path))
    named: dict[tuple[str, ...], dict[Path, Path]] = {}  # by the last parts of their paths, then by folder
    for path in files:
        for tail in _tails(Path(str(path).removesuffix(".gz"))):
            named.setdefault(tail, {}).setdefault(path.parent, path)
    owners: dict[tuple[str, ...], set[Path]] = {}
    for path in recordings.values():
        for tail in _tails(path):
            owners.setdefault(tail, set()).add(path)

    used = set()
    for side_id, recording in recordings.items():
        tails = _tails(recording)
        found = [named.get(tails[0], {}).get(recording.parent)]
        if words:
            unique = [tail for tail in tails if len(owners[tail]) == len(named.get(tail, ())) == 1]
            found += [file for tail in unique for file in named[tail].values()]
        if file := next(filter(None, found), None):
            used.add(file)
            if words or "words" not in draft.rows[side_id]:
                draft.rows[side_id]["words"] = str(file)
    shared = [path for path in files if path.parent == (words or source) and plain_suffix(path) in (".ctm", ".mlf")]
    draft.word_files[:0] = [path for path in shared if path not in used and path not in draft.word_files]


def _tails(path: Path) -> list[tuple[str, ...]]:
    """A file's stem, then that with one, two and three of its folders."""
    parts = tuple(map(composed, (*path.parent.parts, path.stem)))
    return [parts[-depth:] for depth in range(1, 5)]
