"""Making enrolments and trials for sides whose speakers are known."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, islice, zip_longest

import numpy as np
import polars as pl

from kwfast.corpus.corpus import Entry, Protocol
from kwfast.corpus.recordings import recording_keys
from kwfast.errors import InputError

_UNKNOWN = -1


def make_protocol(
    entries: Iterable[Entry],
    enrolment_sides: int = 1,
    *,
    seed: int = 0,
    max_models: int = 2000,
    max_trials: int = 200_000,
    may_share_sessions: bool = True,
) -> Protocol:
    """Models of `enrolment_sides` sides each, tested on sides of the same gender, where that is known.

    A test side never shares a recording or a `session` with the model. If that leaves no target trial and
    `may_share_sessions` is true, it need only be another channel or excerpt. Every model has a target trial, so the
    protocol is empty where no speaker has enough sides. Past the caps, models and trials are drawn at random.
    """
    if enrolment_sides < 1:
        raise InputError(f"a model needs at least one side, not {enrolment_sides}")
    known = sorted((entry for entry in entries if entry.speaker), key=lambda entry: entry.id)
    files = recording_keys([entry.side for entry in known])
    speakers = _codes(entry.speaker for entry in known)
    genders = _codes(entry.side.information.get("gender") for entry in known)
    rng = np.random.default_rng(seed)

    # Two sides may not meet in a trial if they agree in any row of `ties`.
    ties = np.stack([_codes(entry.side.information.get("session") for entry in known), _codes(files)])
    models = _choose_models(speakers, ties, enrolment_sides, max_models, rng)
    if not models and may_share_sessions:
        parts = ((entry.side.channel or 0, entry.side.start, entry.side.talker) for entry in known)
        ties = _codes(zip(files, parts, strict=True))[None]
        models = _choose_models(speakers, ties, enrolment_sides, max_models, rng)

    tests, share = [], max(2, max_trials // max(1, len(models)))
    for sides in models:
        free, own, gender = _untied(ties, ties[:, sides]), speakers == speakers[sides[0]], genders[sides[0]]
        alike = (genders == gender) | (genders == _UNKNOWN) | (gender == _UNKNOWN)
        targets, others = np.flatnonzero(free & own), np.flatnonzero(free & ~own & alike)
        targets = _at_most(targets, max(share // 2, share - len(others)), rng)
        tests.append(np.sort(np.concatenate([targets, _at_most(others, share - len(targets), rng)])))

    ids = pl.Series([entry.id for entry in known], dtype=pl.String)
    firsts = np.repeat(np.array([sides[0] for sides in models], int), [len(sides) for sides in tests])
    tested = np.concatenate([np.empty(0, int), *tests])
    trials = {
        "model": ids.gather(firsts),
        "side": ids.gather(tested),
        "is_target": speakers[firsts] == speakers[tested],
    }
    return Protocol(
        {known[sides[0]].id: tuple(known[side].id for side in sides) for sides in models}, pl.DataFrame(trials)
    )


def _codes(values: Iterable[Hashable]) -> np.ndarray:
    seen: dict[Hashable, int] = {}
    return np.array([_UNKNOWN if value is None else seen.setdefault(value, len(seen)) for value in values], int)


def _untied(ties: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
    return ~((ties[:, None, :] == enrolled[:, :, None]) & (enrolled[:, :, None] != _UNKNOWN)).any(axis=(0, 1))


def _at_most(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return values if len(values) <= count else rng.choice(values, count, replace=False)


def _choose_models(
    speakers: np.ndarray, ties: np.ndarray, size: int, most: int, rng: np.random.Generator
) -> list[list[int]]:
    """Each model's sides; the first names it. Speakers take turns, so that a cap keeps as many of them as it can."""
    sides_of = defaultdict(list)
    for side in np.lexsort(ties[::-1]).tolist():  # a session's sides together, to leave other sessions for tests
        sides_of[speakers[side]].append(side)

    def models_of(sides: list[int]) -> Iterator[list[int]]:
        own_ties = ties[:, sides]
        for first in rng.permutation(len(sides)).tolist() if len(sides) > size else []:
            enrolled = [sides[(first + step) % len(sides)] for step in range(size)]
            if _untied(own_ties, ties[:, enrolled]).any():
                yield enrolled

    turns = zip_longest(*(models_of(sides_of[speaker]) for speaker in rng.permutation(len(sides_of))))
    return sorted(islice(filter(None, chain.from_iterable(turns)), most))
