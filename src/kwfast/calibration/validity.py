"""The range of recordings that a model was calibrated on. Outside it, a score is trusted less and less."""

from typing import NamedTuple, Self

import numpy as np

from kwfast.calibration.key import Key
from kwfast.calibration.reasons import Reason
from kwfast.scoring.trials import RawScores
from kwfast.store import schema


class _Rule(NamedTuple):
    """Trust is whole up to `grace` past the furthest value that calibration saw, and gone at `reach`."""

    direction: int  # 1 where high values are the danger, -1 where low ones are
    grace: float
    reach: float
    complaint: str


_RULES = {
    "snr": _Rule(-1, 2, 8, "is noisier ({value:.0f} dB SNR) than any in calibration ({limit:.0f} dB)"),
    "low": _Rule(1, 30, 150, "lacks the sound below {value:.0f} Hz, where calibration had it from {limit:.0f} Hz"),
    "high": _Rule(-1, 100, 400, "lacks the sound above {value:.0f} Hz, where calibration had it to {limit:.0f} Hz"),
    "variety": _Rule(-1, 0.4, 1.0, "changes too little to be speech"),
    "tonality": _Rule(1, 2, 5, "sounds more like tones than speech"),
}
_FIT_GRACE, _FIT_REACH = 1.0, 3.0  # standard deviations of the calibration sides' fit
_ENOUGH_SECONDS, _WORTHLESS_SHARE = 1.0, 0.25  # less speech is never wholly trusted, whatever calibration saw
_OUTLIERS = 0.005  # of the calibration sides, so that one broken file does not widen the range
_UNSEEN_SPEAKERS = 3  # margins widen by this over the number of speakers: the next speaker may lie outside all of them
_USUAL_MISMATCH = 0.98  # a quantile of the target trials
# Trust falls fast past the usual mismatch, until no score is confident; then slowly, as the cause may be the voice.
_MISMATCH_RATIOS, _MISMATCH_TRUST = (0.85, 1.1, 2.0, 4.0), (1.0, 0.3, 0.15, 0.0)
_SETTLED_SECONDS = 3.0  # of speech, at which a profile's own noise equals the differences between sides
_MENTIONED = 0.5  # trust, under which a trial has no evidence
_REASONS = {"seconds": Reason.TOO_SHORT, "variety": Reason.NOT_SPEECH, "tonality": Reason.NOT_SPEECH}


@schema.stored(schema.LIMIT)
class Limit:
    measure: str
    value: float  # the furthest that calibration saw
    trusted: float
    worthless: float
    complaint: str

    def trust(self, values: np.ndarray) -> np.ndarray:
        """From 1 smoothly to 0. An unknown value is trusted."""
        way = np.clip(np.nan_to_num((values - self.trusted) / (self.worthless - self.trusted)), 0, 1)
        return 1 - way**2 * (3 - 2 * way)


@schema.stored(schema.VALIDITY_RANGE)
class ValidityRange:
    limits: tuple[Limit, ...]
    mismatch: dict[str, float]  # for each channel profile, about the most that one speaker's sides shared

    @classmethod
    def fit(cls, raw: RawScores, key: Key) -> Self:
        """From the calibration trials."""
        spoken = raw.test["seconds"] > 0
        shortest = max(float(np.quantile(raw.test["seconds"][spoken], _OUTLIERS)), _ENOUGH_SECONDS)
        too_short = "holds too little speech ({value:.1f} s); calibration had {limit:.1f} s or more"
        limits = [Limit("seconds", shortest, shortest, _WORTHLESS_SHARE * shortest, too_short)]
        widening = 1 + _UNSEEN_SPEAKERS / key.target_speakers
        for measure, values in raw.test.items():
            seen = values[spoken & ~np.isnan(values)].astype(np.float64)
            rules = [_RULES[measure]] if measure in _RULES else []
            if measure.startswith("fit ") and len(seen) and (spread := seen.std()):
                unlike = "does not fit the background model as the calibration's recordings did"
                rules = [_Rule(direction, _FIT_GRACE * spread, _FIT_REACH * spread, unlike) for direction in (-1, 1)]
            for direction, grace, reach, complaint in rules:
                value = direction * float(np.quantile(direction * seen, 1 - _OUTLIERS))
                trusted, worthless = (value + direction * widening * margin for margin in (grace, reach))
                limits.append(Limit(measure, value, trusted, worthless, complaint))
        mismatch = {}
        for name, shared in _shared_mismatch(raw).items():
            if len(seen := shared[key.whole & key.is_target & ~np.isnan(shared)]):
                mismatch[name] = max(float(np.quantile(seen, _USUAL_MISMATCH)), 1) * widening
        return cls(tuple(limits), mismatch)

    def reasons(self, raw: RawScores) -> np.ndarray:
        """(T,) objects: why each trial is outside the range, or None."""
        reasons = np.full(len(raw), None)
        reasons[self._trust_in_pair(raw) < _MENTIONED] = Reason.UNFAMILIAR_AUDIO
        for quality in _sides(raw).values():
            for limit in reversed(self.limits):
                reason = _REASONS.get(limit.measure, Reason.UNFAMILIAR_AUDIO)
                reasons[limit.trust(quality[limit.measure]) < _MENTIONED] = reason
        return reasons

    def _trust_in_pair(self, raw: RawScores) -> np.ndarray:
        shared = _shared_mismatch(raw)
        ratios = [np.nan_to_num(shared[name] / usual) for name, usual in self.mismatch.items()]
        return np.interp(np.max([np.zeros(len(raw)), *ratios], axis=0), _MISMATCH_RATIOS, _MISMATCH_TRUST)

    def complaints(self, raw: RawScores, trial: int) -> list[str]:
        """Why a trial is not wholly trusted."""
        complaints = []
        for side, quality in _sides(raw).items():
            if not quality["seconds"][trial]:
                complaints.append(f"the {side} holds no speech that can be used")
                continue
            for limit in self.limits:
                if limit.trust(value := quality[limit.measure][trial]) < _MENTIONED:
                    complaints.append(f"the {side} {limit.complaint.format(value=value, limit=limit.value)}")
        if self._trust_in_pair(raw)[trial] < _MENTIONED:
            complaints.append(
                "both recordings differ in the same way from those in calibration, as on one unfamiliar channel"
            )
        return list(dict.fromkeys(complaints))


def _sides(raw: RawScores) -> dict[str, dict[str, np.ndarray]]:
    return {"enrolment": raw.enrolled | {"seconds": raw.enrolled_seconds}, "test recording": raw.test}


def _shared_mismatch(raw: RawScores) -> dict[str, np.ndarray]:
    enrolled, tested = (
        seconds / (seconds + _SETTLED_SECONDS) for seconds in (raw.enrolled_seconds, raw.test["seconds"])
    )
    return {name: shared * np.sqrt(enrolled * tested) for name, shared in raw.mismatch.items()}
