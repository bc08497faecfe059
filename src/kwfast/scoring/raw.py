"""Scores before calibration."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RawScores:
    """The scores of a batch of trials, with all else that calibration needs."""

    numbers: np.ndarray  # (T,) of the trials, among those that were asked for
    scores: dict[str, np.ndarray]  # for each scorer (T, parts), NaN without evidence
    test: dict[str, np.ndarray]  # for each quality measure (T,)
    enrolled: dict[str, np.ndarray]  # as in `Enrolments.mean_quality`
    mismatch: dict[str, np.ndarray]  # for each channel profile (T, 2), as in `DomainMismatch.shared`
    classes: dict[str, np.ndarray]  # for each fusion that has classes (T,)
    shared_seconds: np.ndarray  # of the test's speech that were left out, being also in the enrolment

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def enrolled_seconds(self) -> np.ndarray:
        return np.nan_to_num(self.enrolled["seconds"]) * self.enrolled["sides"]

    @property
    def telephone(self) -> np.ndarray:
        return (self.test["tel"] == 1) & (self.enrolled["tel"] == 1)
