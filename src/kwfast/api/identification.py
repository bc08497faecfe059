"""The search for a caller among a watch-list's speakers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kwfast.api.list_file import ListContents
from kwfast.api.model import Model
from kwfast.api.talkers import matched_talker
from kwfast.calibration.calibration import bounded
from kwfast.calibration.reasons import Reason
from kwfast.extractors.utterance import Utterance
from kwfast.scoring.trials import in_order
from kwfast.segmentation.turns import Talker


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


def search(
    model: Model, listed: ListContents, utterances: Sequence[Utterance], rate: float, top: int
) -> Iterator[Identification]:
    assert listed.enrolments is not None
    names, calibration = list(listed.sources), model.calibration
    threshold, supported = calibration.alarms.threshold(rate, len(names))
    raw = in_order(trials.score(model) for trials in model.trials(listed.enrolments, utterances))
    limit = max(float(bounded(np.array(threshold), calibration.speakers)), 0)  # no evidence never names anybody
    answers = calibration.answers(raw)
    for side, scores in enumerate(answers.llr.reshape(len(utterances), -1)):
        best, reasons = np.argsort(-scores, kind="stable")[:top], answers.reasons.reshape(len(utterances), -1)[side]
        candidates = [Candidate(names[number], float(scores[number])) for number in best]
        warnings = model.warnings(
            raw, side * len(names) + best[0], reasons[best[0]], [utterances[side].side.information]
        )
        shared = raw.shared_seconds[side * len(names) : (side + 1) * len(names)]
        if (holder := int(shared.argmax())) != best[0] and shared[holder]:
            held = f"{shared[holder]:.1f} s of it are in the enrolment of {names[holder]!r}"
            warnings.insert(0, f"{held}, and count for nothing there")
        if 0 < (unusable := np.count_nonzero(reasons)) < len(names):
            warnings.append(f"{unusable:,} of the {len(names):,} comparisons have no evidence, and an llr of 0")
        if not supported:
            warnings.append(
                f"the calibration data ({calibration.speakers} speakers) cannot support a false-alarm rate of {rate:g} "
                f"for a list of {len(names):,}; the threshold is extrapolated"
            )
        name = candidates[0].name if candidates[0].llr > limit else None
        reason = reasons[best[0]] if all(reasons) else None
        talker = matched_talker(utterances[side], raw, side * len(names) + best[0])
        yield Identification(name, candidates, limit, rate, supported, warnings, reason, reason is None, talker)
