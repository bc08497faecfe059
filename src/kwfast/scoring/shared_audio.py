"""Audio that two sides share, such as a greeting or a whole recording. It is alike because it is the same audio."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from kwfast.extractors.front_ends import SharedAudioIndex
from kwfast.extractors.statistics import Statistics
from kwfast.frontend.fingerprint import FingerprintIndex
from kwfast.frontend.speech import covered, runs
from kwfast.store import schema
from kwfast.store.ragged import Ragged

_COPY_SHARE = 0.5  # of the shorter recording's speech; less than this in common is a greeting, not a copy
_REPEAT_SHARE = 0.8  # of a side's speech, for it to add nothing to an enrolment
_GRAIN = 50  # frames; shared audio is cut out in such steps, so that one greeting makes one cut for many speakers


@schema.stored(schema.KNOWN_AUDIO)
class KnownAudio:
    """The background's recordings, so that a copy of one is recognised in any encoding. Features have no codes."""

    digests: np.ndarray
    fingerprints: Ragged

    @cached_property
    def _index(self) -> FingerprintIndex:
        return FingerprintIndex([self.fingerprints[number] for number in range(len(self.digests))])

    def recordings_of(self, statistics: Statistics) -> list[np.ndarray]:
        """For each side, the digests of its recording and of the copies of it in the background."""
        sides = zip(statistics.digests, statistics.fingerprints, strict=True)
        return [np.array([digest, *self._copies(codes)]) for digest, codes in sides]

    def _copies(self, codes: np.ndarray) -> Iterator[str]:
        speech = FingerprintIndex.speech(codes)
        for number, (shared, _) in self._index.matches(codes).items() if self.fingerprints.values.size else ():
            shorter = min(speech.sum(), FingerprintIndex.speech(self.fingerprints[number]).sum())
            if np.count_nonzero(shared & speech) > _COPY_SHARE * shorter:
                yield self.digests[number]


def without_repeats(sides: Sequence[int], fingerprints: Ragged, index_type: type[SharedAudioIndex]) -> list[int]:
    """Those of these sides that are not copies of an earlier one."""
    kept = [sides[0]]
    if len(sides) > 1:
        index = index_type(fingerprints[side] for side in sides[:-1])
        for place, side in enumerate(sides[1:], 1):
            speech, matches = index.speech(fingerprints[side]), index.matches(fingerprints[side])
            shared = [np.count_nonzero(matches[earlier][0] & speech) for earlier in matches if earlier < place]
            if max(shared, default=0) <= _REPEAT_SHARE * np.count_nonzero(speech):
                kept.append(side)
    return kept


def shared_cuts(index: SharedAudioIndex, codes: np.ndarray) -> dict[int, np.ndarray]:
    """For each member of the index that shares audio with a side, a mask of the frames to cut from that side."""
    cuts = {}
    for member, (shared, _) in index.matches(codes).items():
        starts, ends = runs(shared)
        cuts[member] = covered(starts // _GRAIN * _GRAIN, -(-ends // _GRAIN) * _GRAIN, len(shared))
    return cuts
