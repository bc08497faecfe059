"""The circumstances of a trial that the slope and the offset of its calibration may follow."""

from collections.abc import Collection

import numpy as np

from kwfast.scoring.raw import RawScores

_UNKNOWN, _MIXED = 3, 4
_SETTLED_SECONDS = 3.0  # of speech, at which a profile's own noise equals the differences between sides
_VOICE_MISMATCH = 0.1  # about what one voice gives; past that, mismatch counts by its logarithm


def channel_pairs(raw: RawScores) -> np.ndarray:
    """(T,) 0 for tel-tel, 1 for tel-mic and 2 for mic-mic; 3 if a type is unknown, and 4 for an enrolment of both."""
    enrolled, microphones = raw.enrolled["mic"], raw.enrolled["mic"] + raw.test["mic"]
    return np.select([np.isnan(microphones), enrolled % 1 > 0], [_UNKNOWN, _MIXED], microphones).astype(np.intp)


def shared_mismatch(raw: RawScores) -> dict[str, np.ndarray]:
    """(T, 2) for each channel profile. It is discounted where little speech makes the profiles noisy."""
    weights = np.sqrt(_settled(raw.enrolled_seconds) * _settled(raw.test["seconds"]))[:, None]
    return {name: shared * weights for name, shared in raw.mismatch.items()}


def _settled(seconds: np.ndarray) -> np.ndarray:
    return seconds / (seconds + _SETTLED_SECONDS)


def quality_measures(raw: RawScores, seen_pairs: Collection[int]) -> dict[str, np.ndarray]:
    """(T,) by the names that models store. NaN is unknown, as are channel types in a pair that was not seen."""
    seen = np.where(np.isin(channel_pairs(raw), list(seen_pairs)), 1, np.nan)
    enrolled_mic, test_mic = raw.enrolled["mic"] * seen, raw.test["mic"] * seen
    snr = np.array([quality.get("snr", np.zeros(len(raw))) for quality in (raw.enrolled, raw.test)])
    measures = {
        "sides": 1 / np.maximum(raw.enrolled["sides"], 1),
        "enrolled seconds": (raw.enrolled_seconds + 1) ** -0.5,
        "test seconds": (raw.test["seconds"] + 1) ** -0.5,
        "tel-mic": enrolled_mic * (1 - test_mic) + test_mic * (1 - enrolled_mic),
        "mic-mic": enrolled_mic * test_mic,
        "lower snr": snr.min(axis=0),
        "snr difference": np.ptp(snr, axis=0),
    }
    measures["both seconds"] = measures["enrolled seconds"] * measures["test seconds"]
    if raw.mismatch:  # features have no channel profiles
        sides = (raw.enrolled, raw.enrolled_seconds), (raw.test, raw.test["seconds"])
        distances = [sum(side[f"distance {name}"] for name in raw.mismatch) * _settled(s) for side, s in sides]
        measures["distance"] = np.log(distances[0] * distances[1] + 1e-3)
        measures["distance if short"] = measures["distance"] * measures["both seconds"]
    return measures | {name: raw.enrolled[name] + fit for name, fit in raw.test.items() if name.startswith("fit ")}


def damage_cues(raw: RawScores) -> dict[str, np.ndarray]:
    """What tells that one side is damaged, or both. Durations are among them because they move the others."""
    cues = {f"shared {name}": np.arcsinh(each[:, 0] / _VOICE_MISMATCH) for name, each in shared_mismatch(raw).items()}
    for name in raw.test:
        if name.startswith(("fit ", "distance ", "snr", "seconds")):
            sides = np.array([raw.enrolled[name], raw.test[name]])
            sides = np.log(sides + 1e-3) if name.startswith("distance ") else sides
            sides = (sides + 1) ** -0.5 if name == "seconds" else sides
            cues |= {f"lower {name}": sides.min(axis=0), f"higher {name}": sides.max(axis=0)}
    return cues
