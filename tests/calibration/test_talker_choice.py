import numpy as np
import pytest

from kwfast.calibration.reasons import Reason
from kwfast.calibration.talker_choice import Verdicts, Voices, compared


def choice(*recordings):
    """Each recording is like "A6 B4": people, with their tenths of it. Only one person's voices sound alike."""
    talkers = [(number, talker) for number, each in enumerate(recordings) for talker in each.split()]
    numbers, people = np.array([number for number, _ in talkers]), np.array([talker[0] for _, talker in talkers])
    trials = compared(numbers)
    same = people[trials[0]] == people[trials[1]]
    verdicts = Verdicts(np.where(same, 5.0, -4.0), ~same)
    return Voices.of(numbers, np.array([int(talker[1:]) / 10 for _, talker in talkers]), trials, verdicts).choice()


@pytest.mark.parametrize(
    ("recordings", "expected"),
    [
        (["A7 B3"], [1]),
        (["A5 B5"], Reason.SEVERAL_TALKERS),
        (["A4 B3 A3"], [1]),
        (["A5 B5", "C8 B2"], [2, 2]),
        (["A7 B3", "A7 B3"], [1, 1]),
        (["A6 B4", "B6 A4"], Reason.SEVERAL_TALKERS),
        (["A7 A3", "A10"], [1, 1]),
        (["A10", "B10"], Reason.DIFFERENT_PEOPLE),
        (["A10"] * 9, [1] * 9),
        (["A10"] * 8 + ["B10"], Reason.DIFFERENT_PEOPLE),
        (["A10"] * 8 + ["B7 A3"], [1] * 8 + [2]),
    ],
)
def test_who_is_enrolled(recordings, expected):
    assert choice(*recordings) == expected


def test_the_comparisons_grow_linearly():
    assert compared(np.arange(400)).shape[1] < 2.1 * compared(np.arange(200)).shape[1]
