"""Fusing score files, kwfast's own and those of outside systems."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kwfast.backend.fusion import BilinearFusion
from kwfast.corpus.corpus import Corpus
from kwfast.errors import InputError, suggestion
from kwfast.evaluation.score_files import IDS, main_columns, read_key, score_columns, scores_of
from kwfast.formats.scores import read_scores
from kwfast.formats.tables import column_name
from kwfast.formats.text import PathLike
from kwfast.scoring.trial_classes import Information, Scheme, common_value, trial_classes


@dataclass(frozen=True)
class SideInformation:
    """What a corpus knows of the trials in score files. Without a `condition`, the models' names must settle it."""

    corpus: Corpus
    scheme: Scheme = ()
    condition: str | None = None

    def __post_init__(self) -> None:
        if self.condition is not None and self.condition not in (conditions := self.corpus.conditions):
            raise InputError(f"the corpus has no condition {self.condition!r}{suggestion(self.condition, conditions)}")
        known = sorted({name for entry in self.corpus.entries.values() for name in entry.side.information})
        for column in () if isinstance(self.scheme, str) else self.scheme:
            if column not in known:
                raise InputError(f"the corpus has no side information {column!r}{suggestion(column, known)}")

    def classes(self, trials: pl.DataFrame) -> np.ndarray:
        (models, model_index), (sides, side_index) = (_numbered(trials[name]) for name in IDS)
        enrolled = self._enrolled(models, self.sets(trials))
        return trial_classes(self.scheme, enrolled, list(map(self._information, sides)), model_index, side_index)

    def sexes(self, trials: pl.DataFrame) -> pl.Series:
        """The gender of each trial's model."""
        models, index = _numbered(trials["model"])
        genders = [common_value(sides, "gender") for sides in self._enrolled(models, self.sets(trials))]
        for model, gender in zip(models, genders, strict=True):
            if gender not in ("f", "m"):
                raise InputError(f"a submission needs each model's gender, and that of {model!r} is {gender}")
        return pl.Series(genders).gather(index)

    def sets(self, trials: pl.DataFrame) -> set[str]:
        """The sets that the test sides belong to."""
        sides = set(trials["side"].unique())
        if unknown := sides - self.corpus.entries.keys():
            raise InputError(f"the corpus has no side {min(unknown)!r}")
        return {self.corpus.entries[side].set for side in sides}

    def _enrolled(self, models: list[str], sets: set[str]) -> list[list[Information]]:
        """Conditions, and sets too, may each have a model of the same name."""
        fitting = {
            tuple(protocol.enrolments[model] for model in models)
            for condition, protocols in self.corpus.conditions.items()
            for name, protocol in protocols.items()
            if self.condition in (None, condition) and name in sets and protocol.enrolments.keys() >= set(models)
        }
        if not fitting:
            raise InputError(f"no list of the corpus enrols all the scored models, such as {models[0]!r}")
        if len(fitting) > 1:
            raise InputError(f"several conditions enrol models such as {models[0]!r}; name one with --condition")
        return [list(map(self._information, sides)) for sides in fitting.pop()]

    def _information(self, side: str) -> Information:
        return self.corpus.entries[side].side.information


def fuse_files(
    paths: Sequence[PathLike],
    dev_paths: Sequence[PathLike],
    key_path: PathLike,
    *,
    columns: Sequence[str] = (),
    information: SideInformation | None = None,
) -> tuple[pl.DataFrame, list[tuple[str, float]]]:
    """Train on `dev_paths` and their key, and fuse the trials of the first of `paths`; both list each system's file.

    A file gives those of `columns` that it has, or else its `llr`, or else all its columns. Returns the table of
    model, side and llr, and each system's weight, pooled over the classes.
    """
    if not paths or len(paths) != len(dev_paths):
        raise InputError(f"each system needs a file to fuse and a dev file, not {len(paths)} and {len(dev_paths)}")
    key = read_key(key_path)
    if information and "eval" in information.sets(key):
        raise InputError("tests sides of the corpus's eval set, and nothing is fitted on those", key_path)

    trials, columns = None, [column_name(name) for name in columns]
    systems: list[str] = []
    seen: list[str] = []
    dev_scores, scores = [], []
    for path, dev_path in zip(paths, dev_paths, strict=True):
        dev_table, table = read_scores(dev_path), read_scores(path)
        trials = table.select(IDS) if trials is None else trials
        seen += score_columns(dev_table)
        chosen = [name for name in score_columns(dev_table) if name in columns] or main_columns(dev_table)
        dev_scores.append(scores_of(key, dev_table, chosen, dev_path).to_numpy())
        scores.append(scores_of(trials, table, chosen, path).to_numpy())
        systems += [f"{name} of {path}, trained on {dev_path}" for name in chosen]
    for name in columns:
        if name not in seen:
            raise InputError(f"no dev file has a score column {name!r}{suggestion(name, seen)}")

    assert trials is not None
    dev_classes, classes = (information.classes(each) if information else None for each in (key, trials))
    fusion = BilinearFusion.fit(np.hstack(dev_scores), key["is_target"], dev_classes, speakers=_model_speakers(key))
    weights, _ = fusion.terms(np.ones(len(systems), bool))
    fused = trials.with_columns(llr=fusion.apply(np.hstack(scores), classes))
    return fused, list(zip(systems, weights.tolist(), strict=True))


def _model_speakers(key: pl.DataFrame) -> np.ndarray:
    """A number for the speaker of each trial's model: models that target trials link are one speaker."""
    (models, model_index), (sides, side_index) = (_numbered(key[name]) for name in IDS)
    is_target, size = key["is_target"].to_numpy(), len(models) + len(sides)
    links = coo_array(
        (is_target[is_target], (model_index[is_target], len(models) + side_index[is_target])), (size, size)
    )
    return connected_components(links, directed=False)[1][model_index]


def _numbered(ids: pl.Series) -> tuple[list[str], np.ndarray]:
    distinct = ids.unique().sort()
    return distinct.to_list(), ids.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp)
