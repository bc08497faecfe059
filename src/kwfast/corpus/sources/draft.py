"""What a source says about a corpus, before the missing sets and trials are made."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from kwfast.corpus.corpus import Protocol
from kwfast.errors import InputError
from kwfast.formats.trials import read_trial_table

MAX_FILES = 10_000_000

_SET_WORDS = {
    "dev": {"dev", "development", "valid", "validation"},
    "eval": {"eval", "evaluation", "test", "enroll", "enrol"},
    "background": {"background", "train", "training"},
}


@dataclass
class Draft:
    rows: dict[str, dict[str, Any]] = field(default_factory=dict)  # of sides.tsv by id, with absolute paths
    conditions: dict[str, list[Protocol]] = field(default_factory=lambda: defaultdict(list))  # not yet cut by set
    word_files: list[Path] = field(default_factory=list)  # each with many sides' words
    aliases: dict[str, list[tuple[str, int | None]]] = field(default_factory=dict)  # see WordFinder.find
    lexicon: Path | None = None

    def add(self, side_id: str, origin: Path, **cells: Any) -> None:
        """Add a side. The same row twice is one side."""
        row = {name: value for name, value in {"side": side_id, **cells}.items() if value not in (None, "")}
        if (other := self.rows.setdefault(side_id, row)) != row:
            name = next(name for name in other | row if other.get(name) != row.get(name))
            cause = f"its {name} is {other.get(name)!r} and {row.get(name)!r}"
            raise InputError(f"the side {side_id!r} is there twice: {cause}", origin)

    def add_trials(self, path: Path, condition: str = "trials") -> None:
        """Add a list whose columns name sides or their files. A speaker's name enrols on their untested sides."""
        table = read_trial_table(path)
        by_file, by_speaker = defaultdict(list), defaultdict(list)
        for side_id, row in self.rows.items():
            by_speaker[row.get("speaker")].append(side_id)
            parts = Path(composed(str(row.get("audio") or row.get("features")))).parts
            for depth in range(1, 5):
                by_file["/".join(parts[-depth:])].append(side_id)

        def sides_named(names: Iterable[str]) -> dict[str, str]:
            found = {name: [name] if name in self.rows else by_file["/".join(name.split("/")[-4:])] for name in names}
            return {name: ids[0] for name, ids in found.items() if len(ids) == 1}

        models, sides = table.frame["model"], table.frame["side"]
        tested = sides.replace_strict(sides_named(sides.unique()), default=None, return_dtype=pl.String)
        table.reject(tested.is_null(), "{!r} names no side of the source, or more than one", sides)
        is_tested, names = set(tested.unique()), models.unique(maintain_order=True)
        enrolments = {name: tuple(side for side in by_speaker[name] if side not in is_tested) for name in names}
        enrolments |= {name: (side,) for name, side in sides_named(names).items()}
        unknown = models.is_in([name for name, enrolled in enrolments.items() if not enrolled])
        table.reject(unknown, "{!r} names neither one side nor a speaker with sides that are not tested", models)
        self.conditions[condition].append(Protocol(enrolments, table.frame.with_columns(side=tested)))


def composed(name: str) -> str:
    """A name from the file system as tables hold it."""
    return unicodedata.normalize("NFC", name).strip()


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
