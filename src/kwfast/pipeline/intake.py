"""Taking a corpus in: its checks, and how its sides will be heard."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import replace

from kwfast.acoustic.units import FEWEST_TOKENS
from kwfast.corpus.checks import check_corpus
from kwfast.corpus.corpus import Corpus, Entry
from kwfast.errors import InputError, suggestion
from kwfast.formats.text import PathLike
from kwfast.frontend.features import FrontEnd, analyse
from kwfast.pipeline.workspace import Workspace
from kwfast.recipes.settings import Recipe
from kwfast.systems.listener import Listener

CorpusLike = Corpus | PathLike

_TELEPHONE_RATE, _WIDEBAND_RATE = 8000, 16_000
_MOST_SHOWN = 50  # problems


@dataclass(frozen=True)
class Checked:
    """A corpus whose only problems are the sides in `skipped`."""

    corpus: Corpus
    skipped: dict[str, str]

    @classmethod
    def of(cls, source: CorpusLike, skip_bad: bool) -> Self:
        corpus, problems = check_corpus(source)
        fatal = [problem for problem in problems if not (skip_bad and problem.side)]
        if corpus is None or fatal:
            lines = [str(problem) for problem in fatal[:_MOST_SHOWN]]
            if len(fatal) > _MOST_SHOWN:
                lines.append(f"and {len(fatal) - _MOST_SHOWN:,} more problems, which `kwfast check` lists")
            if all(problem.side for problem in fatal):
                lines.append("--skip-bad (skip_bad=True) leaves such sides out")
            raise InputError("\n".join(lines))
        return cls(corpus, {problem.side: str(problem) for problem in problems if problem.side})


def usable(space: Workspace, entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.id not in space.skipped]


def choose_listener(recipe: Recipe, entries: list[Entry]) -> Listener:
    """Features if every side has them; else audio, at 16 kHz if every side reaches that, and otherwise at 8 kHz."""
    frontends = tuple(recipe.frontends[name] for units in recipe.units.values() for name in units.frontends)
    frontends = frontends or (FrontEnd(),)  # the limits need a filterbank, though every system be external
    if all(entry.side.has_features for entry in entries):
        return Listener(None, entries[0].side.open_features().shape[1], frontends, pitch=False)
    wideband = all(entry.side.sample_rate() >= _WIDEBAND_RATE for entry in entries if entry.side.has_audio)
    pitch = any(frontend.pitch for frontend in frontends) or any(u.kind == "ngrams" for u in recipe.units.values())
    rate = recipe.rate or (_WIDEBAND_RATE if wideband else _TELEPHONE_RATE)
    for name, frontend in recipe.frontends.items():
        try:
            analyse(np.zeros(rate // 10, np.float32), rate, [frontend] * (frontend in frontends), pitch=False)
        except InputError as error:
            raise InputError(f"frontends.{name} does not suit audio at {rate} Hz: {error}") from None
    return Listener(rate, None, frontends, pitch)


def check_classes(recipe: Recipe, entries: list[Entry]) -> None:
    """A fusion's own classes must be columns that some side has."""
    known = sorted({column for entry in entries for column in entry.side.information})
    for name, fusion in recipe.fusions.items():
        for column in fusion.classes if isinstance(fusion.classes, tuple) else ():
            if column not in known:
                raise InputError(f"fusions.{name}.classes: no side has a {column!r}{suggestion(column, known)}")


def check_sides(space: Workspace, listener: Listener, entries: Iterable[Entry]) -> None:
    """Refuse, or skip, the sides that the listener cannot take, before any is decoded."""
    for entry in usable(space, entries):
        try:
            if not entry.side.is_lazy:
                listener.check(entry.side)
        except InputError as error:
            space.skip(entry.id, str(error))


def for_features(recipe: Recipe) -> Recipe:
    """The recipe where sides bring their own features: these have one view, no pitch, and cannot be warped."""
    units = {name: replace(units, frontends=units.frontends[:1]) for name, units in recipe.units.items()}
    pitched = {name for name in units if any(recipe.frontends[view].pitch for view in units[name].frontends)}
    systems = {
        name: replace(system, units=tuple(u for u in system.units if u not in pitched) or system.units)
        for name, system in recipe.systems.items()
    }
    used = {name: units[name] for name in units if any(name in system.units for system in systems.values())}
    return replace(recipe, units=used, systems=systems, background=replace(recipe.background, warps=()))


def with_units(recipe: Recipe, trained: Iterable[str]) -> Recipe:
    """The recipe as a model keeps it: without the systems whose units could not be trained, and without paths."""
    units = {name: replace(recipe.units[name], file=None) for name in trained}
    systems = {name: system for name, system in recipe.systems.items() if units.keys() >= set(system.units)}
    if not systems:
        raise InputError(
            f"the background has no data for the units {', '.join(map(repr, recipe.units.keys() - units.keys()))}: "
            f"they need speech and, but for a GMM, words with {FEWEST_TOKENS} or more tokens there; "
            "`kwfast check` counts them, and `kwfast transcribe` makes word times"
        )
    fusions = {
        name: replace(fusion, systems=tuple(system for system in fusion.systems if system in systems))
        for name, fusion in recipe.fusions.items()
        if name == "llr" or not fusion.systems or systems.keys() & set(fusion.systems)
    }
    return replace(recipe, units=units, systems=systems, fusions=fusions)
