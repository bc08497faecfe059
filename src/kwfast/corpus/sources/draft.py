"""What a source says about a corpus, before the missing sets and trials are made."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kwfast.corpus.corpus import Protocol
from kwfast.corpus.reading import located
from kwfast.corpus.side import INPUTS
from kwfast.errors import InputError
from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.features import FEATURE_SUFFIXES
from kwfast.formats.text import plain_name, plain_suffix, read_lines
from kwfast.formats.trials import read_trial_table
from kwfast.formats.word_times import WORD_SUFFIXES, holds_words

MAX_FILES = 10_000_000

_NAMED = 10
_DOCUMENT = re.compile(
    r"\.(jsonl?|[ct]sv|tbl|xlsx?|xml|ya?ml|md|pdf|docx?|html|log|ini|db|png|jpe?g|py|sh|txt|lab|srt|vtt)"
)
_SET_WORDS = {
    "dev": {"dev", "development", "val", "valid", "validation"},
    "eval": {"eval", "evaluation", "test", "enroll", "enrol"},
    "background": {"background", "train", "training"},
}


@dataclass
class Draft:
    rows: dict[str, dict[str, Any]] = field(default_factory=dict)  # of sides.tsv by id, with absolute paths
    conditions: dict[str, list[Protocol]] = field(default_factory=lambda: defaultdict(list))  # not yet cut by set
    word_files: list[Path] = field(default_factory=list)  # each with many sides' words
    aliases: dict[str, list[tuple[str, int | None]]] = field(default_factory=dict)  # see WordFinder.find
    words: dict[str, list[tuple[str, float, float]]] = field(default_factory=dict)  # timed from each side's start
    lexicon: Path | None = None
    placed: set[str] = field(default_factory=set)  # the sides whose set the user chose
    files: list[Path] = field(default_factory=list)  # those to account for
    lists: set[Path] = field(default_factory=set)  # the files that were read as lists
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)  # names, by what they are and why they are lost

    def leave_out(self, reason: str, names: Iterable[object]) -> None:
        if lost := list(map(str, names)):
            self.left_out.setdefault(reason, []).extend(lost)

    def add(self, side_id: str, origin: Path, **cells: Any) -> None:
        """Add a side. The same row twice is one side."""
        row = {name: value for name, value in {"side": side_id, **cells}.items() if value not in (None, "")}
        if (other := self.rows.setdefault(side_id, row)) != row:
            name = next(name for name in other | row if other.get(name) != row.get(name))
            cause = f"its {name} is {other.get(name)!r} and {row.get(name)!r}"
            raise InputError(f"the side {side_id!r} is there twice: {cause}", origin)

    def add_again(self, side_id: str, origin: Path, set_name: str, cells: dict[str, Any]) -> None:
        """Add a side that may be both in a list of one set and in a list of all."""
        earlier = self.rows.get(side_id, {}).pop("set", "")
        self.add(side_id, origin, **cells)
        if earlier or set_name:
            self.rows[side_id]["set"] = earlier or set_name

    def drop_sets_that_share_speakers(self) -> None:
        """Splits made for recognising words, or for classifying known speakers, would leak."""
        set_of: dict[str, str] = {}
        for row in self.rows.values():
            if "speaker" in row and "set" in row and set_of.setdefault(row["speaker"], row["set"]) != row["set"]:
                self.notes.append(
                    f"The source's sets share speakers, such as {row['speaker']!r}, so new ones were made."
                )
                for each in self.rows.values():
                    each.pop("set", None)
                return

    def sides_named(self, names: Iterable[str]) -> dict[str, str]:
        """The side that each name means: by its id, or by the last parts of its file's path, with or without suffix."""
        names, by_file = list(names), defaultdict(list)
        for side_id, row in self.rows.items() if self.rows.keys() & names != {*names} else ():
            path = Path(plain_name(str(row.get("audio") or row.get("features"))))
            for parts in {path.parts, (*path.parent.parts, path.stem)}:
                for tail in {"/".join(parts[-depth:]) for depth in range(1, 5)}:
                    by_file[tail].append(side_id)
        found = {
            name: [name] if name in self.rows else by_file["/".join(re.split(r"[/\\]", name)[-4:])] for name in names
        }
        return {name: ids[0] for name, ids in found.items() if len(ids) == 1}

    def add_trials(self, path: Path, condition: str = "trials") -> Protocol:
        """Add a list whose columns name sides or their files. A speaker's name enrols on their untested sides."""
        table, by_speaker = read_trial_table(path), defaultdict(list)
        for side_id, row in self.rows.items():
            by_speaker[row.get("speaker")].append(side_id)
        models, sides = table.frame["model"], table.frame["side"]
        tested = sides.replace_strict(self.sides_named(sides.unique()), default=None, return_dtype=pl.String)
        table.reject(tested.is_null(), "{!r} names no side of the source, or more than one", sides)
        is_tested, names = set(tested.unique()), models.unique(maintain_order=True)
        enrolments = {name: tuple(side for side in by_speaker[name] if side not in is_tested) for name in names}
        by_side = self.sides_named(name for name in names if name in self.rows or not enrolments[name])
        enrolments |= {name: (side,) for name, side in by_side.items()}
        unknown = models.is_in([name for name, enrolled in enrolments.items() if not enrolled])
        table.reject(unknown, "{!r} names neither one side nor a speaker with sides that are not tested", models)
        self.conditions[condition].append(protocol := Protocol(enrolments, table.frame.with_columns(side=tested)))
        return protocol

    def account_for_files(self, others: Iterable[Path] = ()) -> None:
        """Name each file that neither a side nor a list, nor any of the `others`, stands for."""
        paths = [row[kind] for row in self.rows.values() for kind in INPUTS if kind in row]
        paths += [*self.lists, *self.word_files, *others, self.lexicon]
        used, unread = {os.path.normpath(path) for path in paths if path}, []
        for path in dict.fromkeys(self.files):
            if os.path.normpath(path) in used:
                continue
            if (suffix := plain_suffix(path)) in WORD_SUFFIXES and holds_words(path):
                self.leave_out("files of word times that no side uses", [path])
            elif _DOCUMENT.fullmatch(suffix) or path.name.upper().startswith(("README", "LICEN")):
                unread.append(path.name)
            else:
                self.leave_out(_unused_reason(suffix), [path])
        if unread:
            self.notes.append(f"Not read, as they are no side's recordings or words: {counted(unread)}")


