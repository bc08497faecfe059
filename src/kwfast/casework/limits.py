"""The range of recordings that a model was calibrated on. Outside it, a score is trusted less and less."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kwfast.casework.fusers import Labels
from kwfast.systems.comparison import Comparison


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
_UNSEEN_SPEAKERS = 3  # margins widen by this over the number of speakers: the next may be odder than all of them
_USUAL_NOVELTY = 0.98  # a quantile of the target trials
# Trust falls fast past the usual novelty, to where no score is confident; then slowly, since it may be an odd voice.
_NOVELTY_RATIOS, _NOVELTY_TRUST = (0.85, 1.1, 2.0, 4.0), (1.0, 0.3, 0.15, 0.0)
_SETTLED_SECONDS = 3.0  # of speech, at which a profile's own noise equals the differences between sides
_LEAST_TRUST = 0.02  # no evidence to speak of, but the trials keep their order
_MENTIONED = 0.98  # trust, under which a result says why


@dataclass(frozen=True)
class Limit:
    fact: str
    value: float  # the furthest that calibration saw
    trusted: float
    worthless: float
    complaint: str

    def trust(self, values: np.ndarray) -> np.ndarray:
        """From 1 smoothly to 0. An unknown value is trusted."""
        way = np.clip(np.nan_to_num((values - self.trusted) / (self.worthless - self.trusted)), 0, 1)
        return 1 - way**2 * (3 - 2 * way)


@dataclass(frozen=True)
class Limits:
    limits: tuple[Limit, ...]
    novelties: dict[str, float]  # for each channel profile, about the most that one speaker's sides shared

    @classmethod
    def fit(cls, found: Comparison, labels: Labels) -> Self:
        """From the calibration trials."""
        spoken = found.test["seconds"] > 0
        shortest = max(float(np.quantile(found.test["seconds"][spoken], _OUTLIERS)), _ENOUGH_SECONDS)
        too_short = "holds too little speech ({value:.1f} s); calibration had {limit:.1f} s or more"
        limits = [Limit("seconds", shortest, shortest, _WORTHLESS_SHARE * shortest, too_short)]
        widening = 1 + _UNSEEN_SPEAKERS / labels.target_speakers
        for fact, values in found.test.items():
            seen = values[spoken & ~np.isnan(values)].astype(np.float64)
            rules = [_RULES[fact]] if fact in _RULES else []
            if fact.startswith("fit ") and len(seen) and (spread := seen.std()):
                unlike = "does not fit the background model as the calibration's recordings did"
                rules = [_Rule(direction, _FIT_GRACE * spread, _FIT_REACH * spread, unlike) for direction in (-1, 1)]
            for direction, grace, reach, complaint in rules:
                value = direction * float(np.quantile(direction * seen, 1 - _OUTLIERS))
                trusted, worthless = (value + direction * widening * margin for margin in (grace, reach))
                limits.append(Limit(fact, value, trusted, worthless, complaint))
        novelties = {}
        for name, shared in _shared_novelty(found).items():
            if len(seen := shared[labels.whole & labels.is_target & ~np.isnan(shared)]):
                novelties[name] = max(float(np.quantile(seen, _USUAL_NOVELTY)), 1) * widening
        return cls(tuple(limits), novelties)

    def trust(self, found: Comparison) -> np.ndarray:
        """What is left (T,) of each trial's llr."""
        singly = [limit.trust(facts[limit.fact]) for facts in _sides(found).values() for limit in self.limits]
        return np.min([*singly, self._trust_in_pair(found)], axis=0).clip(min=_LEAST_TRUST)

    def _trust_in_pair(self, found: Comparison) -> np.ndarray:
        shared = _shared_novelty(found)
        ratios = [np.nan_to_num(shared[name] / usual) for name, usual in self.novelties.items()]
        return np.interp(np.max([np.zeros(len(found.shared)), *ratios], axis=0), _NOVELTY_RATIOS, _NOVELTY_TRUST)

    def complaints(self, found: Comparison, trial: int) -> list[str]:
        """Why a trial is not wholly trusted."""
        complaints = []
        for side, facts in _sides(found).items():
            if not facts["seconds"][trial]:
                complaints.append(f"the {side} holds no speech that can be used")
                continue
            for limit in self.limits:
                if limit.trust(value := facts[limit.fact][trial]) < _MENTIONED:
                    complaints.append(f"the {side} {limit.complaint.format(value=value, limit=limit.value)}")
        if self._trust_in_pair(found)[trial] < _MENTIONED:
            complaints.append(
                "both recordings differ in the same way from those in calibration, as on one unfamiliar channel"
            )
        return list(dict.fromkeys(complaints))


def _sides(found: Comparison) -> dict[str, dict[str, np.ndarray]]:
    return {"enrolment": found.enrolled | {"seconds": found.enrolled_seconds}, "test recording": found.test}


def _shared_novelty(found: Comparison) -> dict[str, np.ndarray]:
    enrolled, tested = (
        seconds / (seconds + _SETTLED_SECONDS) for seconds in (found.enrolled_seconds, found.test["seconds"])
    )
    return {name: shared * np.sqrt(enrolled * tested) for name, shared in found.novelty.items()}
