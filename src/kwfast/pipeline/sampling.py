"""Which background sides serve which purpose. Samples are seeded, spread over speakers, and capped."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, zip_longest

import numpy as np

from kwfast.augmentation.channels import Channel, channels
from kwfast.corpus.corpus import Entry
from kwfast.extractors.front_ends import FrontEnds
from kwfast.extractors.utterance import Utterance
from kwfast.recipes.settings import Recipe, System

COPY_SECONDS = 18.0  # of speech in a damaged copy; twice as many of half the length did worse

_MOST_COPIES = 2  # of one side
_MOST_NAP_SIDES = 40  # of one speaker, where there are more sides than the cap


@dataclass(frozen=True)
class Item:
    """A side, a warped copy of it, or an excerpt of so many seconds of its speech, perhaps through a channel."""

    id: str
    entry: Entry = field(compare=False)
    warp: float = 1.0
    seconds: float | None = None
    channel: Channel | None = None
    talker: int = 0  # the number of one that is chosen

    @property
    def speaker(self) -> str:
        """A warped copy is another speaker, and a damaged one is not."""
        return self.entry.speaker and f"{self.warp} {self.entry.speaker}"

    @property
    def variant(self) -> tuple:
        """How it differs from its side, in plain values."""
        return self.warp, self.seconds, self.channel and (self.channel.chain, self.channel.seed), self.talker

    @property
    def original(self) -> "Item":
        return Item(self.id, self.entry)


def utterances_of(front_ends: FrontEnds, whole: Utterance, items: Sequence[Item]) -> Iterator[Utterance]:
    """For items of one side, whose audio is decoded once at most."""
    copies = front_ends.copies(whole, [(item.channel, item.seconds or COPY_SECONDS) for item in items if item.channel])
    for item in items:
        if item.channel:
            yield next(copies).warped(item.warp)
        elif item.talker:
            yield front_ends.of_talker(whole, item.talker)
        else:
            yield (whole if item.seconds is None else whole.excerpt(item.seconds)).warped(item.warp)


def items_of(entries: Iterable[Entry]) -> list[Item]:
    return [Item(entry.id, entry) for entry in entries]


def by_speaker(items: Iterable[Item]) -> list[list[Item]]:
    """Each speaker's items, speakers and items both shuffled, whatever order they came in."""
    groups: dict[str, list[Item]] = {}
    for item in sorted(items, key=lambda item: (item.speaker, item.id, item.warp)):
        groups.setdefault(item.speaker or f"\0{item.id}", []).append(item)
    rng, listed = np.random.default_rng(0), list(groups.values())
    return [[listed[s][i] for i in rng.permutation(len(listed[s]))] for s in rng.permutation(len(listed))]


def spread(items: Iterable[Item], cap: int | None = None) -> list[Item]:
    """One item of every speaker, then a second of each, and so on."""
    return list(islice(filter(None, chain.from_iterable(zip_longest(*by_speaker(items)))), cap))


def in_file_order(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda item: (item.id, item.warp))


@dataclass(frozen=True)
class BackgroundSample:
    recipe: Recipe
    entries: Sequence[Entry]

    def _for(self, use: str) -> list[Item]:
        return items_of(entry for entry in self.entries if use in entry.use)

    def _filled(self, items: list[Item], cap: int) -> list[Item]:
        """Warped copies make up the number where there are too few real sides."""
        copies = (Item(item.id, item.entry, warp) for item in items for warp in self.recipe.background.warps)
        return list(islice(chain(items, copies), cap))

    def _varied(self, use: str, cap: int) -> list[Item]:
        """As many speakers as the cap allows. Where real ones are too few, warped copies count as equals."""
        real = spread(self._for(use), cap)
        enough_speakers = len({item.speaker or item.id for item in real}) == cap
        return in_file_order(real if enough_speakers else spread(self._filled(real, 10 * cap), cap))

    def models(self) -> list[Item]:
        return spread(self._for("models"))

    @cached_property
    def damaged(self) -> list[Item]:
        """Copies of sides, each through a channel of its own."""
        settings = self.recipe.augmentation
        sides = spread(items_of(entry for entry in self.entries if {"impostors", "nap"} & set(entry.use)))
        # Copies come in pairs, so that one decoding serves two.
        chosen = [side for side in sides for _ in range(_MOST_COPIES)][: settings.copies]
        drawn = channels(len(chosen), 0, settings.leave_out)
        return in_file_order(replace(chosen[number], seconds=COPY_SECONDS, channel=each) for number, each in drawn)

    def impostors(self) -> list[Item]:
        copies = [item for item in self.damaged if "impostors" in item.entry.use]
        return [*self._varied("impostors", self.recipe.background.impostors), *copies]

    def cohort(self) -> list[Item]:
        wanted = any(system.norm != "none" for system in self.recipe.systems.values())
        return self._varied("cohort", self.recipe.background.cohort) if wanted else []

    def nap(self, system: System) -> list[list[Item]]:
        """The sides of each NAP: that of any trial and then, if it differs, that of telephone trials."""
        if system.nap == "none" or system.corank == 0:
            return [[]]
        channels = {"all": [""], "tel": ["tel"], "by_channel": ["", "tel"], "tel_or_mic": ["mic", "tel"]}[system.nap]
        sets = [self._nap_sides(channel) or self._nap_sides("") for channel in channels]
        if not system.nap_damaged:
            sets = [[item for item in items if not item.channel] for items in sets]
        return sets[:1] if sets[0] == sets[-1] else sets

    def _nap_sides(self, channel: str) -> list[Item]:
        cap = self.recipe.background.nap
        items = [
            i for i in self._for("nap") if i.speaker and channel in ("", i.entry.side.information.get("channel_type"))
        ]
        most = _MOST_NAP_SIDES if len(items) > cap else cap
        repeated = chain.from_iterable(group[:most] for group in by_speaker(items) if len(group) > 1)
        labelled = set(items)
        copies = [item for item in self.damaged if item.original in labelled]
        return in_file_order([*self._filled(list(islice(repeated, cap)), cap), *copies])

    def kept(self) -> list[Item]:
        """The sides that a model remembers: the impostors and the cohort, or else a few that trained its HMMs."""
        return [*self.impostors(), *self.cohort()] or self.models()[: self.recipe.background.cohort]

    def measured(self) -> list[Item]:
        """All that the back ends need."""
        naps = (items for system in self.recipe.systems.values() for items in self.nap(system))
        originals = (item.original for item in self.damaged)
        return list(dict.fromkeys(chain(self.kept(), *naps, self.damaged, originals)))
