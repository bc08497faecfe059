"""Lists of trials over a corpus's sides, and their key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Self

import numpy as np
import polars as pl

from kwfast.calibration.key import Key
from kwfast.corpus.corpus import Entry, Protocol
from kwfast.corpus.recordings import recording_keys
from kwfast.pipeline.sampling import Item, items_of
from kwfast.store.ragged import join


@dataclass(frozen=True)
class TrialList:
    """Trial t is `models[targets[t]]` against `sides[tests[t]]`."""

    models: list[tuple[Item, ...]]
    sides: list[Item]
    targets: np.ndarray
    tests: np.ndarray
    protocol: Protocol
    given: bool = False  # by the user

    @classmethod
    def of(cls, entries: Mapping[str, Entry], protocol: Protocol, *, given: bool = False) -> Self:
        models, sides = (protocol.trials[column].unique(maintain_order=True) for column in ("model", "side"))
        numbered = protocol.trials.cast({"model": pl.Enum(models), "side": pl.Enum(sides)})
        targets, tests = (numbered[column].to_physical().to_numpy().astype(np.intp) for column in ("model", "side"))
        enrolled = [tuple(items_of(entries[side] for side in protocol.enrolments[model])) for model in models]
        return cls(enrolled, items_of(entries[side] for side in sides), targets, tests, protocol, given)

    @classmethod
    def made(cls, models: list[tuple[Item, ...]], sides: list[Item], targets: np.ndarray, tests: np.ndarray) -> Self:
        """A list that is never written out, so its protocol just numbers the trials."""
        return cls(models, sides, targets, tests, Protocol({}, pl.DataFrame({"model": targets, "side": tests})))

    def only(self, trials: np.ndarray) -> Self:
        """Some of the trials, with just the models and sides that they need."""
        (models, targets), (sides, tests) = (
            np.unique(n[trials], return_inverse=True) for n in (self.targets, self.tests)
        )
        protocol = Protocol(self.protocol.enrolments, self.protocol.trials[trials])
        own = [self.models[n] for n in models], [self.sides[n] for n in sides]
        return type(self)(*own, targets, tests, protocol, self.given)

    @property
    def is_whole(self) -> bool:
        """Whether no side is an excerpt or a damaged copy."""
        return all(item.seconds is None for item in self.items)

    @property
    def items(self) -> Iterator[Item]:
        yield from self.sides
        for model in self.models:
            yield from model


def key_of(lists: Sequence[TrialList]) -> Key:
    """Of all the trials of these lists, one list after another."""
    numbers: dict[str, int] = {}
    entries = {item.id: item.entry for trials in lists for item in trials.items}
    recordings = recording_keys([entry.side for entry in entries.values()])
    sessions = {
        id: {recording, entry.side.information.get("session", recording)}
        for (id, entry), recording in zip(entries.items(), recordings, strict=True)
    }

    def speakers(items: Sequence[Item]) -> np.ndarray:
        return np.array([numbers.setdefault(item.entry.speaker, len(numbers)) for item in items], np.intp)

    def own_key(number: int, trials: TrialList) -> Key:
        pairs = np.stack(
            [speakers([m[0] for m in trials.models])[trials.targets], speakers(trials.sides)[trials.tests]], 1
        )
        is_target, same_session = pairs[:, 0] == pairs[:, 1], np.zeros(len(pairs), bool)
        for trial in np.flatnonzero(is_target):
            model, test = trials.models[trials.targets[trial]], trials.sides[trials.tests[trial]]
            same_session[trial] = any(sessions[item.id] & sessions[test.id] for item in model)
        damaged = np.array([bool(side.channel and side.channel.chain) for side in trials.sides], bool)[trials.tests]
        lists, whole = np.full(len(pairs), number), np.full(len(pairs), trials.is_whole)
        return Key(is_target, pairs, lists, whole, same_session, damaged)

    return join(list(starmap(own_key, enumerate(lists))))
