"""Choosing the talker in a job's enrolments, as `Model.enroll` does. One that it would refuse gives no evidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kwfast.api.model import Model
from kwfast.calibration.reasons import Reason
from kwfast.calibration.talker_choice import Verdicts, Voices, compared
from kwfast.extractors.statistics import QUALITY
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.scoring import Enrolled, score_lists
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.trial_lists import TrialList
from kwfast.scoring.trials import RawScores
from kwfast.segmentation.turns import MAIN
from kwfast.store.ragged import join, take


def with_chosen_talkers(store: StatisticsStore, model: Model, lists: Sequence[TrialList], raw: RawScores) -> RawScores:
    """`raw` holds the lists' trials, with each enrolled side's main talker, since choosing needs calibration."""
    if model.front_ends.segmenter is None:
        return raw
    choices = _choices(store, model, list(dict.fromkeys(m for each in lists if each.is_whole for m in each.models)))
    outcomes = [[choices.get(enrolled) for enrolled in each.models] for each in lists]
    changed = [
        np.array([isinstance(o, tuple) for o in own], bool)[e.targets] for own, e in zip(outcomes, lists, strict=True)
    ]
    if (numbers := np.flatnonzero(np.concatenate(changed))).size:
        again = [
            replace(each, models=[new if isinstance(new, tuple) else () for new in own]).only(np.flatnonzero(mask))
            for each, own, mask in zip(lists, outcomes, changed, strict=True)
            if mask.any()
        ]
        store.ensure(item for each in again for item in each.items)
        order = np.arange(len(raw))
        order[numbers] = len(raw) + np.arange(len(numbers))
        raw = take(join([raw, replace(score_lists(store, model, again), numbers=numbers)]), order)
    refused = {
        str(reason): np.concatenate(
            [np.array([o is reason for o in own], bool)[e.targets] for own, e in zip(outcomes, lists, strict=True)]
        )
        for reason in (Reason.SEVERAL_TALKERS, Reason.DIFFERENT_PEOPLE)
    }
    return replace(raw, enrolled=raw.enrolled | refused)


def _choices(store: StatisticsStore, model: Model, models: list[Enrolled]) -> dict[Enrolled, Enrolled | Reason]:
    """For the models whose main talkers will not do."""
    talkers = _measure(store, "tries", [side for enrolled in models for side in enrolled])
    voices = {
        side: [side] if count == 1 else [replace(side, talker=number + 1) for number in range(int(count))]
        for side, count in talkers.items()
    }
    models = [
        enrolled
        for enrolled in models
        if (len(enrolled) > 1 or talkers[enrolled[0]] > 1) and any(side.entry.side.talker is None for side in enrolled)
    ]
    if not models:
        return {}
    items = list(dict.fromkeys(voice for enrolled in models for side in enrolled for voice in voices[side]))
    store.ensure(items)
    shares, numbers = _measure(store, "share", items), {item: number for number, item in enumerate(items)}
    owns = [[voice for side in enrolled for voice in voices[side]] for enrolled in models]
    recordings = [np.repeat(np.arange(len(each)), [len(voices[side]) for side in each]) for each in models]
    trials = list(map(compared, recordings))
    pairs = np.hstack([np.array([numbers[voice] for voice in own])[t] for own, t in zip(owns, trials, strict=True)])
    enrolled_numbers, targets = np.unique(pairs[0], return_inverse=True)
    listed = TrialList.made([(items[number],) for number in enrolled_numbers], items, targets, pairs[1])
    verdicts = Verdicts.of(model.calibration, score_lists(store, model, [listed]))
    rows = np.split(np.arange(len(targets)), np.cumsum([each.shape[1] for each in trials])[:-1])
    choices: dict[Enrolled, Enrolled | Reason] = {}
    for enrolled, own, own_recordings, own_trials, own_rows in zip(models, owns, recordings, trials, rows, strict=True):
        own_shares = np.array([shares[voice] for voice in own])
        choice = Voices.of(own_recordings, own_shares, own_trials, take(verdicts, own_rows)).choice()
        if isinstance(choice, Reason):
            choices[enrolled] = choice
        elif set(choice) != {MAIN}:
            chosen = zip(enrolled, choice, strict=True)
            choices[enrolled] = tuple(side if each == MAIN else replace(side, talker=each) for side, each in chosen)
    return choices


def _measure(store: StatisticsStore, name: str, items: list[Item]) -> dict[Item, float]:
    items = list(dict.fromkeys(items))
    blocks = store.blocks("Counting talkers", lambda _, statistics: statistics.tables[QUALITY][name], items, [QUALITY])
    return dict(zip(items, (value for block in blocks for value in block.tolist()), strict=True))
