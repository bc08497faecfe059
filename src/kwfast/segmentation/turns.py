"""Who speaks when in a recording, and whose turns are wanted."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from kwfast.corpus.side import Side
from kwfast.errors import InputError
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.frontend.speech import moving_average, runs

NOBODY = 0
MAIN = 1
_MARGIN = 6  # frames kept beside a turn, for its last windows and their deltas
_LISTED_TURNS = 4


class Turn(NamedTuple):
    """A stretch in which one person speaks.

    Attributes
    ----------
    talker : str
        "1" for the one who speaks most, then "2". `Side(talker=...)` takes it.
    start, end : float
        Seconds into the recording.
    """

    talker: str
    start: float
    end: float


class Talker(NamedTuple):
    """One of the people in a recording.

    Attributes
    ----------
    name : str
        As `Turn.talker`.
    seconds : float
        The length of their turns together.
    turns : list of (start, end)
        In seconds into the recording.
    """

    name: str
    seconds: float
    turns: list[tuple[float, float]]

    def __str__(self) -> str:
        times = ", ".join(f"{_clock(start)}-{_clock(end)}" for start, end in self.turns[:_LISTED_TURNS])
        return f"talker {self.name} ({self.seconds:.0f} s: {times}{', ...' * (len(self.turns) > _LISTED_TURNS)})"


@dataclass(frozen=True)
class Turns:
    """A label is a talker's number, from 1 for the one who speaks most; its negative in their pauses; or NOBODY."""

    labels: np.ndarray  # (T,) int8
    chosen: int | None = None  # None if nobody has chosen, which gives the main talker

    @classmethod
    def of(cls, labels: np.ndarray, side: Side) -> Self:
        """With the talker whom the side chooses, if it does."""
        turns = cls(labels, side.found_talker)
        if turns.chosen is not None and not 1 <= turns.chosen <= max(turns.count, 1):
            found = "; ".join(map(str, turns.talkers(side.start))) or "no speech"
            raise InputError(f"{side.name} has no talker {turns.chosen}; it holds {found}")
        return turns

    @property
    def count(self) -> int:
        return int(abs(self.labels).max(initial=0))

    @property
    def tries(self) -> int:
        """How many talkers could be the one who is meant."""
        return 1 if self.chosen else max(self.count, 1)

    @cached_property
    def mask(self) -> np.ndarray:
        """Where no speech was found all is kept, so that the guard can say what the recording is."""
        return abs(self.labels) == (self.chosen or MAIN) if self.count else np.ones(len(self.labels), bool)

    def measures(self) -> dict[str, float]:
        chosen, share = self.chosen or MAIN, 1.0
        if (count := self.count) > 1:
            held = held_frames(self.labels)
            share = held[chosen] / held.sum()
        return {"talkers": count, "talker": chosen, "share": share}

    def listed(self, start: float = 0.0) -> list[Turn]:
        """In spoken order, for a side that begins `start` seconds into its recording."""
        spans = {str(number): spans_of(self.labels == number) + start for number in range(1, self.count + 1)}
        turns = (Turn(name, *span) for name, own in spans.items() for span in own.round(2).tolist())
        return sorted(turns, key=lambda turn: turn.start)

    def talkers(self, start: float = 0.0) -> list[Talker]:
        return by_talker(self.listed(start))


def by_talker(turns: list[Turn]) -> list[Talker]:
    """In the order of their names."""
    talkers = []
    for name in sorted({turn.talker for turn in turns}):
        spans = [(start, end) for talker, start, end in turns if talker == name]
        talkers.append(Talker(name, round(sum(end - start for start, end in spans), 2), spans))
    return talkers


def ranked(labels: np.ndarray) -> np.ndarray:
    """The same turns, with the talkers numbered by how long they hold the floor."""
    if abs(labels).max(initial=0) < 2:
        return labels
    held = held_frames(labels)
    numbers = (np.argsort(np.argsort(-held, kind="stable")) + 1) * (held > 0)
    return (numbers.take(np.abs(labels)) * np.sign(labels)).astype(np.int8)


def held_frames(labels: np.ndarray) -> np.ndarray:
    """The frames for which each label holds the floor, with up to a second of the pause on each side of a turn."""
    return np.bincount(abs(labels), (moving_average(labels > NOBODY, 2 * FRAME_RATE + 1) > 0) & (labels != NOBODY))


def spans_of(mask: np.ndarray) -> np.ndarray:
    """(n, 2) seconds."""
    return np.stack(runs(mask), axis=1) / FRAME_RATE


def silenced_outside(mask: np.ndarray, signal: Signal) -> Signal:
    """Other sounds would pass for this talker's background noise, and set the level of their speech."""
    kept = np.zeros_like(signal.samples)
    for first, last in (spans_of(moving_average(mask, 2 * _MARGIN + 1) > 0) * signal.rate).round().astype(int).tolist():
        kept[first:last] = signal.samples[first:last]
    return Signal(kept, signal.rate)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
