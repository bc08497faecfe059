"""Trial lists and keys: kwfast's own, Kaldi's, VoxCeleb's and those of NIST's 2008 evaluation."""

from dataclasses import replace

import polars as pl

from kwfast.errors import InputError
from kwfast.formats.nist import nist_sides
from kwfast.formats.problems import Report, refuse
from kwfast.formats.tables import GROUPING_BYTES, Table, column_name, read_table, write_table
from kwfast.formats.text import PathLike, require_memory


def _spellings(*stems: str) -> list[str]:
    return [stem + ending for stem in stems for ending in ("", "id", "_id", "-id")]


MODEL_NAMES = _spellings("model", "enrol", "enroll", "enrolment", "enrollment")
SEGMENT_NAMES = _spellings("segment", "seg")
SIDE_NAMES = _spellings("side", "test", "utterance", "utt", "probe")
LABEL_NAMES = ["label", "is_target", "target", "key", "targettype", "target_type", "trial_type", "trialtype", "truth"]
LABELS = {
    **dict.fromkeys(["target", "tgt", "tar", "true", "1", "1.0"], True),
    **dict.fromkeys(
        ["nontarget", "non-target", "non", "imp", "impostor", "imposter", "false", "0", "0.0", "-1"], False
    ),
}


def read_trials(path: PathLike) -> pl.DataFrame:
    """The columns `model`, `side`, `is_target` (null where blind) and any others, as text. A repeat is kept once."""
    return read_trial_table(path).frame


def read_trial_table(path: PathLike, report: Report = refuse) -> Table:
    """As `read_trials`, with each trial's line."""
    table = read_pairs(path, report)
    if not table.has_header:
        table = _name_by_position(table)
    others = table.frame.drop("model", "side")
    named = [name for name in LABEL_NAMES if name in others.columns]
    worded = [column.name for column in others if column.head(1000).str.contains("(?i)^non-?target$").any()]
    if label := next(iter(named + worded), None):
        cells = table.frame[label]
        meanings = {cell: LABELS.get(cell.lower()) for cell in cells.unique().drop_nulls()}
        is_target = cells.replace_strict(meanings, default=None, return_dtype=pl.Boolean)
        table = replace(table, frame=table.frame.drop(label)).with_columns(is_target=is_target)
        message = "the label {!r} is neither target nor nontarget"
        table = table.reject(is_target.is_null() & cells.is_not_null(), message, cells)
    else:
        table = table.with_columns(is_target=pl.lit(None, pl.Boolean))
    first = ["model", "side", "is_target"]
    table = replace(table, frame=table.frame.select(*first, pl.exclude(first)))
    return distinct_pairs(table, ["is_target"], "label")


def write_trials(path: PathLike, trials: pl.DataFrame) -> None:
    """Write `model`, `side`, a `label` unless all trials are blind, and any other columns."""
    label = trials["is_target"].replace_strict({True: "target", False: "nontarget"}, return_dtype=pl.String)
    trials = trials.with_columns(label).rename({"is_target": "label"})
    write_table(path, trials.drop("label") if label.is_null().all() else trials)


def read_pairs(path: PathLike, report: Report = refuse) -> Table:
    """A table with a row for each model and side. If it has a header, those two columns get these names."""
    table = read_table(path, [MODEL_NAMES, SIDE_NAMES + SEGMENT_NAMES], header_optional=True, report=report)
    if table.frame.is_empty():
        raise InputError("has no rows of a model and a side", path)
    if not table.has_header:
        if table.frame.width < 2:
            raise InputError("needs a model and a side on each line", path)
        return table
    frame = table.frame

    def first(names: list[str]) -> str | None:
        return next((name for name in names if name in frame.columns), None)

    segment, channel = first(SEGMENT_NAMES), first(["channel", "side", "segment_side"])
    if segment and channel and holds_channels(frame[channel]):
        frame = frame.drop(segment, channel).with_columns(side=nist_sides(frame[segment], frame[channel]))
    names = {str(first(MODEL_NAMES)): "model", str(first(SIDE_NAMES + SEGMENT_NAMES)): "side"}
    return replace(table, frame=frame.rename(names))


def holds_channels(column: pl.Series) -> bool:
    return not column.is_empty() and bool(column.is_in(["a", "b", "A", "B"]).fill_null(False).all())


def holds_labels(column: pl.Series) -> bool:
    """Whether most of a column's first cells are labels."""
    top = column.head(1000)
    return 2 * top.str.to_lowercase().is_in(list(LABELS)).sum() > len(top)


def _name_by_position(table: Table) -> Table:
    columns = table.frame.get_columns()
    if len(columns) == 2:
        named = {"model": columns[0], "side": columns[1]}
    elif len(columns) > 3 and holds_channels(columns[2].tail(max(len(columns[2]) - 1, 1))):  # NIST's key
        names = [f"column_{flag.name}" for flag in columns[4:]]
        if not holds_channels(columns[2].head(1)):  # a header in words of its own
            table, given = (
                table.filter(table.lines > table.lines[0]),
                [column_name(flag[0] or "") for flag in columns[4:]],
            )
            names = given if len({*given} - {"", "model", "side", "is_target", *LABEL_NAMES}) == len(given) else names
        model, segment, channel, label, *flags = table.frame.get_columns()
        named = {"model": model, "side": nist_sides(segment, channel), "label": label}
        named |= dict(zip(names, flags, strict=True))
    elif columns[1].is_in(["m", "f", "M", "F"]).all() and not holds_labels(columns[2]):  # NIST's index
        named = {"model": columns[0], "side": nist_sides(*columns[2:4]), "gender": columns[1].str.to_lowercase()}
    else:
        label_first = holds_labels(columns[0]) and not holds_labels(columns[2])  # VoxCeleb's order, not Kaldi's
        names = ["label", "model", "side"] if label_first else ["model", "side", "label"]
        named = dict(zip(names, columns, strict=False)) | {f"column_{other.name}": other for other in columns[3:]}
    return replace(table, frame=pl.DataFrame(named))


def distinct_pairs(table: Table, values: list[str], what: str) -> Table:
    """Reject rows that lack a model or a side, or that repeat a pair with other values. Drop plain repeats."""
    table = table.reject(table.frame["model"].is_null() | table.frame["side"].is_null(), "needs a model and a side")
    hashes = table.frame.select("model", "side").hash_rows().sort()  # far cheaper than comparing the ids
    if hashes.n_unique() == len(hashes):
        return table
    require_memory(GROUPING_BYTES * len(hashes), table.path)
    table = table.filter(table.frame.select(pl.struct("model", "side", *values).is_first_distinct()).to_series())
    first = table.first_lines("model", "side")
    message = f"the trial of {{!r}} and {{!r}} has another {what} on line {{}}"
    return table.reject(first != table.lines, message, table.frame["model"], table.frame["side"], first)
