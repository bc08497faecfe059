"""NIST's lists: models in .trn files, trials in .ndx files, and keys."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kwfast.corpus.corpus import Protocol
from kwfast.corpus.digests import content_digest
from kwfast.corpus.reading import group_enrolments
from kwfast.corpus.sources.draft import Draft, composed, name_parts
from kwfast.errors import InputError
from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.nist import read_models
from kwfast.formats.text import plain_suffix
from kwfast.formats.trials import read_trial_table, read_trials

_PAIR = ["model", "side"]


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
    for path in [path for path in files if plain_suffix(path) == ".ndx"] or keys:
        table = read_trial_table(path)
        lists = [each for each in models if set_of(each) == set_of(path)]
        lists = [each for each in lists if name_parts(each.stem)[:1] == name_parts(path.stem)[:1]] or lists
        enrolments = _enrolments({each: models[each] for each in lists}, table.frame["model"])
        table.reject_unknown("model", list(enrolments), "the model {!r} is in no .trn file")
        trials = table.frame.drop("is_target").join(labels, on=_PAIR, how="left", maintain_order="left")
        protocol = Protocol(enrolments, trials.select(*_PAIR, "is_target"))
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

    speakers, audio = _speakers(pl.concat(links)), defaultdict(list)
    for path in files:
        if path.suffix.lower() in AUDIO_SUFFIXES:
            audio[composed(path.stem).lower()].append(path)
    for side, set_name in sets.items():
        segment, _, channel = side.partition(":")
        first, *copies = audio[segment] or [source / f"{segment}.sph"]
        if different := [copy for copy in copies if content_digest(copy) != content_digest(first)]:
            raise InputError(f"the segment {segment!r} could be {first} or {different[0]}", source)
        unlinked = side if set_name == "dev" else ""  # a dev side needs a speaker, so it counts as one of its own
        speaker = speakers.get(side, unlinked) if keys or set_name == "background" else ""
        cells = {"channel": channel.upper(), "gender": genders.get(side)}
        draft.add(side, source, audio=str(first), speaker=speaker, set=set_name, **cells)
    return draft


def _is_key(path: Path, source: Path) -> bool:
    words = name_parts(str(path.relative_to(source)))
    named = path.suffix.lower() == ".key" or (bool({"key", "keys"} & {*words}) and "readme" not in words)
    return named and plain_suffix(path) in (".key", ".csv", ".tsv", ".txt") and not {"model", "segment"} & {*words}


def _labels(keys: list[Path]) -> pl.DataFrame:
    labels = pl.DataFrame(schema={"model": pl.String, "side": pl.String, "is_target": pl.Boolean})
    for path in keys:
        key = read_trials(path).select(labels.columns).drop_nulls()
        labels = pl.concat([labels, key]).unique(maintain_order=True)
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


def _speakers(links: pl.DataFrame) -> dict[str, str]:
    """Each linked side's speaker, who takes the name of their first model."""
    if links.is_empty():
        return {}
    models, model_of = np.unique(links["model"].to_numpy(), return_inverse=True)
    sides, side_of = np.unique(links["side"].to_numpy(), return_inverse=True)
    size = len(models) + len(sides)
    _, groups = connected_components(coo_array((np.ones(len(links)), (model_of, side_of + len(models))), (size, size)))
    _, firsts = np.unique(groups, return_index=True)
    return dict(zip(sides, models[firsts[groups[len(models) :]]], strict=True))
