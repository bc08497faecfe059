"""Fitting a recipe to the corpus at hand."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy

import numpy as np
from msgspec.structs import replace

from kwfast.acoustic.units import FEWEST_TOKENS
from kwfast.api.model import is_default_encoder
from kwfast.corpus.corpus import Entry
from kwfast.corpus.side import Side
from kwfast.encoder.encoder import load_encoder
from kwfast.errors import InputError, suggestion
from kwfast.extractors.embedding import Embedding
from kwfast.extractors.front_ends import FrontEnds
from kwfast.frontend.band import WIDEBAND_RATE, is_wideband
from kwfast.frontend.features import FrontEnd, analyse
from kwfast.frontend.signal import Signal
from kwfast.pipeline.job import Job
from kwfast.recipes.files import Parts
from kwfast.recipes.settings import Augmentation, Recipe
from kwfast.segmentation.segmenter import Segmenter, shipped_segmenter

_TELEPHONE_RATE = 8000
_SAMPLED_SIDES, _SAMPLED_SECONDS = 40, 20  # from which the band is judged


def choose_front_ends(recipe: Recipe, entries: list[Entry], parts: Parts) -> FrontEnds:
    """Features if every side has them; else audio, at 16 kHz if the sides hold that band, and otherwise at 8 kHz."""
    used = {name: recipe.frontends[name] for units in recipe.units.values() for name in units.frontends}
    views = tuple(used.values()) or (FrontEnd(),)  # quality measures need a filterbank, even if no extractor does
    if all(entry.side.has_features for entry in entries):
        return FrontEnds(None, entries[0].side.open_features().shape[1], views, pitch=False, segmenter=None)
    pitch = any(view.pitch for view in views) or any(units.extractor.needs_pitch for units in recipe.units.values())
    rate = recipe.rate or _rate_held([entry.side for entry in entries if entry.side.has_audio])
    for name, view in used.items():
        try:
            analyse(Signal(np.zeros(rate // 10, np.float32), rate), [view], pitch=False)
        except InputError as error:
            raise InputError(f"frontends.{name} does not suit audio at {rate} Hz: {error}") from None
    return FrontEnds(rate, None, views, pitch, _segmenter(recipe, parts) if recipe.segment else None)


def _rate_held(sides: list[Side]) -> int:
    """Telephone calls are often saved at a higher rate, so the headers alone do not tell."""
    if any(side.sample_rate() < WIDEBAND_RATE for side in sides):
        return _TELEPHONE_RATE
    sampled = np.random.default_rng(0).permutation(len(sides))[:_SAMPLED_SIDES]
    return WIDEBAND_RATE if is_wideband(_middles(sides[each] for each in sampled)) else _TELEPHONE_RATE


def _middles(sides: Iterable[Side]) -> Iterator[tuple[np.ndarray, int]]:
    for side in map(copy, sides):
        with suppress(InputError):  # the fault is reported when the side is measured
            if not side.is_lazy and (spare := side.duration() - _SAMPLED_SECONDS) > 0:
                side.start += spare / 2
                side.end = side.start + _SAMPLED_SECONDS
            yield side.read_audio()


def _segmenter(recipe: Recipe, parts: Parts) -> Segmenter:
    """It uses the recipe's encoder only if that is the default one, whose cosines it knows."""
    name = next((name for name, units in recipe.units.items() if units.extractor is Embedding), None)
    segmenter = shipped_segmenter()
    if name is None or callable(part := parts.get(name)) or not is_default_encoder(own := load_encoder(part).identity):
        return segmenter
    return dataclasses.replace(segmenter, encoder=own, part=part)


def check_classes(recipe: Recipe, entries: list[Entry]) -> None:
    """A fusion's own classes must be columns that some side has."""
    known = sorted({column for entry in entries for column in entry.side.information})
    for name, fusion in recipe.fusions.items():
        for column in fusion.classes if isinstance(fusion.classes, tuple) else ():
            if column not in known:
                raise InputError(f"fusions.{name}.classes: no side has a {column!r}{suggestion(column, known)}")


def check_sides(job: Job, front_ends: FrontEnds, entries: Iterable[Entry]) -> None:
    """Refuse, or skip, the sides that the front ends cannot take, before any is decoded."""
    for entry in job.usable(entries):
        try:
            if not entry.side.is_lazy:
                front_ends.check(entry.side)
        except InputError as error:
            job.skip(entry.id, str(error))


def for_features(recipe: Recipe) -> Recipe:
    """The recipe where sides bring their own features: these have one view, no pitch, and cannot be changed."""
    units = {name: replace(units, frontends=units.frontends[:1]) for name, units in recipe.units.items()}
    pitched = {name for name in units if any(recipe.frontends[view].pitch for view in units[name].frontends)}
    systems = {
        name: replace(system, units=tuple(u for u in system.units if u not in pitched) or system.units)
        for name, system in recipe.systems.items()
    }
    used = {name: units[name] for name in units if any(name in system.units for system in systems.values())}
    background = replace(recipe.background, warps=())
    return replace(recipe, units=used, systems=systems, background=background, augmentation=Augmentation(channels=0))


def with_units(recipe: Recipe, trained: Iterable[str]) -> Recipe:
    """The recipe as a model keeps it: without the systems whose units could not be trained, and without paths."""
    units = {name: replace(recipe.units[name], file=None) for name in trained}
    systems = {name: system for name, system in recipe.systems.items() if units.keys() >= set(system.units)}
    if not systems:
        raise InputError(
            f"the background has no data for the units {', '.join(map(repr, recipe.units.keys() - units.keys()))}: "
            f"they need speech and, but for a GMM, words with {FEWEST_TOKENS} or more tokens there; "
            "`kwfast check` counts them; give the sides a `text`, or run `kwfast transcribe`"
        )
    fusions = {
        name: replace(fusion, systems=tuple(system for system in fusion.systems if system in systems))
        for name, fusion in recipe.fusions.items()
        if name == "llr" or not fusion.systems or systems.keys() & set(fusion.systems)
    }
    return replace(recipe, units=units, systems=systems, fusions=fusions)
