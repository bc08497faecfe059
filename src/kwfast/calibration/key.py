"""What is known of calibration trials, and how much each should count."""

from dataclasses import dataclass

import numpy as np

from kwfast.calibration.quality_measures import channel_pairs
from kwfast.scoring.raw import RawScores

FEWEST_SPEAKERS = 5  # with target trials, to calibrate on


@dataclass(frozen=True)
class Key:
    is_target: np.ndarray
    speakers: np.ndarray  # (T, 2) numbers: the model's and the test's
    lists: np.ndarray  # the number of the trial list that each came from
    whole: np.ndarray  # False where a side is an excerpt or a damaged copy
    same_session: np.ndarray  # a target trial whose test shares its `session` or its recording with the enrolment
    damaged: np.ndarray  # where a side has simulated damage

    @property
    def target_speakers(self) -> int:
        return 0 if self.is_target.all() else len(np.unique(self.speakers[self.is_target, 0]))

    @property
    def spans_sessions(self) -> bool:
        """Whether enough speakers have target trials across sessions."""
        return len(np.unique(self.speakers[self.is_target & self.whole & ~self.same_session, 0])) >= FEWEST_SPEAKERS

    def counted(self, raw: RawScores) -> np.ndarray:
        """Which trials to fit on: no same-session targets where there are others, and no class that lacks a kind."""
        counted = ~(self.same_session & self.spans_sessions)
        cells = self._cells(raw)
        targets, others = (np.bincount(cells, counted & kind) for kind in (self.is_target, ~self.is_target))
        return counted & (targets * others > 0)[cells]

    def weights(self, raw: RawScores) -> np.ndarray:
        """Adding up to a half for each kind of trial, and to the same for each list.

        Within a list and a pair of channel types, targets and non-targets weigh the same. Otherwise calibration would
        learn where the protocol has its targets, and count that as evidence.
        """
        cells = self._cells(raw)
        targets, others = (np.bincount(cells, kind)[cells] for kind in (self.is_target, ~self.is_target))
        weights = np.where(self.is_target, others > 0, targets / np.maximum(others, 1))
        weights /= np.maximum(np.bincount(self.lists, weights), 1)[self.lists]
        return weights / (weights.sum() or 1)

    def _cells(self, raw: RawScores) -> np.ndarray:
        pairs = channel_pairs(raw)
        return self.lists * (pairs.max(initial=0) + 1) + pairs
