"""The circumstances of a trial that the slope and the offset of its calibration may follow."""

from collections.abc import Collection

import numpy as np

from kwfast.scoring.trials import RawScores

_UNKNOWN, _MIXED = 3, 4


def channel_pairs(raw: RawScores) -> np.ndarray:
    """(T,) 0 for tel-tel, 1 for tel-mic and 2 for mic-mic; 3 if a type is unknown, and 4 for an enrolment of both."""
    enrolled, microphones = raw.enrolled["mic"], raw.enrolled["mic"] + raw.test["mic"]
    return np.select([np.isnan(microphones), enrolled % 1 > 0], [_UNKNOWN, _MIXED], microphones).astype(np.intp)


def quality_measures(raw: RawScores, seen_pairs: Collection[int]) -> dict[str, np.ndarray]:
    """(T,) by the names that models store. NaN is unknown, as are channel types in a pair that was not seen."""
    seen = np.where(np.isin(channel_pairs(raw), list(seen_pairs)), 1, np.nan)
    enrolled_mic, test_mic = raw.enrolled["mic"] * seen, raw.test["mic"] * seen
    snr = np.array([quality.get("snr", np.zeros(len(raw))) for quality in (raw.enrolled, raw.test)])
    return {
        "sides": 1 / np.maximum(raw.enrolled["sides"], 1),
        "enrolled seconds": (raw.enrolled_seconds + 1) ** -0.5,
        "test seconds": (raw.test["seconds"] + 1) ** -0.5,
        "tel-mic": enrolled_mic * (1 - test_mic) + test_mic * (1 - enrolled_mic),
        "mic-mic": enrolled_mic * test_mic,
        "lower snr": snr.min(axis=0),
        "snr difference": np.ptp(snr, axis=0),
    }
