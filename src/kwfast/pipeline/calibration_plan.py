"""Which speakers and trials calibrate a model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kwfast.calibration.key import FEWEST_SPEAKERS
from kwfast.corpus.corpus import Corpus, Entry, Protocol
from kwfast.corpus.protocols import make_protocol
from kwfast.errors import InputError
from kwfast.pipeline.sampling import by_speaker, items_of, spread
from kwfast.pipeline.trial_lists import TrialList, key_of
from kwfast.pipeline.variant_lists import variant_lists
from kwfast.recipes.settings import Augmentation

_ENROLMENT_SIZES = (1, 2, 4, 8)
_MOST_SIDES, _MOST_MODELS, _MOST_TRIALS = 1000, 150, 20_000  # in a list that is made here
_MOST_HELD_OUT = 200  # speakers
_FEWEST_LEFT = 3  # background speakers, after some are held out


@dataclass(frozen=True)
class CalibrationPlan:
    """Whose trials calibrate a model, and which sides its systems may be trained on meanwhile."""

    background: list[Entry]
    held_out: list[Entry]  # of the background, where there is too small a dev set
    dev: list[Entry]
    protocols: dict[tuple[str, str], Protocol]  # the corpus's own, by condition and set

    @classmethod
    def of(cls, corpus: Corpus, background: list[Entry], dev: list[Entry]) -> Self:
        if len(repeated_speakers(dev)) >= FEWEST_SPEAKERS:
            own = {(name, "dev"): sets["dev"] for name, sets in corpus.conditions.items() if "dev" in sets}
            return cls(background, [], dev, {name: protocol for name, protocol in own.items() if len(protocol.trials)})
        speakers, everyone = repeated_speakers(background), len(by_speaker(items_of(background)))
        count = min(max(everyone // 3, FEWEST_SPEAKERS), _MOST_HELD_OUT, len(speakers), everyone - _FEWEST_LEFT)
        if count < FEWEST_SPEAKERS:
            raise InputError(
                f"too few speakers to calibrate: that takes {FEWEST_SPEAKERS} with two or more sides each, in the dev "
                f"set (it has {len(repeated_speakers(dev))}) or held out of a background of "
                f"{FEWEST_SPEAKERS + _FEWEST_LEFT} or more (it has {everyone}, {len(speakers)} with two sides)"
            )
        held = set(speakers[:count])
        held_out = [entry for entry in background if entry.speaker in held]
        return cls([entry for entry in background if entry.speaker not in held], held_out, held_out, {})

    @classmethod
    def for_reference(cls, corpus: Corpus, tested: list[Entry]) -> Self:
        """To recalibrate on these sides, whatever their sets."""
        others = corpus.entries.keys() - {entry.id for entry in tested if entry.speaker}
        conditions = corpus.without(others).conditions
        own = {(name, set_name): protocol for name in conditions for set_name, protocol in conditions[name].items()}
        return cls([], [], tested, {name: protocol for name, protocol in own.items() if len(protocol.trials)})

    def lists(self, skipped: Collection[str], augmentation: Augmentation) -> list[TrialList]:
        """The corpus's own lists, then some for the enrolment sizes and speakers that they lack, then variants."""
        entries = {entry.id: entry for entry in self.dev if entry.id not in skipped}
        lists = [TrialList.of(entries, protocol.without(skipped), given=True) for protocol in self.protocols.values()]
        key = key_of(lists) if lists else None
        enough = key and min(key.is_target.sum(), (~key.is_target).sum()) >= 10 * FEWEST_SPEAKERS
        listed = {item.entry.speaker for trials in lists for item in trials.items}
        covered = enough and listed.issuperset(repeated_speakers(list(entries.values())))
        sizes = {len(model) for trials in lists for model in trials.models} if covered else set()
        groups = by_speaker(items_of(entries.values()))
        pool = [item.entry for group in groups for item in group[: np.clip(_MOST_SIDES // len(groups), 2, 20)]]

        def made(size: int) -> TrialList:
            models = max(_MOST_MODELS, len(groups))  # so that every speaker has one
            return TrialList.of(entries, make_protocol(pool, size, max_models=models, max_trials=_MOST_TRIALS))

        lists += [made(size) for size in _ENROLMENT_SIZES if not any(size <= own < 2 * size for own in sizes)]
        single = next(
            (each for each in lists if set(map(len, each.models)) == {1} and (enough or not each.given)), None
        )
        return [*lists, *variant_lists(_sampled(single or made(1)), augmentation)]


def _sampled(trials: TrialList) -> TrialList:
    """No more than a list that is made here would have, with as many of the speakers and targets as can be."""
    numbers = {model[0]: number for number, model in enumerate(trials.models)}
    rows = np.flatnonzero(np.isin(trials.targets, [numbers[item] for item in spread(numbers, _MOST_MODELS)]))
    chances = np.random.default_rng(0).random(len(rows)) * np.where(key_of([trials]).is_target[rows], 0.1, 1)
    return trials.only(np.sort(rows[np.argsort(chances)[:_MOST_TRIALS]]))


def repeated_speakers(entries: Sequence[Entry]) -> list[str]:
    """The speakers with two or more sides, shuffled, those with several sessions first."""
    groups = [[item.entry for item in group] for group in by_speaker(items_of(entries)) if len(group) > 1]
    groups.sort(key=lambda group: len({entry.side.information.get("session") for entry in group}) == 1)
    return [group[0].speaker for group in groups]
