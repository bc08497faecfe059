"""NIST's lists: models in .trn files, trials in .ndx files, and keys."""

import re
from collections import defaultdict
from pathlib import Path

import polars as pl

from kwfast.corpus.corpus import Protocol
from kwfast.corpus.digests import content_digest
from kwfast.corpus.reading import group_enrolments
from kwfast.corpus.sources.draft import Draft, linked_speakers, name_parts
from kwfast.errors import InputError
from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.nist import nist_sides, read_models
from kwfast.formats.tables import read_table
from kwfast.formats.text import MAX_LINES, plain_name, plain_suffix
from kwfast.formats.trials import SEGMENT_NAMES, holds_channels, read_trial_table, read_trials

_PAIR = ["model", "side"]
_TRIAL = [*_PAIR, "is_target"]
_HEADER_COLUMNS = ["segment", "language", "speech_type", "channel_type"]  # of SRE08's header_info
_TABLE_WORDS = {"model", "segment", "header", "speaker"}  # in the paths of tables that hold no trials
_TABLE_SUFFIXES = (".key", ".csv", ".tsv", ".txt")
_INFORMATION = [*_HEADER_COLUMNS[1:], "gender"]


def read_nist(source: Path, files: list[Path]) -> Draft:
    """Each .ndx file is a condition. Lists with `dev` or `background` in their path give those sets; others, eval.

    The lists name no speakers, so a speaker is a group of models and sides that target trials connect.
    """

    def words_of(path: Path) -> list[str]:
        return name_parts(str(path.relative_to(source).with_suffix("")))

    def set_of(path: Path) -> str:
        return next((name for name in ("background", "dev") if name in words_of(path)), "eval")

    models = {path: read_models(path) for path in files if plain_suffix(path) == ".trn"}
    keys = [path for path in files if _is_key(path, source)]
    labels = _labels(keys)
    draft, sets, genders = Draft(), dict[str, str](), dict[str, str]()
    links = [labels.filter("is_target").select(_PAIR)]
    for path, frame in models.items():
        if set_of(path) == "background":
            sets |= dict.fromkeys(frame["side"], "background")
            links.append(frame)
    indexes, tried = [path for path in files if plain_suffix(path) == ".ndx"] or keys, []
    draft.lists |= {*models, *keys, *indexes}
    for path in indexes:
        table = read_trial_table(path)
        lists = [each for each in models if set_of(each) == set_of(path)]
        lists = [each for each in lists if name_parts(each.stem)[:1] == name_parts(path.stem)[:1]] or lists
        enrolments = _enrolments({each: models[each] for each in lists}, table.frame["model"])
        table.reject_unknown("model", list(enrolments), "the model {!r} is in no .trn file")
        trials = table.frame
        tried.append(trials.select(_PAIR))
        keyed = tried[-1].join(labels, on=_PAIR, how="left", maintain_order="left")
        protocol = Protocol(enrolments, keyed.select(each for each in keyed if each.name in _TRIAL or each.count()))
        links.append(pairs := protocol.enrolment_pairs())
        for side in [*pairs["side"], *trials["side"].unique()]:
            if sets.setdefault(side, set_of(path)) != set_of(path):
                raise InputError(f"the side {side!r} is in two sets: {set_of(path)} and {sets[side]}", path)
        if "gender" in trials.columns:
            of_model = dict(trials.select("model", "gender").unique(maintain_order=True).iter_rows())
            genders |= dict(trials.select("side", "gender").unique(maintain_order=True).iter_rows())
            genders |= {side: of_model[model] for model, side in pairs.iter_rows()}
        name = "-".join(word for word in name_parts(path.stem) if word not in ("dev", "eval", "key")) or "trials"
        draft.conditions[name].append(protocol)

    if tried:
        untried = labels.join(pl.concat(tried), on=_PAIR, how="anti")
        draft.leave_out("trials of a key that are in no .ndx file", untried["model"] + " " + untried["side"])
    listed = [side for frame in models.values() for side in frame["side"]]
    draft.leave_out("segments in .trn files whose models have no trials", sorted({*listed} - sets.keys()))
    information = _segment_information(draft, source, files)
    speakers, audio = linked_speakers(pl.concat(links)), defaultdict(list)
    for path in files:
        if path.suffix.lower() in AUDIO_SUFFIXES:
            audio[plain_name(path.stem).lower()].append(path)
    for side, set_name in sets.items():
        segment, _, channel = side.partition(":")
        first, *copies = audio[segment] or [source / f"{segment}.sph"]
        if different := [copy for copy in copies if content_digest(copy) != content_digest(first)]:
            raise InputError(f"the segment {segment!r} could be {first} or {different[0]}", source)
        unlinked = side if set_name == "dev" else ""  # a dev side needs a speaker, so it counts as one of its own
        speaker = speakers.get(side, unlinked) if keys or set_name == "background" else ""
        cells = information.get(segment, {}) | information.get(side, {}) | {"channel": channel.upper()}
        cells |= {"gender": genders[side]} if side in genders else {}
        draft.lists.update(copies)
        draft.add(side, source, audio=str(first), speaker=speaker, set=set_name, **cells)
    return draft


