"""Removing a speaker's bytes from watch-lists and from the folders of runs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from kwfast.casework import model, watchlist
from kwfast.errors import InputError
from kwfast.formats.atomic import replacing
from kwfast.formats.tables import read_table, write_table
from kwfast.formats.text import PathLike, read_text
from kwfast.pipeline.workspace import workspace
from kwfast.store.files import kind_of
from kwfast.store.index import INDEX, Index, prune, read_index, write_index
from kwfast.store.records import read_record


@dataclass
class Forgotten:
    """Where the speaker was removed, and the models that were trained on them. Those must be retrained without."""

    removed_from: list[Path] = field(default_factory=list)
    retrain: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class _Known:
    digests: np.ndarray


@dataclass(frozen=True)
class _Engine:
    known: _Known


@dataclass(frozen=True)
class _ModelOutline:
    """As much of a model's file as says which recordings it holds."""

    engine: _Engine


def forget(speaker: str, paths: PathLike | Iterable[PathLike]) -> Forgotten:
    """Remove a speaker from watch-lists, and from the stores, caches and score tables in the folders of runs.

    `speaker` is their name in a list, or their id in the corpus. A folder's own lists and models are included; other
    models among `paths` are only checked. The user's corpus and recordings are never touched.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    folders = [path.parent if (path / INDEX).exists() else path for path in given if path.is_dir()]
    files = {path: kind_of(path) for path in given if not path.is_dir()}
    for path in (path for path, kind in files.items() if kind not in (model.KIND, watchlist.KIND)):
        raise InputError("is not a watch-list, a model or the folder of a run", path)
    files |= {path: kind_of(path) for folder in folders for path in sorted(folder.iterdir()) if path.is_file()}

    done, recordings = Forgotten(), set()
    for path in [path for path, kind in files.items() if kind == watchlist.KIND]:
        listed = watchlist.WatchList(path)
        files[listed.model_path] = model.KIND
        if speaker in listed:
            recordings.update(listed.speaker(speaker).enrolments.samples.recordings.values.tolist())
            listed.forget(speaker)
            done.removed_from.append(path)
    for folder in (folder for folder in folders if (folder / ".lock").exists() or (folder / "store" / INDEX).exists()):
        recordings |= _forget_in_run(folder, speaker, done)
    if not done.removed_from:
        raise InputError(f"no speaker {speaker!r} is in {', '.join(map(str, given))}")
    for path in (path for path, kind in files.items() if kind == model.KIND):
        if recordings.intersection(read_record(path, model.KIND, _ModelOutline).engine.known.digests.tolist()):
            done.retrain.append(path)
    done.retrain = list({path.resolve(): path for path in done.retrain}.values())
    return done


def _forget_in_run(folder: Path, speaker: str, done: Forgotten) -> set[str]:
    """Returns the digests of the speaker's recordings. Work that no index accounts for might be theirs, so it goes."""
    with workspace(folder) as space:
        space.stages.keep_only(())
        if not (space.store / INDEX).exists():
            space.features.keep_only(())
            prune(space.store, [], set())
            done.removed_from.append(folder)
            return set()
        index = read_index(space.store)
        own = {id: side for id, side in index.sides.items() if speaker and side.speaker == speaker}
        rest = index.without(set(own))
        if own:
            _drop_trials(folder, index, set(own))
            done.removed_from.append(folder)
        if any(side.set == "background" for side in own.values()):
            done.retrain += [path for path in sorted(folder.glob("model*.h5")) if kind_of(path) == model.KIND]
        space.features.keep_only({key for side in rest.sides.values() for key in side.features})
        write_index(space.store, rest)  # last, so that a call that is cut short can be repeated
        return {side.recording for side in own.values()}


def _drop_trials(folder: Path, index: Index, sides: set[str]) -> None:
    ids = {"side": list(sides), "model": [name for side in sides for name in index.sides[side].models]}
    for path in [*folder.glob("scores/*.tsv"), *folder.glob("fusions/*.tsv"), *folder.glob("skipped.tsv")]:
        table = read_table(path).frame
        theirs = [pl.col(column).is_in(names) for column, names in ids.items() if column in table.columns]
        if theirs and len(kept := table.filter(~pl.any_horizontal(theirs))) < len(table):
            write_table(path, kept)
    segments, models = {side.lower() for side in sides}, set(ids["model"])
    for path in folder.glob("fusions/*.txt"):
        rows = (line.split() for line in read_text(path).splitlines())
        others = [
            row
            for row in rows
            if row[4] not in models and not segments & {row[5].lower(), f"{row[5]}:{row[6]}".lower()}
        ]
        with replacing(path) as temporary:
            temporary.write_text("".join(" ".join(row) + "\n" for row in others), encoding="utf-8")
