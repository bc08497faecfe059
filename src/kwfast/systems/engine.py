"""Everything trained on the background: it enrols measured sides and gives the raw scores of trials."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from kwfast.backend.machine import Delegate, call_here
from kwfast.frontend.fingerprint import FingerprintIndex
from kwfast.recipes.settings import Recipe
from kwfast.store.ragged import Ragged, merged, take
from kwfast.store.shards import Rows
from kwfast.systems.cohort import Cohort
from kwfast.systems.enrolments import Enrolments, Samples
from kwfast.systems.extractors import Extractor, Means
from kwfast.systems.heard import FACTS, Heard
from kwfast.systems.listener import Listener
from kwfast.systems.novelty import Novelty
from kwfast.systems.scorers import Scorer
from kwfast.systems.trial_classes import is_english

_COPY_SHARE = 0.5  # of both recordings' speech; less than this in common is a greeting, not a copy
_SAME_SHARE = 0.8  # of a side's speech, for it to add nothing to an enrolment
_PAPER_COLUMNS = ("gender", "channel_type", "language")


def scorer_names(recipe: Recipe) -> dict[str, str]:
    """Each system's scorer. Systems that differ only in their combiner share the first one's."""
    alike = {name: replace(system, combiner=system.combiner and "linear") for name, system in recipe.systems.items()}
    return {name: next(first for first in alike if alike[first] == alike[name]) for name in alike}


@dataclass(frozen=True)
class KnownAudio:
    """The background's recordings, so that a copy of one is recognised in any encoding."""

    digests: np.ndarray
    fingerprints: Ragged
    speech_frames: np.ndarray

    @cached_property
    def _index(self) -> FingerprintIndex:
        return FingerprintIndex([self.fingerprints[number] for number in range(len(self.digests))])

    def copies(self, fingerprint: np.ndarray, speech: np.ndarray) -> list[str]:
        shared = {
            number: np.count_nonzero(mask & speech) for number, (mask, _) in self._index.matches(fingerprint).items()
        }
        least = min(np.count_nonzero(speech), self.speech_frames.max(initial=0))
        return [self.digests[n] for n in shared if shared[n] > _COPY_SHARE * min(least, self.speech_frames[n])]


@dataclass(frozen=True)
class Engine:
    recipe: Recipe
    listener: Listener
    extractors: dict[str, Extractor]
    scorers: dict[str, Scorer]
    known: KnownAudio
    cohorts: dict[str, Cohort]
    novelties: dict[str, Novelty]

    def facts(self, heard: Heard) -> Rows:
        """What calibration needs to know of each side, beside its scores. NaN is unknown."""
        facts = {name: values for name, values in heard.tables[FACTS].items() if values.ndim == 1}
        microphone = [{"tel": 0, "mic": 1}.get(side.get("channel_type", ""), np.nan) for side in heard.information]
        facts["mic"] = np.array(microphone, np.float32)
        facts["tel"] = (facts["mic"] == 0).astype(np.float32)
        facts["english"] = np.array(list(map(is_english, heard.information)), np.float32)
        for name, extractor in self.extractors.items():
            if isinstance(extractor, Means):
                rows = heard.tables[name]
                facts[f"fit {name}"] = np.where(extractor.present(rows), rows["fit_0"], np.nan)
        return facts

    def own_recordings(self, heard: Heard) -> list[np.ndarray]:
        """For each side, the digests of its recording and of the copies of it in the background."""
        own = [[digest] for digest in heard.digests]
        if self.listener.rate:
            for digests, recording in zip(own, map(heard.recording, range(len(heard))), strict=True):
                digests += self.known.copies(recording.fingerprint, recording.speech)
        return [np.array(digests) for digests in own]

    def samples(self, heard: Heard) -> Samples:
        """A member for each side."""
        each = np.ones(len(heard), np.int64)
        vectors = {name: scorer.examples(self.extractors, heard) for name, scorer in self.scorers.items()}
        schemes = [fusion.classes for fusion in self.recipe.fusions.values()]
        columns = [*_PAPER_COLUMNS, *(name for scheme in schemes if isinstance(scheme, tuple) for name in scheme)]
        information = [json.dumps({name: side[name] for name in columns if name in side}) for side in heard.information]
        return Samples(
            {name: Ragged.sized(found.values, each) for name, found in vectors.items()},
            {name: Ragged.sized(found.present, each) for name, found in vectors.items()},
            {name: Ragged.sized(values, each) for name, values in (self.facts(heard) | heard.profiles).items()},
            Ragged.sized(np.array(information), each),
            Ragged.of(self.own_recordings(heard)),
            Ragged.of([heard.recording(side).fingerprint for side in range(len(heard))]),
        )

    def speakers(self, samples: Samples, groups: Sequence[Sequence[int]]) -> Samples:
        """A member for each group of members. A copy of an earlier one in its group, in any encoding, is dropped."""
        kept = [
            [member for member, new in zip(group, self._new(samples, group), strict=True) if new] for group in groups
        ]
        return merged(take(samples, [member for group in kept for member in group]), list(map(len, kept)))

    def _new(self, samples: Samples, group: Sequence[int]) -> Iterator[bool]:
        yield True
        if len(group) > 1:
            index = self.listener.index(samples.fingerprints[member] for member in group[:-1])
            for place, member in enumerate(group[1:], 1):
                speech, found = index.speech(codes := samples.fingerprints[member]), index.matches(codes)
                shared = [np.count_nonzero(found[earlier][0] & speech) for earlier in found if earlier < place]
                yield bool(max(shared, default=0) <= _SAME_SHARE * np.count_nonzero(speech))

    def enrol(self, samples: Samples, without: Sequence[str] = (), delegate: Delegate = call_here) -> Enrolments:
        """Train each member. Its own recordings, and those in `without`, are left out of the impostors."""
        left_out = [np.array([*samples.recordings[member], *without]) for member in range(len(samples.recordings))]
        planes = {
            name: scorer.train(self.extractors, samples.examples[name], samples.present[name], left_out, delegate)
            for name, scorer in self.scorers.items()
        }
        spreads = {
            name: self.cohorts[name].target_spread(scorer, self.extractors, planes[name], left_out)
            for name, scorer in self.scorers.items()
        }
        return Enrolments(samples, planes, spreads)
