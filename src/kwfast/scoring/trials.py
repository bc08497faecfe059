"""The raw scores of trials. `run`, `verify` and `identify` all come through here, so they agree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kwfast.backend.arrays import members
from kwfast.extractors.statistics import Statistics
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.scoring.cohort import normalised
from kwfast.scoring.enrolment import Enrolments, trained
from kwfast.scoring.raw import RawScores
from kwfast.scoring.shared_audio import shared_cuts
from kwfast.scoring.side_information import other_language
from kwfast.scoring.systems import Systems
from kwfast.scoring.trial_classes import trial_classes
from kwfast.store.ragged import join, take


@dataclass(frozen=True)
class Trials:
    """Trials that are fair as they stand: speaker `targets[t]` of `enrolments` against side `sides[t]` of `tests`."""

    numbers: np.ndarray
    enrolments: Enrolments
    tests: Statistics
    recordings: list[np.ndarray]  # of each test, as in `KnownAudio.recordings_of`
    targets: np.ndarray
    sides: np.ndarray
    shared_seconds: float = 0.0
    tries: int = 1  # the talkers in the test, of whom this is one

    def score(self, systems: Systems) -> RawScores:
        information, information_number = self.enrolments.distinct_information
        enrolled, profiles, seen = self.enrolments.mean_quality, self.tests.profiles, systems.side_information
        raw = RawScores(
            self.numbers,
            {},
            take(self.tests.quality, self.sides),
            {name: means[self.targets] for name, means in enrolled.items() if name not in profiles},
            {
                name: mismatch.shared(enrolled[name], profiles[name], self.targets, self.sides)
                for name, mismatch in systems.mismatch.items()
            },
            {
                name: trial_classes(
                    fusion.classes, information, self.tests.information, information_number[self.targets], self.sides
                )
                for name, fusion in systems.recipe.fusions.items()
                if fusion.classes
            },
            np.full(len(self.numbers), self.shared_seconds, np.float32),
        )
        raw.test["tries"] = np.full(len(raw), self.tries, np.float32)
        raw.test["other language"] = other_language(seen, ([side] for side in self.tests.information))[self.sides]
        raw.enrolled["other language"] = other_language(seen, information)[information_number[self.targets]]
        for name, mismatch in systems.mismatch.items():
            raw.test[f"distance {name}"] = mismatch.distances(profiles[name])[self.sides]
            raw.enrolled[f"distance {name}"] = mismatch.distances(enrolled[name])[self.targets]
        english = (raw.test["english"] == 1) & (raw.enrolled["english"] == 1)
        for name, scorer in systems.scorers.items():
            tests = scorer.tests(self.tests)
            scores = scorer.score(self.enrolments.models[name], tests, self.targets, self.sides)
            t_norms = systems.cohorts[name].t_norm(scorer, tests, self.recordings)
            scores = normalised(scores, [self.enrolments.z_norms[name][self.targets], t_norms[self.sides]])
            raw.scores[name] = scorer.by_channel(scores, raw.telephone).astype(np.float32)
            if scorer.system.english_only:
                raw.scores[name][~english] = np.nan
        raw.test["likeness"] = systems.likeness(raw) if self.tries > 1 else np.zeros(len(raw))
        return raw


def fair_trials(
    systems: Systems, enrolments: Enrolments, tests: Statistics, targets: np.ndarray, sides: np.ndarray
) -> Iterator[Trials]:
    """These trials in batches, most of them in one. A test with several talkers has its trials once for each."""
    tries = tests.quality.get("tries", np.ones(len(tests)))[sides]
    if (alone := np.flatnonzero(tries == 1)).size:
        for batch in _without_shared_audio(systems, enrolments, tests, targets[alone], sides[alone]):
            yield replace(batch, numbers=alone[batch.numbers])
    for side in np.unique(sides[tries > 1]).tolist():
        own, (_, *others) = np.flatnonzero(sides == side), systems.front_ends.each_talker(tests.utterance(side))
        for talker in (tests.one(side), *(Statistics.of([other], systems.extractors) for other in others)):
            for batch in _without_shared_audio(systems, enrolments, talker, targets[own], np.zeros_like(own)):
                yield replace(batch, numbers=own[batch.numbers], tries=len(others) + 1)


def _without_shared_audio(
    systems: Systems, enrolments: Enrolments, tests: Statistics, targets: np.ndarray, sides: np.ndarray
) -> Iterator[Trials]:
    """Audio that a test shares with an enrolment is masked out of the test.

    A speaker who was trained against the test's own recording is trained again without it.
    """
    recordings, index = systems.known_audio.recordings_of(tests), enrolments.index(systems.front_ends.index_type)
    background, ordinary = set(systems.known_audio.digests.tolist()), np.ones(len(targets), bool)
    for trials in members(sides):
        side = sides[trials[0]]
        own, cuts = recordings[side], shared_cuts(index, tests.fingerprints[side])
        biased = np.zeros(len(enrolments), bool) if background.isdisjoint(own) else _biased(systems, enrolments, own)
        special = trials[biased[targets[trials]] | np.isin(targets[trials], list(cuts))]
        ordinary[special] = False
        by_cut: dict[bytes, list[int]] = {}
        for trial in special.tolist():
            by_cut.setdefault(cuts[targets[trial]].tobytes() if targets[trial] in cuts else b"", []).append(trial)
        for numbers in by_cut.values():
            speakers, chosen, test, seconds = enrolments, targets[numbers], tests.one(side), 0.0
            if (cut := cuts.get(chosen[0])) is not None:
                utterance = tests.utterance(side)
                test = Statistics.of([utterance.masked(~cut)], systems.extractors)
                seconds = np.count_nonzero(utterance.speech & cut) / FRAME_RATE
            if biased[chosen].any():
                speakers, chosen = trained(systems, take(enrolments, chosen), list(own)), np.arange(len(chosen))
            yield Trials(np.array(numbers), speakers, test, [own], chosen, np.zeros_like(chosen), seconds)
    if ordinary.any():
        yield Trials(np.flatnonzero(ordinary), enrolments, tests, recordings, targets[ordinary], sides[ordinary])


def _biased(systems: Systems, enrolments: Enrolments, recordings: np.ndarray) -> np.ndarray:
    """Which speakers have one of these recordings among their support vectors or in their Z-norm."""
    biased = np.zeros(len(enrolments), bool)
    for name, scorer in systems.scorers.items():
        in_z_norm = enrolments.z_norms[name].size > 0 and np.isin(recordings, systems.cohorts[name].recordings).any()
        biased |= scorer.trained_against(enrolments.models[name], recordings) | in_z_norm
    return biased


def in_order(batches: Iterable[RawScores]) -> RawScores:
    """One batch, sorted by trial number, with the likest talker of each test that has several."""
    joined = join(list(batches))
    return take(joined, likest(joined))


def likest(raw: RawScores) -> np.ndarray:
    """For each trial number in turn, the row of the likest talker."""
    order = np.lexsort([-raw.test["likeness"], raw.numbers])
    return order[np.unique(raw.numbers[order], return_index=True)[1]]
