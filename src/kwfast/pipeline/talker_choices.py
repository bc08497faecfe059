"""Choosing the talker in a job's enrolments, as `Model.enroll` does. One that it would refuse gives no evidence."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from kwfast.api.model import Model
from kwfast.calibration.reasons import REFUSALS, Reason
from kwfast.calibration.talker_choice import Verdicts, Voices, compared
from kwfast.extractors.statistics import QUALITY
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.scoring import Enrolled, score_lists
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.trial_lists import TrialList
from kwfast.scoring.raw import RawScores
from kwfast.scoring.trials import in_order
from kwfast.segmentation.turns import MAIN
from kwfast.store.ragged import take


def with_chosen_talkers(
    store: StatisticsStore, model: Model, lists: Sequence[TrialList], raw: RawScores, *, uncalibrated: bool = False
) -> RawScores:
    """`raw` holds the lists' trials, with each enrolled side's main talker.

    If it was scored while the model was `uncalibrated`, the tests' talkers are chosen again too.
    """
    if model.front_ends.segmenter is None:
        return raw
    choices = _choices(store, model, list(dict.fromkeys(m for each in lists if each.is_whole for m in each.models)))
    chosen = {enrolled: choice for enrolled, choice in choices.items() if not isinstance(choice, Reason)}

    def trials_of(models: Container[Enrolled]) -> list[np.ndarray]:
        return [np.array([enrolled in models for enrolled in each.models], bool)[each.targets] for each in lists]

    several = np.split((raw.test["tries"] > 1) & uncalibrated, np.cumsum([len(each.tests) for each in lists])[:-1])
    changed = list(map(np.logical_or, trials_of(chosen), several))
    if (numbers := np.flatnonzero(np.concatenate(changed))).size:
        again = [each.only(np.flatnonzero(mask)) for each, mask in zip(lists, changed, strict=True) if mask.any()]
        again = [replace(each, models=[chosen.get(enrolled, enrolled) for enrolled in each.models]) for each in again]
        store.ensure(item for each in again for item in each.items)
        kept = take(raw, np.setdiff1d(np.arange(len(raw)), numbers))
        raw = in_order([kept, replace(score_lists(store, model, again), numbers=numbers)])
    for reason in REFUSALS:
        refused = np.concatenate(trials_of({enrolled for enrolled, choice in choices.items() if choice is reason}))
        raw = replace(raw, enrolled=raw.enrolled | {str(reason): refused})
    return raw


def _choices(store: StatisticsStore, model: Model, models: list[Enrolled]) -> dict[Enrolled, Enrolled | Reason]:
    """For the models whose main talkers will not do."""
    voices_of = {
        side: [side] if count == 1 else [replace(side, talker=number + 1) for number in range(int(count))]
        for side, count in _measure(store, "tries", [side for enrolled in models for side in enrolled]).items()
    }
    voices = {
        enrolled: own
        for enrolled in models
        if len(own := [voice for side in enrolled for voice in voices_of[side]]) > 1
        and any(side.entry.side.talker is None for side in enrolled)
    }
    if not voices:
        return {}
    store.ensure(items := list(dict.fromkeys(chain.from_iterable(voices.values()))))
    shares, numbers = _measure(store, "share", items), {item: number for number, item in enumerate(items)}
    recordings = {each: np.repeat(np.arange(len(each)), [len(voices_of[side]) for side in each]) for each in voices}
    trials = {enrolled: compared(own) for enrolled, own in recordings.items()}
    firsts, tests = np.hstack([np.array([numbers[voice] for voice in voices[each]])[trials[each]] for each in voices])
    distinct, targets = np.unique(firsts, return_inverse=True)
    listed = TrialList.made([(items[number],) for number in distinct], items, targets, tests)
    verdicts, end = Verdicts.of(model.calibration, score_lists(store, model, [listed])), 0
    choices: dict[Enrolled, Enrolled | Reason] = {}
    for enrolled, own in voices.items():
        rows = range(end, end := end + trials[enrolled].shape[1])
        own_shares = np.array([shares[voice] for voice in own])
        choice = Voices.of(recordings[enrolled], own_shares, trials[enrolled], take(verdicts, rows)).choice()
        if isinstance(choice, Reason):
            choices[enrolled] = choice
        elif set(choice) != {MAIN}:
            choices[enrolled] = tuple(voices_of[side][n - 1] for side, n in zip(enrolled, choice, strict=True))
    return choices


def _measure(store: StatisticsStore, name: str, items: list[Item]) -> dict[Item, float]:
    items = list(dict.fromkeys(items))
    blocks = store.blocks("Counting talkers", lambda _, statistics: statistics.tables[QUALITY][name], items, [QUALITY])
    return dict(zip(items, (value for block in blocks for value in block.tolist()), strict=True))
