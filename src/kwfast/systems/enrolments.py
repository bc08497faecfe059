"""Enrolled speakers, as batches that `store.ragged` can split and join."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kwfast.backend.machine import Planes
from kwfast.store.ragged import Ragged
from kwfast.systems.listener import Index


@dataclass(frozen=True)
class Samples:
    """What is kept of each speaker's sides: enough to train them again, with more sides or fewer impostors."""

    examples: dict[str, Ragged]  # for each scorer, a row for each side
    present: dict[str, Ragged]
    facts: dict[str, Ragged]  # and channel profiles
    information: Ragged  # a JSON object for each side
    recordings: Ragged  # the digests of the sides, and of any copies of them in the background
    fingerprints: Ragged


@dataclass(frozen=True)
class Enrolments:
    samples: Samples
    planes: dict[str, tuple[Planes, ...]]
    spreads: dict[str, np.ndarray]  # for Z-norm

    def __len__(self) -> int:
        return len(self.samples.information)

    def index(self, kind: type[Index]) -> Index:
        """Of the speakers' fingerprints, built once."""
        if "_index" not in vars(self):
            vars(self)["_index"] = kind(self.samples.fingerprints[speaker] for speaker in range(len(self)))
        return vars(self)["_index"]

    @cached_property
    def kinds(self) -> tuple[list[list[dict[str, str]]], np.ndarray]:
        """The different lists of side information, and each speaker's number among them."""
        numbers: dict[tuple[str, ...], int] = {}
        sides = self.samples.information
        index = [numbers.setdefault(tuple(sorted(set(sides[i]))), len(numbers)) for i in range(len(self))]
        return [list(map(json.loads, kind)) for kind in numbers], np.array(index)

    @cached_property
    def summary(self) -> dict[str, np.ndarray]:
        """Each speaker's number of sides with speech, and the mean of each fact over those."""
        seconds = self.samples.facts["seconds"]
        firsts, spoken = seconds.offsets[:-1], seconds.values > 0
        summary = {"sides": np.add.reduceat(spoken, firsts, dtype=np.float32)}
        for name, fact in self.samples.facts.items():
            known = (spoken & ~np.isnan(fact.values.T)).T
            counts = np.add.reduceat(known, firsts, dtype=np.float32)
            totals = np.add.reduceat(np.where(known, fact.values, 0), firsts)
            summary[name] = totals / np.where(counts > 0, counts, np.nan)
        return summary
