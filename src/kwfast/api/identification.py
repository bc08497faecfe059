"""The search for a caller among a watch-list's speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kwfast.api.model import Model
from kwfast.api.roster import Roster, Summaries, Voiceprints
from kwfast.api.shortlist import shortlist
from kwfast.api.talkers import matched_talker
from kwfast.calibration.calibration import Answers, bounded
from kwfast.calibration.fusers import for_fusion, fuse
from kwfast.calibration.reasons import Reason
from kwfast.errors import InputError
from kwfast.extractors.statistics import Statistics
from kwfast.extractors.utterance import Utterance
from kwfast.scoring.raw import RawScores
from kwfast.scoring.trials import fair_trials, in_order
from kwfast.segmentation.turns import Talker
from kwfast.store.ragged import join, take

NOBODY = "lists nobody yet"

_FIRST_SCORED, _MOST_SCORED = 8, 256  # of a long list's speakers, beside those that `top` asks for
_ROUGHNESS = 0.5  # by which an llr may pass its estimate
_SLIGHT_CEILING = 3.0  # above this the guard sees too little risk to warn of


class Candidate(NamedTuple):
    name: str
    llr: float


@dataclass(frozen=True)
class Identification:
    """`name` is None for "none of them". `rate_supported` says whether calibration can vouch for the stated rate."""

    name: str | None
    candidates: list[Candidate]  # the best first
    threshold: float  # that the best llr must exceed
    false_alarm_rate: float
    rate_supported: bool
    warnings: list[str]
    reason: Reason | None  # as in `Result`, where no comparison has any evidence
    usable: bool
    talker: Talker | None  # as in `Result`, for the best candidate


@dataclass(frozen=True)
class _Compared:
    """One recording against some of the speakers."""

    names: np.ndarray
    raw: RawScores
    answers: Answers


def search(roster: Roster, utterances: Sequence[Utterance], rate: float, top: int) -> list[Identification]:
    model, tests = roster.model, Statistics.of(utterances, roster.model.extractors)
    compared, listed = compare(roster, tests, model.known_audio.recordings_of(tests), top)
    return [_answer(model, *pair, listed, rate, top) for pair in zip(utterances, compared, strict=True)]


def compare(roster: Roster, tests: Statistics, recordings: list[np.ndarray], top: int) -> tuple[list[_Compared], int]:
    """For each test; and the size of the list."""
    if not (size := len(listed := roster.current())):
        raise InputError(NOBODY, roster.file.path)
    if isinstance(listed, Voiceprints):
        return _exactly(roster.model, listed, tests, recordings), size
    return [_likeliest(roster, listed, tests.one(side), own, top) for side, own in enumerate(recordings)], size


def _exactly(model: Model, speakers: Voiceprints, tests: Statistics, recordings: list[np.ndarray]) -> list[_Compared]:
    in_background = np.isin(np.concatenate(recordings), model.known_audio.digests).any()
    several_talkers = np.any(tests.quality.get("tries", 1) > 1)  # any of whom may be in the background
    enrolments = speakers.trainable if in_background or several_talkers else speakers.scorable
    sides, targets = np.indices((len(tests), len(speakers))).reshape(2, -1)
    raw = in_order(trials.score(model) for trials in fair_trials(model, enrolments, tests, targets, sides))
    everything = _Compared(speakers.names[targets], raw, model.calibration.answers(raw))
    if len(tests) == 1:
        return [everything]
    return [take(everything, own) for own in np.arange(len(raw)).reshape(len(tests), -1)]


def _likeliest(roster: Roster, listed: Summaries, test: Statistics, recordings: np.ndarray, top: int) -> _Compared:
    """Scores the few with the best rough llrs, and then any others who might change the answer."""
    model, first = roster.model, max(_FIRST_SCORED, top)
    ids, rough = shortlist(model, listed, test, recordings, top + _MOST_SCORED)
    if not (speakers := roster.voiceprints(ids[:first].tolist())):  # all were replaced or removed just now
        return compare(roster, test, [recordings], top)[0][0]
    (compared,) = _exactly(model, speakers, test, [recordings])
    best = np.sort(compared.answers.llr)[-top:]
    likely, possible = (bounded(rough[first:] + more, model.calibration.speakers) for more in (0, _ROUGHNESS))
    doubtful = ids[first:][(likely > best[0]) | (possible > best[-1]) | (len(best) < top)]
    if len(doubtful) and (speakers := roster.voiceprints(doubtful.tolist())):
        return join([compared, *_exactly(model, speakers, test, [recordings])])
    return compared


def _answer(
    model: Model, utterance: Utterance, compared: _Compared, listed: int, rate: float, top: int
) -> Identification:
    names, raw, llr, reasons = compared.names, compared.raw, compared.answers.llr, compared.answers.reasons
    calibration, best = model.calibration, np.argsort(-llr, kind="stable")[:top]
    threshold, supported = calibration.alarms.threshold(rate, listed)
    limit = max(float(bounded(np.array(threshold), calibration.speakers)), 0)  # no evidence never names anybody
    if llr[best[0]] <= limit and not reasons[best[0]] and _passes_but_for_guard(model, take(raw, best[:1]), threshold):
        limit = float(np.nextafter(llr[best[0]], 0))
    candidates = [Candidate(names[number], float(llr[number])) for number in best]
    warnings = model.warnings(raw, best[0], reasons[best[0]], [utterance.side.information])
    if (holder := int(raw.shared_seconds.argmax())) != best[0] and raw.shared_seconds[holder]:
        held = f"{raw.shared_seconds[holder]:.1f} s of it are in the enrolment of {names[holder]!r}"
        warnings.insert(0, f"{held}, and count for nothing there")
    if 0 < (unusable := np.count_nonzero(reasons)) < len(names):
        which = "comparisons" if len(names) == listed else "closest comparisons"
        warnings.append(f"{unusable:,} of the {len(names):,} {which} have no evidence, and an llr of 0")
    if not supported:
        warnings.append(
            f"the calibration data ({calibration.speakers} speakers) cannot support a false-alarm rate of {rate:g} "
            f"for a list of {listed:,}; the threshold is extrapolated"
        )
    name = candidates[0].name if candidates[0].llr > limit else None
    reason = reasons[best[0]] if all(reasons) else None
    talker = matched_talker(utterance, raw, best[0])
    return Identification(name, candidates, limit, rate, supported, warnings, reason, reason is None, talker)


def _passes_but_for_guard(model: Model, trial: RawScores, threshold: float) -> bool:
    """The guard's slightest ceilings lie below most thresholds, and would hide one true speaker in ten."""
    calibration = model.calibration
    if not _SLIGHT_CEILING < calibration.validity.ceilings(trial)[0] < threshold:
        return False
    trial = for_fusion(trial, calibration.columns(trial), "llr")
    return bool(fuse(calibration.fusers["llr"], trial, calibration.speakers)[0, 0] > threshold)
