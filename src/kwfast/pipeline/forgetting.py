"""Removing a speaker's bytes from watch-lists and from the folders of runs."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from kwfast.api.list_file import ListFile
from kwfast.api.model import load, speaker_mark
from kwfast.errors import InputError, KwfastError
from kwfast.formats.atomic import unfinished
from kwfast.formats.tables import read_table, write_table
from kwfast.formats.text import PathLike, read_text
from kwfast.pipeline.folder import WorkFolder
from kwfast.scoring.voiceprints import recordings_in
from kwfast.store.index import INDEX, Index, prune, write_index
from kwfast.store.ownership import kind_of
from kwfast.store.records import read_outline
from kwfast.store.schema import LIST_FILE, MODEL_FILE


@dataclass
class Forgotten:
    """What `forget` did. The models in `retrain` hold the speaker's voiceprints until they are retrained without."""

    removed_from: list[Path] = field(default_factory=list)
    cleared: list[Path] = field(default_factory=list)  # folders of unfinished work, which names no speakers
    retrain: list[Path] = field(default_factory=list)

    def summary(self) -> list[str]:
        retrain = "was trained on this speaker and still holds their voiceprints: it must be retrained without them."
        return [
            *(f"Removed from {path}" for path in self.removed_from),
            *(f"Deleted the unfinished work in {path}, which might have been theirs" for path in self.cleared),
            *(f"{path} {retrain}" for path in self.retrain),
        ]


def forget(speaker: str, paths: PathLike | Iterable[PathLike]) -> Forgotten:
    """Remove a speaker from watch-lists, and from the stores, caches and score tables in the folders of runs.

    The user's own files are never touched. If anything is left undone, all the rest is done first, and then an error
    names it.

    Parameters
    ----------
    speaker : str
        Their name in a list, or their id in the corpus.
    paths : path or list of paths
        Lists, folders and models. A folder's own lists and models are included; models are only checked.

    Returns
    -------
    Forgotten
        Where they were removed, and the models to `retrain`, which were trained on them.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    folders = [path.parent if (path / INDEX).exists() else path for path in given if path.is_dir()]
    done, failures, kinds = Forgotten(), list[str](), {}
    for folder in folders:
        with _noting(failures):
            _forget_in_folder(WorkFolder(folder), speaker, done, failures)
    for path in [*given, *(path for folder in folders for path in sorted(folder.iterdir()))]:
        with _noting(failures):
            kinds[path] = kind_of(path)
            if path in given and not path.is_dir() and kinds[path] not in (MODEL_FILE, LIST_FILE):
                raise InputError("is not a watch-list, a model or the folder of a run", path)
    for path in [path for path in kinds if kinds[path] == LIST_FILE]:
        with _noting(failures):
            kinds |= dict.fromkeys(_forget_listed(path, speaker, done), MODEL_FILE)
    for path in [path for path in kinds if kinds[path] == MODEL_FILE]:
        with _noting(failures):
            if speaker_mark(speaker) in read_outline(path, MODEL_FILE)["trained_on"]:
                done.retrain.append(path)
    done.retrain = list({path.resolve(): path for path in done.retrain}.values())
    if failures:
        raise InputError("\n".join([f"{speaker!r} may still be in these files:", *failures, *done.summary()]))
    if done == Forgotten():
        raise InputError(f"no speaker {speaker!r} is in {', '.join(map(str, given))}")
    return done


@contextmanager
def _noting(failures: list[str]) -> Iterator[None]:
    try:
        yield
    except (KwfastError, OSError) as error:
        failures.append(f"  {error}")


def _forget_listed(given: Path, speaker: str, done: Forgotten) -> list[Path]:
    """Returns the list's copy of its model, if it has one: a backup of a list has none."""
    with (file := ListFile(given.resolve())).held():
        with file.reading() as tables:
            models = [model for model in [file.model_path(tables.model)] if model.exists()]
            rows = {} if (id := tables.find(speaker)) is None else tables.rows([id], "voiceprint")
        for id, row in rows.items():
            file.update([id], [])
            done.removed_from.append(given)
            recordings = recordings_in(row.voiceprint)  # the model may hold them under another id
            done.retrain += [model for model in models if np.isin(recordings, load(model).known_audio.digests).any()]
    return models


def _forget_in_folder(folder: WorkFolder, speaker: str, done: Forgotten, failures: list[str]) -> None:
    for name in (lock.stem for lock in folder.path.glob("?*.lock")):
        if unfinished(folder.path, name):
            with ListFile(folder.path / name).held():  # which deletes what a killed update of this list left
                pass
    if (folder.path / ".lock").exists() or folder.index():
        with folder.held():
            _forget_in_run(folder, speaker, done, failures)


def _forget_in_run(folder: WorkFolder, speaker: str, done: Forgotten, failures: list[str]) -> None:
    """Work that no index accounts for might be theirs, so it goes too."""
    index, earlier_failures = folder.index() or Index("", {}, {}, {}, [], []), len(failures)
    own = {id for id, side in index.sides.items() if speaker and side.speaker == speaker}
    rest = replace(index, sides={id: side for id, side in index.sides.items() if id not in own})
    features = {key for side in rest.sides.values() for key in side.features}
    if index.model and not own and folder.features.keys() <= features:
        return
    for path in folder.score_files() if own else ():
        with _noting(failures):
            _drop_trials(folder, path, own, {name for side in own for name in index.sides[side].models})
    for cache, kept in ((folder.stages, set[str]()), (folder.features, features)):
        with _noting(failures):
            cache.keep_only(kept)
    prune(folder.store, rest)
    if len(failures) == earlier_failures:  # until then the index keeps their ids, so that the call can be repeated
        if index.model:
            write_index(folder.store, rest)
        (done.removed_from if own else done.cleared).append(folder.path)


def _drop_trials(folder: WorkFolder, path: Path, sides: set[str], models: set[str]) -> None:
    ledger = folder.ledger()
    if path.is_symlink() or not ledger.owns(path):
        if not (sides | models).isdisjoint(re.split(r'[\t\r\n,;" ]+', path.read_text("utf-8", "replace"))):
            raise InputError("names their sides, but kwfast did not write it as it is; edit or delete it", path)
    elif path.suffix == ".tsv":
        table, ids = read_table(path).frame, {"side": list(sides), "model": list(models)}
        theirs = [pl.col(column).is_in(names) for column, names in ids.items() if column in table.columns]
        with ledger.writing(path) as temporary:
            write_table(temporary, table.filter(~pl.any_horizontal(theirs)))
    else:  # a NIST submission, whose fields 4 to 6 are the model, the segment and its channel
        segments, rows = {side.lower() for side in sides}, map(str.split, read_text(path).splitlines())
        kept = [r for r in rows if r[4] not in models and segments.isdisjoint([r[5].lower(), f"{r[5]}:{r[6]}".lower()])]
        with ledger.writing(path) as temporary:
            temporary.write_text("".join(" ".join(row) + "\n" for row in kept), encoding="utf-8", newline="\n")