def text_cell(text: object) -> str | None:
    """A transcript on one line. NeMo writes "-" where it has none."""
    return " ".join(str(text).split()) if text is not None and re.search(r"\w", str(text)) else None


def texts_by_id(path: Path) -> dict[str, str | None]:
    """From lines of an id and its words, as Kaldi and LibriSpeech have them."""
    lines = (line.split(maxsplit=1) for _, line in read_lines(path))
    return {name: text_cell("".join(text)) for name, *text in lines}


def _unused_reason(suffix: str) -> str:
    is_recording = suffix in AUDIO_SUFFIXES or suffix in FEATURE_SUFFIXES
    return "recordings that no side uses" if is_recording else "files that are not recordings, word times or lists"


def counted(names: list[str]) -> str:
    """How many names there are, and the first of them."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return f"{len(names):,} ({', '.join(names[:_NAMED])}{more})"


def found_near(file: str, folder: Path) -> Path:
    """A list's paths start from where its recipe runs: the list's folder, one above it, or the current one."""
    file = os.path.expanduser(file)  # noqa: PTH111
    places = (located(each, file) for each in (folder, *folder.parents, Path.cwd()))
    return next(filter(os.path.exists, places), Path.cwd() / file)


def linked_speakers(links: pl.DataFrame) -> dict[str, str]:
    """Each side's speaker, from pairs of a `model` and a `side` of theirs. A speaker has their first model's name."""
    if links.is_empty():
        return {}
    models, model_of = np.unique(links["model"].to_numpy(), return_inverse=True)
    sides, side_of = np.unique(links["side"].to_numpy(), return_inverse=True)
    size = len(models) + len(sides)
    _, groups = connected_components(coo_array((np.ones(len(links)), (model_of, side_of + len(models))), (size, size)))
    _, firsts = np.unique(groups, return_index=True)
    return dict(zip(sides, models[firsts[groups[len(models) :]]], strict=True))


def name_parts(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def set_named(name: str) -> str:
    """The set that a name such as `train-clean-100` or `dev_enroll` speaks of, or ""."""
    return next((set_name for set_name, words in _SET_WORDS.items() if words & {*name_parts(name)}), "")


def files_under(folder: Path) -> list[Path]:
    """Every file that is not hidden, sorted. Links to folders are followed, once each."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot be listed: {error.strerror}", error.filename)

    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        if len(files) > MAX_FILES:
            raise InputError(f"holds more than the limit of {MAX_FILES:,} files", folder)
    return files
