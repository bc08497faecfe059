"""What a stream keeps of the audio that it has let go: each talker's statistics, and clips from all over the call.

A new block is analysed after those clips, as one recording. So the segmenter itself tells who in the block has spoken
before, and the block's speech is found and normalised much as it would be in the whole call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kwfast.extractors.statistics import Statistics, pooled
from kwfast.extractors.utterance import Utterance
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.scoring.enrolment import Enrolments
from kwfast.scoring.shared_audio import shared_cuts
from kwfast.scoring.systems import Systems
from kwfast.segmentation.clustering import MOST_TALKERS
from kwfast.segmentation.turns import MAIN, NOBODY, Turns, held_frames, spans_of
from kwfast.store.shards import Rows

_CLIP_SECONDS = 2
_CLIP_FRAMES = _CLIP_SECONDS * FRAME_RATE
_CLIPS, _FEWEST_CLIPS, _MOST_CLIPS = 45, 5, 30  # that the voices share, and that one of them may have
_GOLDEN = (5**0.5 - 1) / 2  # the fractions of its multiples spread evenly, however many there are


class Clip(NamedTuple):
    start: float  # seconds into the call
    samples: np.ndarray
    shared: np.ndarray  # (T,) the frames that the enrolment has too


@dataclass(frozen=True)
class Voice:
    """One talker in some blocks of a call."""

    tables: dict[str, Rows]  # as in `Statistics`, without the audio that is shared with the enrolment
    shared_seconds: float
    copies: frozenset[str]  # the digests of the background's recordings that it repeats
    held: float  # frames for which it holds the floor
    turns: np.ndarray  # (n, 2) seconds into the call
    clips: list[Clip]


class Block:
    """`whole` holds the clips of the `earlier` voices, and then the call from `start` seconds on.

    Only the frames in `new` count, which are numbered from that start.
    """

    def __init__(
        self, systems: Systems, enrolled: Enrolments, whole: Utterance, earlier: Sequence[Voice], start: int, new: slice
    ) -> None:
        self._systems, self._enrolled, self.whole, self._earlier = systems, enrolled, whole, earlier
        frames, ends = len(whole.speech), np.cumsum([0, *(len(voice.clips) * _CLIP_FRAMES for voice in earlier)])
        self._turns = whole.turns or Turns(np.full(frames, MAIN, np.int8))
        self._owners = [_commonest(labels) for labels in np.split(abs(self._turns.labels), ends[1:])[:-1]]
        self._start = start - ends[-1] / FRAME_RATE
        self._new, self._shared = np.zeros((2, frames), bool)
        self._new[ends[-1] :][new] = True
        self._shared[: ends[-1]] = np.ravel([clip.shared for voice in earlier for clip in voice.clips])

    def talkers(self) -> list[tuple[Voice, Utterance]]:
        """Each talker's voice in the call so far, and a sample of their audio. The main talker comes first."""
        found = (self._joined(talker, self._voices_of(talker)) for talker in range(1, self._turns.count + 1))
        return sorted(filter(None, found), key=lambda pair: -pair[0].held)

    def voices(self) -> list[Voice]:
        """To keep. Those that seem to be one talker's stay apart while there is room, since one block may be wrong."""
        has_room = len(self._earlier) <= MOST_TALKERS
        voices = self._voices_of(NOBODY) if has_room else []
        for talker in range(1, self._turns.count + 1):
            own = self._voices_of(talker)
            count = 1 if has_room else len(own)
            if joined := self._joined(talker, own[:count]):
                voices += [joined[0], *own[count:]]
        shares = np.array([voice.held for voice in voices]) / sum(voice.held for voice in voices)
        counts = np.clip(shares * _CLIPS, _FEWEST_CLIPS, _MOST_CLIPS).astype(int)
        return [replace(voice, clips=_spread(voice.clips, count)) for voice, count in zip(voices, counts, strict=True)]

    def _voices_of(self, talker: int) -> list[Voice]:
        """Among the earlier ones, the longest first."""
        own = (voice for voice, owner in zip(self._earlier, self._owners, strict=True) if owner == talker)
        return sorted(own, key=lambda voice: -voice.held)

    def _joined(self, talker: int, voices: list[Voice]) -> tuple[Voice, Utterance] | None:
        """These voices as one, with what the talker says in the new frames."""
        systems, whole = self._systems, self.whole
        own = systems.front_ends.of_talker(whole, talker) if whole.turns else whole
        cuts = shared_cuts(self._enrolled.index(systems.front_ends.index_type), own.fingerprint)
        cut = self._shared | cuts.get(0, False)
        sample, spoken = own.masked(~cut), (self._turns.labels == talker) & self._new
        if (own.speech & spoken).any():
            statistics = Statistics.of([sample.part(self._new)], systems.extractors)
            ((_, *copies),) = systems.known_audio.recordings_of(statistics)
            shared_seconds = np.count_nonzero(own.speech & cut & self._new) / FRAME_RATE
            held, turns = held_frames(self._turns.labels * self._new)[talker], spans_of(spoken) + self._start
            new = Voice(statistics.tables, shared_seconds, frozenset(copies), held, turns, self._clips(spoken, cut))
            voices = [*voices, new]
        if not voices:
            return None
        return Voice(
            pooled([voice.tables for voice in voices], sample, systems.extractors),
            sum(voice.shared_seconds for voice in voices),
            frozenset().union(*(voice.copies for voice in voices)),
            sum(voice.held for voice in voices),
            np.concatenate([voice.turns for voice in voices]),
            [clip for voice in voices for clip in voice.clips],
        ), sample

    def _clips(self, spoken: np.ndarray, cut: np.ndarray) -> list[Clip]:
        """Too few frames for one are repeated."""
        (samples, rate), frames, clips = self.whole.samples(), np.flatnonzero(spoken), []
        for own in np.resize(frames, (max(len(frames) // _CLIP_FRAMES, 1), _CLIP_FRAMES)):
            stretches = np.split(own, np.flatnonzero(np.diff(own) != 1) + 1)
            parts = [samples[each[0] * rate // FRAME_RATE : (each[-1] + 1) * rate // FRAME_RATE] for each in stretches]
            start = self._start + own[0] / FRAME_RATE
            clips.append(Clip(start, np.resize(np.concatenate(parts), _CLIP_SECONDS * rate), cut[own]))
        return clips


def _spread(clips: list[Clip], count: int) -> list[Clip]:
    """So many, in spoken order. A clip's rank is fixed, so old ones are as likely to stay as new ones."""
    kept = sorted(clips, key=lambda clip: clip.start / _CLIP_SECONDS * _GOLDEN % 1)[:count]
    return sorted(kept, key=lambda clip: clip.start)


def _commonest(labels: np.ndarray) -> int:
    """The talker who has most of these frames; `NOBODY` only if there is none."""
    return int(np.bincount(labels, labels > 0).argmax())
