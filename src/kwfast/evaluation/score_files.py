"""Judging a score file against a key. Trials are matched by id, never by row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kwfast.corpus.reading import read_side_table
from kwfast.errors import InputError, suggestion
from kwfast.evaluation.breakdown import Result, assess, assess_groups
from kwfast.evaluation.metrics import SRE08_COSTS, Costs
from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.features import FEATURE_SUFFIXES
from kwfast.formats.scores import read_scores
from kwfast.formats.tables import GROUPING_BYTES, column_name
from kwfast.formats.text import PathLike, require_memory
from kwfast.formats.trials import read_trials

IDS = ("model", "side")
_SUFFIX = rf"(?i)\.({'|'.join(suffix[1:] for suffix in (*AUDIO_SUFFIXES, *FEATURE_SUFFIXES))})$"
_NAMED = 10  # how many missing trials an error lists


@dataclass(frozen=True)
class Evaluation:
    column: str
    overall: Result
    by: dict[str, dict[str, Result]]  # by column, then by value
    ignored: int  # scored trials that the key does not label


def evaluate_file(
    path: PathLike,
    key_path: PathLike,
    *,
    column: str | None = None,
    by: Sequence[str] = (),
    sides_path: PathLike | None = None,
    costs: Costs = SRE08_COSTS,
) -> Evaluation:
    """Judge a column, by default `llr` or the only one, on all labelled trials.

    `by` names columns of the key, or of the sides.tsv at `sides_path`, where a trial takes its test side's value.
    That file's speakers give intervals.
    """
    key = read_key(key_path)
    if key["is_target"].n_unique() < 2:
        raise InputError("needs both target and non-target trials for error rates", key_path)
    sides = key.select("side").clear() if sides_path is None else read_side_table(sides_path, ["side"]).frame
    by, known = [column_name(name) for name in by], [*key.columns, *sides.columns]
    for name in by:
        if name not in known:
            raise InputError(
                f"neither the key nor --sides has a column {name!r}{suggestion(name, dict.fromkeys(known))}"
            )
    if sides_path is not None and not (listed := key["side"].is_in(sides["side"].implode())).all():
        raise InputError(f"does not list the test side {key['side'].filter(~listed)[0]!r}", sides_path)

    def of_test_side(name: str) -> pl.Series:
        return key["side"].replace_strict(sides["side"], sides[name]).alias(name)

    scores = read_scores(path)
    columns = main_columns(scores) if column is None else [column_name(column)]
    if len(columns) > 1:
        raise InputError(f"has no llr, and several other scores: choose from {', '.join(columns)} with --column", path)
    trials = key.select("is_target", score=scores_of(key, scores, columns, path).to_series())
    ignored = len(scores) - len(key)
    del scores
    if "speaker" in sides.columns:
        trials = trials.hstack(_speakers(key, of_test_side("speaker")))
    groups = {name: key[name] if name in key.columns else of_test_side(name) for name in by}
    results = {name: assess_groups(trials, "score", values, costs) for name, values in groups.items()}
    return Evaluation(columns[0], assess(trials, "score", costs), results, ignored)


def score_columns(scores: pl.DataFrame) -> list[str]:
    return [name for name in scores.columns if name not in IDS]


def main_columns(scores: pl.DataFrame) -> list[str]:
    """The fused `llr` of one of kwfast's own files, or else every score column."""
    return ["llr"] if "llr" in scores.columns else score_columns(scores)


def read_key(path: PathLike) -> pl.DataFrame:
    """The trials of a list that have a label."""
    key = read_trials(path)
    if key["is_target"].null_count() == len(key):
        raise InputError("labels no trial as a target or a non-target", path)
    return key.drop_nulls("is_target")


def scores_of(trials: pl.DataFrame, scores: pl.DataFrame, columns: list[str], path: PathLike) -> pl.DataFrame:
    """These columns of a score file, in the order of `trials`. It may hold more trials, but none may be missing."""
    for name in columns:
        if name not in score_columns(scores):
            raise InputError(f"has no score column {name!r}{suggestion(name, score_columns(scores))}", path)
    if trials.is_empty():
        raise InputError("has no trials", path)
    if trials.select(IDS).equals(scores.select(IDS)):
        return scores[columns]
    require_memory(40 * (len(trials) + len(scores)), path)
    rows = _rows_of(trials, scores)
    if (rows < 0).any():  # tools differ in whether an id keeps its file's suffix
        require_memory(GROUPING_BYTES * (len(trials) + len(scores)), path)
        bare = [table.select(pl.col(IDS).str.replace(_SUFFIX, "")) for table in (trials, scores)]
        if not any(table.is_duplicated().any() for table in bare):
            rows = _rows_of(*bare)
    if len(missing := np.flatnonzero(rows < 0)):
        named = [f"  {model} {side}" for model, side in trials.select(IDS)[missing[:_NAMED]].rows()]
        more = [f"  and {len(missing) - _NAMED:,} more"] if len(missing) > _NAMED else []
        if len(missing) == len(trials):
            more += [f"Its own trials look like this: {model} {side}" for model, side in scores.select(IDS)[:1].rows()]
        raise InputError("\n".join([f"lacks {len(missing):,} of the {len(trials):,} trials:", *named, *more]), path)
    return scores[columns][rows]


def _rows_of(trials: pl.DataFrame, scores: pl.DataFrame) -> np.ndarray:
    """Each trial's row of `scores`, or -1."""
    # Sorting a number for each trial takes a fraction of the time and memory of joining on the ids themselves.
    models, sides = (pl.Enum(trials[name].unique()) for name in IDS)
    wanted, given = (_pair_numbers(table, models, sides) for table in (trials, scores))
    rows, order = np.full(len(wanted), -1), np.argsort(wanted)
    given_order = np.argsort(given)
    wanted, given = wanted[order], given[given_order]
    places = np.searchsorted(wanted[:-1], given)
    matched = wanted[places] == given
    rows[order[places[matched]]] = given_order[matched]
    return rows


def _pair_numbers(table: pl.DataFrame, models: pl.Enum, sides: pl.Enum) -> np.ndarray:
    """One number for each pair of a model and a side, or -1 if either is not among those given."""
    model, side = table["model"].cast(models, strict=False), table["side"].cast(sides, strict=False)
    return (model.to_physical().cast(pl.Int64) * len(sides.categories) + side.to_physical()).fill_null(-1).to_numpy()


def _speakers(key: pl.DataFrame, test_speakers: pl.Series) -> pl.DataFrame:
    """Each trial's two speakers. A model's is that of its targets; a model without any counts as a further speaker."""
    own = pl.col("test_speaker").filter("is_target").first().over("model").fill_null("model\t" + pl.col("model"))
    return key.with_columns(test_speaker=test_speakers).select("test_speaker", model_speaker=own)
