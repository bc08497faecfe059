"""Calibration trials whose sides are shortened or damaged, so that calibration meets recordings as they come."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice, pairwise, repeat

import numpy as np

from kwfast.augmentation.channels import Channel, channels
from kwfast.pipeline.sampling import COPY_SECONDS, Item, spread
from kwfast.pipeline.trial_lists import TrialList, key_of
from kwfast.recipes.settings import Augmentation

_EXCERPT_SECONDS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_MOST_EXCERPTS = 150
_SHORT_SECONDS = (1.5, 3.0, 6.0)
# A list for each: the durations of its sides, and its share of the channels.
_DAMAGED_SECONDS = {(2 * COPY_SECONDS,): 0.2, (COPY_SECONDS,): 0.55, (4.0, 8.0): 0.25}
_SPEAKERS_A_CHANNEL = 5
_SEED = 1  # not that of the background's channels

Pair = tuple[Item, Item]  # an enrolment and a test


def variant_lists(single: TrialList, augmentation: Augmentation) -> list[TrialList]:
    """From a list whose models have one side each. Calibration gives every list the same weight."""
    count = min(augmentation.channels, len({item.id for item in single.items}) // 2)
    if not (drawn := dict(channels(count, _SEED, augmentation.leave_out))):
        return _excerpts(single)
    groups, shared = list(islice(_groups(single), count)), []
    ends = np.rint(np.cumsum([0, *_DAMAGED_SECONDS.values()]) * count).astype(int)
    for lengths, (start, end) in zip(_DAMAGED_SECONDS, pairwise(ends), strict=True):
        numbered = zip(range(start, min(end, len(groups))), cycle(lengths))
        shared.append(_through((groups[n], drawn[n], seconds) for n, seconds in numbered if n in drawn))
    both_short = _through(zip(groups[: count // 4], repeat(Channel()), cycle(_SHORT_SECONDS)))
    # And a damaged test against an undamaged enrolment.
    copies = {side.id: side for trials in reversed(shared) for side in trials.sides}
    tested = single.only(np.flatnonzero(np.array([side.id in copies for side in single.sides])[single.tests]))
    one_damaged = replace(tested, sides=[copies[side.id] for side in tested.sides])
    return [trials for trials in (*_excerpts(single), both_short, *shared, one_damaged) if len(trials.tests)]


def _excerpts(single: TrialList) -> list[TrialList]:
    """Short tests against whole enrolments, and short enrolments against short and whole tests."""
    chosen = [*(model[0] for model in single.models), *spread(single.sides)]
    lengths = zip(list(dict.fromkeys(chosen))[:_MOST_EXCERPTS], cycle(_EXCERPT_SECONDS))
    short = {item: replace(item, seconds=seconds) for item, seconds in lengths}
    sides = [short.get(item, item) for item in single.sides]
    models = [tuple(short.get(item, item) for item in model) for model in single.models]
    return [replace(single, sides=sides), replace(single, models=models, sides=sides)]


def _groups(single: TrialList) -> Iterator[list[Pair]]:
    """Without end, a target trial for each of a few speakers of one gender; across sessions where there are such."""
    key, rng = key_of([single]), np.random.default_rng(0)
    pairs: dict[str, dict[str, list[Pair]]] = defaultdict(lambda: defaultdict(list))
    for trial in np.flatnonzero(key.is_target & ~(key.same_session & key.spans_sessions)):
        model, test = single.models[single.targets[trial]][0], single.sides[single.tests[trial]]
        pairs[test.entry.side.information.get("gender", "")][test.entry.speaker].append((model, test))
    genders = [[speakers[name] for name in sorted(speakers)] for _, speakers in sorted(pairs.items())]
    sizes = np.array(list(map(len, genders)))
    while genders:
        speakers = genders[rng.choice(len(genders), p=sizes / sizes.sum())]
        chosen = (speakers[number] for number in rng.permutation(len(speakers))[:_SPEAKERS_A_CHANNEL])
        yield [own[rng.integers(len(own))] for own in chosen]


def _through(conditions: Iterable[tuple[list[Pair], Channel, float]]) -> TrialList:
    """Every enrolment of each group against every test, with both through its channel and cut to its duration."""
    models: list[tuple[Item, ...]] = []
    sides: list[Item] = []
    trials = []
    for group, channel, seconds in conditions:
        numbers = range(len(sides), len(sides) + len(group))
        trials += [(model, test) for model in numbers for test in numbers]
        models += [(replace(model, seconds=seconds, channel=channel),) for model, _ in group]
        sides += [replace(test, seconds=seconds, channel=channel) for _, test in group]
    targets, tests = np.array(trials, np.intp).reshape(-1, 2).T
    return TrialList.made(models, sides, targets, tests)
