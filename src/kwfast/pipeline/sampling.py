"""Which background sides serve which purpose. Samples are seeded, spread over speakers, and capped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

import numpy as np

from kwfast.corpus.corpus import Entry
from kwfast.extractors.utterance import Utterance
from kwfast.recipes.settings import Recipe, System

_MOST_NAP_SIDES = 40  # of one speaker, where there are more sides than the cap


@dataclass(frozen=True)
class Item:
    """A side, a warped copy of it, or an excerpt of so many seconds of its speech."""

    id: str
    entry: Entry = field(compare=False)
    warp: float = 1.0
    seconds: float | None = None

    @property
    def speaker(self) -> str:
        """A warped copy is another speaker."""
        return self.entry.speaker and f"{self.warp} {self.entry.speaker}"

    def variant_of(self, whole: Utterance) -> Utterance:
        return (whole if self.seconds is None else whole.excerpt(self.seconds)).warped(self.warp)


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

    def impostors(self) -> list[Item]:
        return self._varied("impostors", self.recipe.background.impostors)

    def cohort(self) -> list[Item]:
        wanted = any(system.norm != "none" for system in self.recipe.systems.values())
        return self._varied("cohort", self.recipe.background.cohort) if wanted else []

    def nap(self, system: System) -> list[list[Item]]:
        """The sides of each NAP: that of any trial and then, if it differs, that of telephone trials."""
        if system.nap == "none" or system.corank == 0:
            return [[]]
        channels = {"all": [""], "tel": ["tel"], "by_channel": ["", "tel"], "tel_or_mic": ["mic", "tel"]}[system.nap]
        sets = [self._nap_sides(channel) or self._nap_sides("") for channel in channels]
        return sets[:1] if sets[0] == sets[-1] else sets

    def _nap_sides(self, channel: str) -> list[Item]:
        cap = self.recipe.background.nap
        items = [
            i for i in self._for("nap") if i.speaker and channel in ("", i.entry.side.information.get("channel_type"))
        ]
        most = _MOST_NAP_SIDES if len(items) > cap else cap
        repeated = chain.from_iterable(group[:most] for group in by_speaker(items) if len(group) > 1)
        return in_file_order(self._filled(list(islice(repeated, cap)), cap))

    def kept(self) -> list[Item]:
        """The sides that a model remembers: the impostors and the cohort, or else a few that trained its HMMs."""
        return [*self.impostors(), *self.cohort()] or self.models()[: self.recipe.background.cohort]

    def measured(self) -> list[Item]:
        """All that the back ends need."""
        naps = (items for system in self.recipe.systems.values() for items in self.nap(system))
        return list(dict.fromkeys(chain(self.kept(), *naps)))
