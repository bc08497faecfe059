"""Raw scores of trials. `run`, `verify` and `identify` all come through here, so they agree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kwfast.backend.arrays import members
from kwfast.frontend.frame_hashes import FrameIndex
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.frontend.speech import covered, runs
from kwfast.store.ragged import join, take
from kwfast.systems.cohort import normalised
from kwfast.systems.engine import Engine
from kwfast.systems.enrolments import Enrolments, Samples
from kwfast.systems.heard import FACTS, SKETCH, Heard
from kwfast.systems.parts import Parts
from kwfast.systems.trial_classes import trial_classes

_GRAIN = 50  # frames; shared audio is cut out in such steps, so that one greeting makes one cut for many targets


@dataclass(frozen=True)
class Comparison:
    """A batch of trials: all that calibration needs."""

    scores: dict[str, np.ndarray]  # for each scorer (T, parts), NaN without evidence
    test: dict[str, np.ndarray]  # for each fact (T,)
    enrolled: dict[str, np.ndarray]  # as in `Enrolments.summary`
    novelty: dict[str, np.ndarray]  # for each channel profile (T,), what the two sides share
    classes: dict[str, np.ndarray]  # for each fusion that has classes (T,)
    shared: np.ndarray  # seconds of the test's speech that were left out, being also in the enrolment

    @property
    def enrolled_seconds(self) -> np.ndarray:
        return np.nan_to_num(self.enrolled["seconds"]) * self.enrolled["sides"]

    @property
    def telephone(self) -> np.ndarray:
        return (self.test["tel"] == 1) & (self.enrolled["tel"] == 1)


@dataclass(frozen=True)
class Case:
    """Trials that can be scored as they stand: `enrolments[targets[t]]` against `heard[tests[t]]`."""

    trials: np.ndarray  # their numbers among those asked for
    enrolments: Enrolments
    heard: Heard
    own: list[np.ndarray]  # as in `Engine.own_recordings`
    targets: np.ndarray
    tests: np.ndarray
    shared: float = 0.0

    def compare(self, engine: Engine) -> Comparison:
        kinds, kind = self.enrolments.kinds
        summary, profiles = self.enrolments.summary, self.heard.profiles
        found = Comparison(
            {},
            take(engine.facts(self.heard), self.tests),
            {name: means[self.targets] for name, means in summary.items() if name not in profiles},
            {
                name: engine.novelties[name].shared(summary[name], profiles[name], self.targets, self.tests)
                for name in profiles
            },
            {
                name: trial_classes(fusion.classes, kinds, self.heard.information, kind[self.targets], self.tests)
                for name, fusion in engine.recipe.fusions.items()
                if fusion.classes
            },
            np.full(len(self.trials), self.shared, np.float32),
        )
        english = (found.test["english"] == 1) & (found.enrolled["english"] == 1)
        for name, scorer in engine.scorers.items():
            probes = scorer.probes(engine.extractors, self.heard)
            raw = scorer.score(engine.extractors, self.enrolments.planes[name], probes, self.targets, self.tests)
            of_tests = engine.cohorts[name].test_spread(scorer, engine.extractors, probes, self.own)
            spreads = [self.enrolments.spreads[name][self.targets], of_tests[self.tests]]
            found.scores[name] = scorer.choose(normalised(raw, spreads), found.telephone).astype(np.float32)
            if scorer.system.english_only:
                found.scores[name][~english] = np.nan
        return found


def cases(
    engine: Engine,
    parts: Parts,
    enrolments: Enrolments,
    heard: Heard,
    targets: np.ndarray,
    tests: np.ndarray,
    samples_of: Callable[[np.ndarray], Samples] | None = None,
) -> Iterator[Case]:
    """Split trials into the ordinary ones and those that would be unfair as they stand.

    Audio that a test shares with an enrolment is cut out of the test. A target that was trained against the test's
    own recording is trained again without it, from its samples or from those that `samples_of` gives.
    """
    own = engine.own_recordings(heard)
    in_background = np.isin(np.concatenate(own), engine.known.digests)
    suspect = np.add.reduceat(in_background, np.cumsum([0, *map(len, own[:-1])]))
    ordinary = np.ones(len(targets), bool)
    for trials in members(tests):
        side = tests[trials[0]]
        unfair = np.zeros(len(enrolments), bool)
        if suspect[side]:
            for name, scorer in engine.scorers.items():
                unfair |= scorer.depending(enrolments.planes[name], own[side])
                if np.isin(own[side], engine.cohorts[name].recordings).any() and enrolments.spreads[name].size:
                    unfair[:] = True
        cuts = _shared_cuts(engine, enrolments, heard, side, targets[trials])
        special = trials[unfair[targets[trials]] | np.isin(targets[trials], list(cuts))]
        ordinary[special] = False
        alike: dict[bytes, list[int]] = {}
        for trial in special.tolist():
            alike.setdefault(cuts[targets[trial]].tobytes() if targets[trial] in cuts else b"", []).append(trial)
        for cut, numbers in alike.items():
            chosen, test, shared = targets[numbers], heard.one(side), 0.0
            trained = enrolments
            if unfair[chosen].any():
                samples = take(enrolments.samples, chosen) if samples_of is None else samples_of(chosen)
                trained, chosen = engine.enrol(samples, without=list(own[side])), np.arange(len(chosen))
            if cut:
                whole, mask = heard.recording(side), np.frombuffer(cut, bool)
                test = Heard.of([whole.keeping(~mask)], engine.extractors, parts)
                shared = np.count_nonzero(whole.speech & mask) / FRAME_RATE
            yield Case(np.array(numbers), trained, test, [own[side]], chosen, np.zeros_like(chosen), shared)
    if ordinary.any():
        yield Case(np.flatnonzero(ordinary), enrolments, heard, own, targets[ordinary], tests[ordinary])


def _shared_cuts(
    engine: Engine, enrolments: Enrolments, heard: Heard, side: int, wanted: np.ndarray
) -> dict[int, np.ndarray]:
    """For each wanted target that shares audio with a test side, the frames to cut from that side."""
    index = enrolments.index(engine.listener.index)
    if isinstance(index, FrameIndex) and not index.holders(heard.tables[FACTS][SKETCH][side]):
        return {}
    cuts, found = {}, index.matches(heard.recording(side).fingerprint)
    for target in found.keys() & wanted.tolist() if found else ():
        starts, ends = runs(mask := found[target][0])
        cuts[target] = covered(starts // _GRAIN * _GRAIN, -(-ends // _GRAIN) * _GRAIN, len(mask))
    return cuts


def in_order(found: list[tuple[np.ndarray, Comparison]]) -> Comparison:
    """One batch, by trial number, from several with their trials' numbers."""
    return take(join([comparison for _, comparison in found]), np.argsort(np.concatenate([n for n, _ in found])))
