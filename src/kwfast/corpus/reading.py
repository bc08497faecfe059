"""Reading a corpus folder."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from kwfast.corpus.corpus import USES, Corpus, Entry, Protocol
from kwfast.corpus.lexicon import read_lexicon
from kwfast.corpus.shared_words import WordFinder
from kwfast.corpus.side import INPUTS, Side
from kwfast.errors import InputError
from kwfast.formats.ctm import read_ctm
from kwfast.formats.plain_text import names_text_file
from kwfast.formats.problems import Problem, Report, refuse
from kwfast.formats.tables import Table, read_table
from kwfast.formats.text import MAX_LINES, PathLike, require_memory
from kwfast.formats.transcript import Transcripts
from kwfast.formats.trials import distinct_pairs, read_pairs, read_trial_table

SIDES, WORDS, LEXICON, CONDITIONS = "sides.tsv", "words.ctm", "lexicon.txt", "conditions"
LEFT_OUT = "left-out.tsv"  # what `prepare` could not take from its source

_SIDE_OPTIONS = ("channel", "talker", "start", "end")
_ENTRY_COLUMNS = ("side", "speaker", "set", "use")


def read_corpus(folder: PathLike) -> Corpus:
    """Read a corpus's lists, stopping at their first fault. No recording is decoded; `check_corpus` looks further."""
    return CorpusReader(Path(folder), refuse).read()


def read_protocols(corpus: Path) -> Iterator[tuple[str, Protocol]]:
    """The enrolments and trials of each set in a corpus folder, with the name of their condition."""
    for folder, set_name in protocol_places(corpus):
        enrolments, trials = _protocol_tables(*protocol_paths(folder, set_name), refuse)
        yield folder.name, Protocol(group_enrolments(enrolments.frame), trials.frame)


def read_left_out(corpus: Path) -> dict[str, list[str]]:
    """The names of what `prepare` could not take, by reason."""
    if not (corpus / LEFT_OUT).exists():
        return {}
    frame = read_table(corpus / LEFT_OUT, ["name", "reason"]).frame.drop_nulls(["name", "reason"])
    return dict(frame.group_by("reason", maintain_order=True).agg("name").iter_rows())


def protocol_places(corpus: Path, report: Report = refuse) -> list[tuple[Path, str]]:
    """Each condition's folder and each set that it has a list for."""
    places = set()
    for path in sorted(corpus.glob(f"{CONDITIONS}/[!.]*/[!.]*.[tc]sv")):
        if named := re.fullmatch(r"(dev|eval)\.(enroll|trials)\.tsv", path.name):
            places.add((path.parent, named[1]))
        elif re.search("enrol|trial", path.name.lower()):
            report(Problem("must be named dev or eval, then .enroll.tsv or .trials.tsv", path))
    return sorted(places)


def protocol_paths(condition: Path, set_name: str) -> tuple[Path, Path]:
    return condition / f"{set_name}.enroll.tsv", condition / f"{set_name}.trials.tsv"


def group_enrolments(frame: pl.DataFrame) -> dict[str, tuple[str, ...]]:
    groups = frame.group_by("model", maintain_order=True).agg(pl.col("side").unique(maintain_order=True))
    return {model: tuple(sides) for model, sides in groups.iter_rows()}


def read_side_table(path: PathLike, required: list[Any], report: Report = refuse) -> Table:
    """A table with a row for each side, and with `start` and `end` as numbers."""
    return keyed_rows(read_table(path, required, verbatim=INPUTS, most_rows=MAX_LINES, report=report), "side")


def keyed_rows(table: Table, key: str) -> Table:
    """The rows of a table about sides or speakers, each with a `key` of its own."""
    require_memory(len(table.frame) * (1000 + 100 * table.frame.width), table.path)  # for an object a row
    table = table.reject(table.frame[key].is_null(), f"the {key} has no id")
    for name in sorted({"start", "end"} & {*table.frame.columns}):
        table = table.with_numbers(name)
    if "sex" in table.frame.columns:
        table = table.with_columns(gender=pl.coalesce(name for name in ("gender", "sex") if name in table.frame))
    ids, first = table.frame[key], table.first_lines(key)
    return table.reject(first != table.lines, f"the {key} {{!r}} is also on line {{}}", ids, first)


def entry_from_row(row: Mapping[str, Any], folder: Path) -> Entry:
    """The entry for a row of sides.tsv, whose paths start from `folder`."""
    cells = {name: value for name, value in row.items() if value is not None}
    source: dict[str, Any] = {kind: input_in(folder, kind, cells.pop(kind)) for kind in INPUTS if kind in cells}
    source |= {name: cells.pop(name) for name in _SIDE_OPTIONS if name in cells}
    side_id, speaker, set_name, use = (cells.pop(name, "") for name in _ENTRY_COLUMNS)
    uses = re.findall(r"[^\s,;|+]+", use.lower())
    side = Side.from_source({**source, "information": cells})
    return Entry(
        side_id, side, " ".join(speaker.split()), set_name.lower(), frozenset(USES if uses in ([], ["all"]) else uses)
    )


