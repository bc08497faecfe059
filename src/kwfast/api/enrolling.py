"""From a speaker's recordings to the talker in each who is that speaker."""

from collections.abc import Sequence

import numpy as np

from kwfast.calibration.calibration import Calibration
from kwfast.calibration.reasons import Reason
from kwfast.calibration.talker_choice import Verdicts, Voices, compared
from kwfast.errors import InputError
from kwfast.extractors.statistics import Statistics
from kwfast.extractors.utterance import Utterance
from kwfast.scoring.enrolment import Enrolments, enrolment_sides, grouped, trained
from kwfast.scoring.systems import Systems
from kwfast.scoring.trials import fair_trials, in_order
from kwfast.store.ragged import join, take

_NAMED_SIDES = 6


def untrained_speaker(
    systems: Systems, calibration: Calibration, utterances: Sequence[Utterance], earlier: Enrolments | None = None
) -> Enrolments:
    """One speaker, from these recordings and from any that were enrolled `earlier`."""
    voices = [systems.front_ends.each_talker(utterance) for utterance in utterances]
    statistics = Statistics.of([voice for own in voices for voice in own], systems.extractors)
    members, known = enrolment_sides(systems, statistics), [] if earlier is None else [earlier]
    members = join([*known, members])
    is_open = any(utterance.turns and utterance.side.talker is None for utterance in utterances)
    if is_open and len(members) > 1:
        sizes = [1] * len(known) + list(map(len, voices))
        choice = _voices(systems, calibration, members, statistics, sizes).choice()
        if isinstance(choice, Reason):
            raise InputError(_refusal(choice, utterances, bool(known)))
        members = take(members, np.cumsum([0, *sizes[:-1]]) + choice - 1)
    return grouped(systems, members, [range(len(members))])


def _voices(
    systems: Systems, calibration: Calibration, members: Enrolments, statistics: Statistics, sizes: list[int]
) -> Voices:
    """An earlier enrolment comes first among the members. It has no statistics, so it is never the test."""
    known, recordings = len(members) - len(statistics), np.repeat(np.arange(len(sizes)), sizes)
    trials = compared(recordings)
    trials = trials[:, trials[1] >= known]
    enrolled, targets = np.unique(trials[0], return_inverse=True)
    batches = fair_trials(systems, trained(systems, take(members, enrolled)), statistics, targets, trials[1] - known)
    verdicts = Verdicts.of(calibration, in_order(batch.score(systems) for batch in batches))
    return Voices.of(recordings, np.append([1] * known, statistics.quality["share"]), trials, verdicts)


def _refusal(reason: Reason, utterances: Sequence[Utterance], adding: bool) -> str:
    if reason == Reason.DIFFERENT_PEOPLE:
        names = [utterance.side.name for utterance in utterances[:_NAMED_SIDES]]
        names += ["..."] * (len(utterances) > _NAMED_SIDES) + ["those enrolled before"] * adding
        return (
            f"these recordings are evidently not all of one person: {', '.join(names)}. "
            'Enrol only those of the speaker; if you are sure, say talker="all" (--talker all) for each'
        )
    lines = [
        f"\n  {each.side.name}: {'; '.join(map(str, each.turns.talkers(each.side.start)))}"
        for each in utterances
        if each.turns and each.turns.tries > 1
    ]
    return (
        f"an enrolment holds several talkers, and it is not clear who is meant:{''.join(lines[:_NAMED_SIDES])}\n"
        "Choose one with talker=1 (--talker 1, or --enroll-talker 1), give their segments, or add another recording "
        'of them. If they are one person, say talker="all"'
    )
