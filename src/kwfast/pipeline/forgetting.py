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


@dataclass
class Forgotten:
    """What `forget` did. The models in `retrain` hold the speaker's voiceprints until they are retrained without."""

    removed_from: list[Path] = field(default_factory=list)
    cleared: list[Path] = field(default_factory=list)  # folders of unfinished work, which names no speakers
    retrain: list[Path] = field(default_factory=list)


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

    done = Forgotten()
    for path in [path for path, kind in files.items() if kind == watchlist.KIND]:
        listed = watchlist.WatchList(path)
        files[listed.model_path] = model.KIND
        if speaker in listed:
            recordings = listed.speaker(speaker).enrolments.samples.recordings.values
            if np.isin(recordings, listed.model.engine.known.digests).any():  # perhaps under another name
                done.retrain.append(listed.model_path)
            listed.forget(speaker)
            done.removed_from.append(path)
    for folder in (folder for folder in folders if (folder / ".lock").exists() or (folder / "store" / INDEX).exists()):
        _forget_in_run(folder, speaker, done)
    for path in (path for path, kind in files.items() if kind == model.KIND):
        if model.speaker_mark(speaker) in model.read_outline(path).trained_on:
            done.retrain.append(path)
    done.retrain = list({path.resolve(): path for path in done.retrain}.values())
    if done == Forgotten():
        raise InputError(f"no speaker {speaker!r} is in {', '.join(map(str, given))}")
    return done


def _forget_in_run(folder: Path, speaker: str, done: Forgotten) -> None:
    """Work that no index accounts for might be theirs, so it goes too."""
    with workspace(folder) as space:
        index = read_index(space.store) if (space.store / INDEX).exists() else Index("", {}, {}, {}, [], [])
        own = {id for id, side in index.sides.items() if speaker and side.speaker == speaker}
        rest = index.without(own)
        features = {key for side in rest.sides.values() for key in side.features}
        if own:
            _drop_trials(folder, index, own)
            done.removed_from.append(folder)
        elif not index.model or space.features.keys() - features:
            done.cleared.append(folder)
        else:
            return
        space.stages.keep_only(())
        space.features.keep_only(features)
        if index.model:
            write_index(space.store, rest)  # last, so that a call that is cut short can be repeated
        else:
            prune(space.store, [], set())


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