def input_in(folder: Path, kind: str, cell: str) -> str:
    """The file that a cell of a table in `folder` names; or a text, which may stand there itself."""
    return cell if kind == "text" and not names_text_file(cell) else str(located(folder, cell))


def located(folder: Path, written: str) -> Path:
    """The file that a table in `folder` names, perhaps with the backslashes of Windows."""
    path = folder / written
    return folder / written.replace("\\", "/") if "\\" in written and not os.path.lexists(path) else path


def strangers(transcripts: Transcripts, sides: Mapping[str, Side], aliases: Iterable[str] = ()) -> list[str]:
    """The recordings in a file of word times that no side, and no side's file, is named as."""
    files = [name for side in sides.values() if side.path for name in (side.path.stem, side.path.name)]
    return sorted(transcripts.recordings.keys() - map(transcripts.key, [*sides, *files, *aliases]))


def _protocol_tables(enroll_path: PathLike, trials_path: PathLike, report: Report) -> tuple[Table, Table]:
    enrolments = read_pairs(enroll_path, report)
    if not enrolments.has_header:
        if enrolments.frame.width != 2:
            raise InputError("has no header row with the columns 'model' and 'side'", enroll_path)
        enrolments = replace(enrolments, frame=enrolments.frame.rename({"1": "model", "2": "side"}))
    enrolments = distinct_pairs(enrolments, [], "side")
    trials = read_trial_table(trials_path, report)
    message = f"the model {{!r}} is not enrolled in {re.sub('[{}]', '', Path(enroll_path).name)}"
    return enrolments, trials.reject_unknown("model", enrolments.frame["model"], message)


@dataclass
class CorpusReader:
    """Reads as much of a folder as it can, handing each fault to `report`, and keeps line numbers for later checks."""

    folder: Path
    report: Report
    lines: dict[str, int] = field(default_factory=dict)  # of each side in sides.tsv
    tables: dict[tuple[str, str], tuple[Table, Table]] = field(default_factory=dict)  # by condition and set
    strangers: list[str] = field(default_factory=list)  # unknown ids in words.ctm, while some side lacks words

    def read(self) -> Corpus:
        if not self.folder.is_dir() or not (self.folder / SIDES).exists():
            raise InputError(f"is not a corpus folder: it has no {SIDES}; `kwfast prepare` makes one", self.folder)
        entries = self._with_words(self._entries())
        lexicon = {}
        if (self.folder / LEXICON).exists():
            try:
                lexicon = read_lexicon(self.folder / LEXICON, self.report)
            except InputError as error:
                self.report(Problem(str(error)))
        return Corpus(entries, lexicon, self._conditions())

    def report_side(self, side_id: str, message: object) -> None:
        self.report(Problem(f"side {side_id!r}: {message}", self.folder / SIDES, self.lines[side_id], side_id))

    def _entries(self) -> dict[str, Entry]:
        table = read_side_table(self.folder / SIDES, ["side", ("audio", "features"), "speaker", "set"], self.report)
        if table.frame.is_empty():
            raise InputError("lists no sides", table.path)
        self.lines = dict(zip(table.frame["side"], table.lines, strict=True))
        entries, folder = {}, self.folder.absolute()
        for row in table.frame.iter_rows(named=True):
            try:
                entries[row["side"]] = entry_from_row(row, folder)
            except InputError as error:
                self.report_side(row["side"], error)
        return entries

    def _with_words(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        if not (self.folder / WORDS).exists():
            return entries
        finder = WordFinder(sides := {entry.id: entry.side for entry in entries.values()})
        try:
            transcripts = read_ctm(self.folder / WORDS, finder.exact, self.report)
        except InputError as error:
            self.report(Problem(str(error)))
            return entries
        lacking = [entry for entry in entries.values() if not entry.side.has_words]
        unmatched = 0
        for entry in lacking:
            try:
                if words := finder.find(transcripts, entry.id):
                    entries[entry.id] = replace(entry, side=entry.side.with_words(words))
                unmatched += words is None
            except InputError as error:
                self.report_side(entry.id, error)
        if transcripts.recordings and unmatched == len(entries) > 0:
            example = next(iter(transcripts.recordings))
            cause = f"names no side: its first field must be a side's id or an audio file's stem, and not {example!r}"
            self.report(Problem(cause, transcripts.path))
        elif unmatched:
            self.strangers = strangers(transcripts, sides)
        return entries

    def _conditions(self) -> dict[str, dict[str, Protocol]]:
        conditions: dict[str, dict[str, Protocol]] = {}
        listed, unlisted = list(self.lines), f"the side {{!r}} is not in {SIDES}"
        for folder, set_name in protocol_places(self.folder, self.report):
            try:
                tables = _protocol_tables(*protocol_paths(folder, set_name), self.report)
            except InputError as error:
                self.report(Problem(str(error)))
                continue
            enrolments, trials = (table.reject_unknown("side", listed, unlisted) for table in tables)
            self.tables[folder.name, set_name] = enrolments, trials
            protocol = Protocol(group_enrolments(enrolments.frame), trials.frame)
            conditions.setdefault(folder.name, {})[set_name] = protocol
        return conditions
