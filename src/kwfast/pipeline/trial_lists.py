"""Lists of trials: the corpus's own, and those made so that calibration meets every kind of trial."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Self

import numpy as np
import polars as pl

from kwfast.calibration.fusers import FEWEST_SPEAKERS, Key
from kwfast.corpus.corpus import Corpus, Entry, Protocol
from kwfast.corpus.protocols import make_protocol
from kwfast.errors import InputError
from kwfast.pipeline.sampling import Item, by_speaker, items_of, spread

_ENROLMENT_SIZES = (1, 2, 4, 8)
_EXCERPT_SECONDS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_MOST_SIDES, _MOST_MODELS, _MOST_TRIALS = 1000, 150, 20_000  # in a list that is made here
_MOST_EXCERPTS = 150
_MOST_HELD_OUT = 200  # speakers
_FEWEST_LEFT = 3  # background speakers, after some are held out


@dataclass(frozen=True)
class TrialList:
    """Trial t is `models[targets[t]]` against `sides[tests[t]]`."""

    models: list[tuple[Item, ...]]
    sides: list[Item]
    targets: np.ndarray
    tests: np.ndarray
    protocol: Protocol

    @classmethod
    def of(cls, entries: Mapping[str, Entry], protocol: Protocol) -> Self:
        models, sides = (protocol.trials[column].unique(maintain_order=True) for column in ("model", "side"))
        numbered = protocol.trials.cast({"model": pl.Enum(models), "side": pl.Enum(sides)})
        targets, tests = (numbered[column].to_physical().to_numpy().astype(np.intp) for column in ("model", "side"))
        enrolled = [tuple(items_of(entries[side] for side in protocol.enrolments[model])) for model in models]
        return cls(enrolled, items_of(entries[side] for side in sides), targets, tests, protocol)

    @property
    def is_whole(self) -> bool:
        """Whether no side is an excerpt."""
        return all(item.seconds is None for item in self.items)

    @property
    def items(self) -> Iterator[Item]:
        yield from self.sides
        for model in self.models:
            yield from model


@dataclass(frozen=True)
class CalibrationPlan:
    """Whose trials calibrate a model, and which sides its systems may be trained on meanwhile."""

    background: list[Entry]
    held_out: list[Entry]  # of the background, where there is too small a dev set
    dev: list[Entry]
    protocols: dict[str, Protocol]  # the corpus's own, on dev

    @classmethod
    def of(cls, corpus: Corpus, background: list[Entry], dev: list[Entry]) -> Self:
        if len(repeated_speakers(dev)) >= FEWEST_SPEAKERS:
            own = {name: sets["dev"] for name, sets in corpus.conditions.items() if "dev" in sets}
            return cls(background, [], dev, {name: protocol for name, protocol in own.items() if len(protocol.trials)})
        speakers, everyone = repeated_speakers(background), len(by_speaker(items_of(background)))
        count = min(max(everyone // 3, FEWEST_SPEAKERS), _MOST_HELD_OUT, len(speakers), everyone - _FEWEST_LEFT)
        if count < FEWEST_SPEAKERS:
            raise InputError(
                f"too few speakers to calibrate: that takes {FEWEST_SPEAKERS} with two or more sides each, in the dev "
                f"set (it has {len(repeated_speakers(dev))}) or held out of a background of "
                f"{FEWEST_SPEAKERS + _FEWEST_LEFT} or more (it has {everyone}, {len(speakers)} with two sides)"
            )
        held = set(speakers[:count])
        held_out = [entry for entry in background if entry.speaker in held]
        return cls([entry for entry in background if entry.speaker not in held], held_out, held_out, {})

    def lists(self, skipped: Mapping[str, str]) -> list[TrialList]:
        """The corpus's own lists first, then some for the enrolment sizes that those lack, then two of excerpts."""
        entries = {entry.id: entry for entry in self.dev if entry.id not in skipped}
        protocols = list(self.protocols.values())
        sizes = {len(sides) for protocol in protocols for sides in protocol.enrolments.values()}
        pool = [item.entry for group in by_speaker(items_of(entries.values())) for item in group[:20]][:_MOST_SIDES]
        single = make_protocol(pool, 1, max_models=_MOST_MODELS, max_trials=_MOST_TRIALS)
        labels = [protocol.trials["is_target"] for protocol in protocols]
        enough = any(min(each.sum(), (~each).sum()) >= 10 * FEWEST_SPEAKERS for each in labels)
        for size in _ENROLMENT_SIZES:
            if not enough or not any(size <= found < 2 * size for found in sizes):
                protocols.append(make_protocol(pool, size, max_models=_MOST_MODELS, max_trials=_MOST_TRIALS))
        whole = [TrialList.of(entries, protocol.without(skipped)) for protocol in protocols]
        return [*whole, *_excerpts(TrialList.of(entries, single))]


def repeated_speakers(entries: Sequence[Entry]) -> list[str]:
    """The speakers with two or more sides, shuffled, those with several sessions first."""
    groups = [[item.entry for item in group] for group in by_speaker(items_of(entries)) if len(group) > 1]
    groups.sort(key=lambda group: len({entry.side.information.get("session") for entry in group}) == 1)
    return [group[0].speaker for group in groups]


def _excerpts(single: TrialList) -> list[TrialList]:
    """Short tests against whole enrolments, and short enrolments against short and whole tests."""
    chosen = [*(model[0] for model in single.models), *spread(single.sides)]
    lengths = zip(list(dict.fromkeys(chosen))[:_MOST_EXCERPTS], cycle(_EXCERPT_SECONDS))
    short = {item: replace(item, seconds=seconds) for item, seconds in lengths}
    sides = [short.get(item, item) for item in single.sides]
    models = [tuple(short.get(item, item) for item in model) for model in single.models]
    return [replace(single, sides=sides), replace(single, models=models, sides=sides)]


def key_of(lists: Sequence[TrialList]) -> Key:
    """The key of all the trials of these lists, one list after another."""
    numbers: dict[str, int] = {}

    def speakers(items: Sequence[Item]) -> np.ndarray:
        return np.array([numbers.setdefault(item.entry.speaker, len(numbers)) for item in items], np.intp)

    pairs, whole = [], []
    for found in lists:
        pairs.append(
            np.stack([speakers([m[0] for m in found.models])[found.targets], speakers(found.sides)[found.tests]], 1)
        )
        whole.append(np.full(len(found.tests), found.is_whole))
    paired = np.concatenate(pairs)
    return Key(
        paired[:, 0] == paired[:, 1],
        paired,
        np.repeat(np.arange(len(lists)), list(map(len, whole))),
        np.concatenate(whole),
    )