def _is_key(path: Path, source: Path) -> bool:
    words = name_parts(str(path.relative_to(source)))
    named = path.suffix.lower() == ".key" or (bool({"key", "keys"} & {*words}) and "readme" not in words)
    return named and plain_suffix(path) in _TABLE_SUFFIXES and not _TABLE_WORDS & {*words}


def _segment_information(draft: Draft, source: Path, files: list[Path]) -> dict[str, dict[str, str]]:
    """What header tables and segment keys say, by segment or by `segment:channel`."""
    information = defaultdict[str, dict[str, str]](dict)
    for path in files:
        words = {*name_parts(str(path.relative_to(source)))}
        if path in draft.lists or not words & {*_TABLE_WORDS, "info"} or plain_suffix(path) not in _TABLE_SUFFIXES:
            continue
        names = [*SEGMENT_NAMES, "file", "filename", "file_name"]
        try:
            table = read_table(path, [names, _INFORMATION], header_optional="header" in words, most_rows=MAX_LINES)
        except InputError:
            if "header" in words and plain_suffix(path) != ".txt":
                raise
            continue  # it is named among the files that were not read
        frame = table.frame
        if not table.has_header:
            if frame.width != len(_HEADER_COLUMNS):
                continue
            frame = frame.rename(dict(zip(frame.columns, _HEADER_COLUMNS, strict=True)))
        draft.lists.add(path)
        channels = frame["channel"] if "channel" in frame and holds_channels(frame["channel"]) else None
        sides = nist_sides(frame[next(name for name in names if name in frame)], channels)
        for name in [name for name in _INFORMATION if name in frame]:
            for side, value in zip(sides, frame[name], strict=True):
                if side and value:  # a microphone may have its number, as in mic-05
                    information[side][name] = re.sub(r"(?i)^mic\W?\d+$", "mic", value)
    return information


def _labels(keys: list[Path]) -> pl.DataFrame:
    """Each trial's label, and the flags that say which of NIST's common conditions it is in."""
    labels = pl.DataFrame(schema={"model": pl.String, "side": pl.String, "is_target": pl.Boolean})
    for path in keys:
        key = read_trials(path).drop_nulls("is_target")
        labels = pl.concat([labels, key], how="diagonal").unique(_TRIAL, keep="first", maintain_order=True)
        if len(repeated := labels.filter(labels.select(_PAIR).is_duplicated())):
            model, side = repeated.select(_PAIR).row(0)
            raise InputError(f"the trial of {model!r} and {side!r} has another label in another key", path)
    return labels


def _enrolments(lists: dict[Path, pl.DataFrame], tried: pl.Series) -> dict[str, tuple[str, ...]]:
    enrolments: dict[str, tuple[str, ...]] = {}
    for path, frame in lists.items():
        for model, sides in group_enrolments(frame.filter(pl.col("model").is_in(tried.implode()))).items():
            if enrolments.setdefault(model, sides) != sides:
                raise InputError(f"the model {model!r} has other segments in another .trn file", path)
    return enrolments
