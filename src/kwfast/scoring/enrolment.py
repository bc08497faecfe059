"""From the statistics of sides to enrolled speakers."""

import json
from collections.abc import Sequence
from dataclasses import field, replace
from functools import cached_property

import numpy as np

from kwfast.backend.back_end import Delegate, call_here
from kwfast.extractors.front_ends import SharedAudioIndex
from kwfast.extractors.statistics import Statistics
from kwfast.scoring.scorer import Models
from kwfast.scoring.shared_audio import without_repeats
from kwfast.scoring.systems import Systems
from kwfast.store import schema
from kwfast.store.ragged import Ragged, merged, take


@schema.stored(schema.ENROLMENTS)
class Enrolments:
    """A batch of speakers, with enough of each side to train them again on more sides or against fewer impostors."""

    vectors: dict[str, Ragged]  # for each scorer, a row for each side
    present: dict[str, Ragged]
    quality: dict[str, Ragged]  # measures, and channel profiles
    information: Ragged  # a JSON object for each side
    recordings: Ragged  # the digests of the sides, and of any copies of them in the background
    fingerprints: Ragged
    words: Ragged  # marks of those that were said
    models: dict[str, Models] = field(default_factory=dict)  # for each scorer, once trained
    z_norms: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.information)

    def untrained(self) -> "Enrolments":
        return replace(self, models={}, z_norms={})

    def index(self, index_type: type[SharedAudioIndex]) -> SharedAudioIndex:
        """Of the speakers' fingerprints, built once."""
        if index_type not in self._indexes:
            self._indexes[index_type] = index_type(self.fingerprints[speaker] for speaker in range(len(self)))
        return self._indexes[index_type]

    @cached_property
    def _indexes(self) -> dict[type, SharedAudioIndex]:
        return {}

    @cached_property
    def distinct_information(self) -> tuple[list[list[dict[str, str]]], np.ndarray]:
        """The different lists of side information, and each speaker's number among them."""
        numbers: dict[tuple[str, ...], int] = {}
        index = [numbers.setdefault(tuple(sorted(set(self.information[i]))), len(numbers)) for i in range(len(self))]
        return [list(map(json.loads, sides)) for sides in numbers], np.array(index)

    @cached_property
    def mean_quality(self) -> dict[str, np.ndarray]:
        """Each speaker's number of `sides` with speech, and the mean of each measure over those."""
        seconds = self.quality["seconds"]
        firsts, spoken = seconds.offsets[:-1], seconds.values > 0
        means = {"sides": np.add.reduceat(spoken, firsts, dtype=np.float32)}
        for name, measure in self.quality.items():
            known = (spoken & ~np.isnan(measure.values.T)).T
            counts = np.add.reduceat(known, firsts, dtype=np.float32)
            totals = np.add.reduceat(np.where(known, measure.values, 0), firsts)
            means[name] = totals / np.where(counts > 0, counts, np.nan)
        return means


def enrolment_sides(systems: Systems, statistics: Statistics) -> Enrolments:
    """An untrained member for each side."""
    vectors = {name: scorer.vectors(statistics) for name, scorer in systems.scorers.items()}
    columns = systems.recipe.information_columns
    information = [
        json.dumps({name: side[name] for name in columns if name in side}) for side in statistics.information
    ]
    return Enrolments(
        {name: Ragged.singly(each.values) for name, each in vectors.items()},
        {name: Ragged.singly(each.present) for name, each in vectors.items()},
        {name: Ragged.singly(values) for name, values in (statistics.quality | statistics.profiles).items()},
        Ragged.singly(np.array(information)),
        Ragged.of(systems.known_audio.recordings_of(statistics)),
        Ragged.of(list(statistics.fingerprints)),
        Ragged.of(list(statistics.words)),
    )


def grouped(systems: Systems, sides: Enrolments, groups: Sequence[Sequence[int]]) -> Enrolments:
    """An untrained speaker for each group of members. Copies of one recording, in any encoding, count once."""
    if talkers := sides.quality.get("talkers"):  # a recording of music or noise would only blur the others
        spoken = talkers.values[talkers.offsets[:-1]] > 0
        groups = [[member for member in group if spoken[member]] or group for group in groups]
    kept = [without_repeats(group, sides.fingerprints, systems.front_ends.index_type) for group in groups]
    return merged(take(sides, [member for group in kept for member in group]), list(map(len, kept)))


def trained(
    systems: Systems, speakers: Enrolments, without: Sequence[str] = (), delegate: Delegate = call_here
) -> Enrolments:
    """With each speaker's models. Their own recordings and voice, and `without`, are left out of the impostors."""
    left_out = [np.array([*speakers.recordings[speaker], *without]) for speaker in range(len(speakers))]
    for name, scorer in systems.scorers.items():
        left_out = list(map(np.append, left_out, scorer.own_voice(speakers.vectors[name], speakers.present[name])))
    models, z_norms = {}, {}
    for name, scorer in systems.scorers.items():
        models[name] = scorer.train(speakers.vectors[name], speakers.present[name], left_out, delegate)
        z_norms[name] = systems.cohorts[name].z_norm(scorer, models[name], left_out)
    return replace(speakers, models=models, z_norms=z_norms)
