"""Whom to enrol, where recordings hold several talkers or may be of different people."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from kwfast.calibration.calibration import Calibration
from kwfast.calibration.reasons import Reason
from kwfast.scoring.raw import RawScores

Option = TypeVar("Option")
Person = np.ndarray  # the numbers of one or more voices of a recording

_DOMINANCE = 1.4  # times the next talker's share
_ALIKE = -0.5  # the llr above which two talkers of one recording may be one person
_SURELY_OTHER, _OTHER_WITH_PITCH = -3.5, -1.0  # llrs
_PITCH_APART = 0.3  # in its logarithm; one voice seldom moves so far between recordings
_FEWEST_SECONDS = 2.0  # of speech on each side; a word or two can score low against its own speaker
_ANCHORS = 3  # recordings that all others are compared with, so that the work grows linearly


def compared(recordings: np.ndarray) -> np.ndarray:
    """(2, trials): which voice to enrol and which to test, given each voice's recording."""
    wanted = (recordings[:, None] < _ANCHORS) | (recordings[:, None] == recordings)
    return np.array(np.nonzero(wanted & ~np.eye(len(recordings), dtype=bool)))


@dataclass(frozen=True)
class Verdicts:
    """(T,) for trials among voices."""

    llr: np.ndarray
    different: np.ndarray  # evidently

    @classmethod
    def of(cls, calibration: Calibration, raw: RawScores) -> Self:
        """Supervector scores level off among strangers, even between a man and a woman, so pitch may decide."""
        answers, apart = calibration.answers(raw), abs(raw.enrolled["log pitch"] - raw.test["log pitch"]) > _PITCH_APART
        low = (answers.limited < 0) | (answers.llr < np.where(apart, _OTHER_WITH_PITCH, _SURELY_OTHER))
        return cls(answers.llr, low & (np.minimum(raw.enrolled_seconds, raw.test["seconds"]) >= _FEWEST_SECONDS))


@dataclass(frozen=True)
class Voices:
    """The talkers of an enrolment's recordings, in order, and how alike they are."""

    recordings: np.ndarray  # (V,) from 0
    shares: np.ndarray  # (V,) of its recording's speech
    llr: np.ndarray  # (V, V); -inf where they were not compared
    possible: np.ndarray  # (V, V) whether they were compared, and are not evidently different

    @classmethod
    def of(cls, recordings: np.ndarray, shares: np.ndarray, trials: np.ndarray, verdicts: Verdicts) -> Self:
        llr, counts, possible = np.zeros((3, len(recordings), len(recordings)))
        llr[*trials], counts[*trials], possible[*trials] = verdicts.llr, 1, ~verdicts.different
        means = np.where(counts + counts.T, (llr + llr.T) / np.maximum(counts + counts.T, 1), -np.inf)
        return cls(recordings, shares, means, possible + possible.T > 0)

    def choice(self) -> list[int] | Reason:
        """The talker to use in each recording, by their number there; or why none can be chosen."""
        everybody = [self._people(np.flatnonzero(self.recordings == each)) for each in np.unique(self.recordings)]
        if common := self._common(everybody):
            chosen = _dominant(common, list(map(self._share, common)))
        else:
            mains = [_dominant(people, [self._share([person]) for person in people]) for people in everybody]
            found = [main for main in mains if main is not None]
            chosen = found if len(found) == len(mains) else None
        if chosen is None:
            return Reason.SEVERAL_TALKERS
        if not _connected(chosen, self.possible):
            return Reason.DIFFERENT_PEOPLE
        firsts = np.searchsorted(self.recordings, self.recordings)
        return [int(person[0] - firsts[person[0]]) + 1 for person in chosen]

    def _people(self, voices: np.ndarray) -> list[Person]:
        """Those of one recording. Where no voice dominates, alike voices count as one, whose first is used."""
        if _dominant(list(voices), self.shares[voices].tolist()) is not None:
            return list(voices[:, None])
        return [voices[group] for group in _groups(self.llr[np.ix_(voices, voices)] > _ALIKE)]

    def _common(self, everybody: list[list[Person]]) -> list[list[Person]]:
        """For each speaker who is in all recordings, the person that they are in each."""
        lines = [[first, *(self._likest(first, people) for people in everybody[1:])] for first in everybody[0]]
        common, taken = [], set[int]()
        for line in sorted(lines, key=self._share, reverse=True):
            if taken.isdisjoint(voices := np.concatenate(line).tolist()) and _connected(line, self.llr > 0):
                common.append(line)
                taken.update(voices)
        return common

    def _likest(self, person: Person, people: list[Person]) -> Person:
        """A talker's share of the recording serves as their prior probability."""
        return max(people, key=lambda other: self.llr[np.ix_(person, other)].max() + np.log(self._share([other])))

    def _share(self, people: list[Person]) -> float:
        return float(self.shares[np.concatenate(people)].sum())


def _dominant(options: list[Option], shares: Sequence[float]) -> Option | None:
    *_, second, first = sorted([0, *shares])
    return options[int(np.argmax(shares))] if first >= _DOMINANCE * second else None


def _connected(people: list[Person], links: np.ndarray) -> bool:
    voices, firsts = np.concatenate(people), np.cumsum([0, *map(len, people[:-1])])
    linked = np.logical_or.reduceat(np.logical_or.reduceat(links[np.ix_(voices, voices)], firsts), firsts, axis=1)
    return len(_groups(linked)) == 1


def _groups(links: np.ndarray) -> list[np.ndarray]:
    """The members of each connected part of a graph."""
    labels = np.arange(len(links))
    while ((lowest := np.where(links, labels, labels[:, None]).min(axis=1)) < labels).any():
        labels = np.minimum(labels, lowest)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]
