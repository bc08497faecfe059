"""Leaving out the optional systems that do not help on a corpus, so that the model never extracts their units."""

import numpy as np
from msgspec import structs

from kwfast.calibration.selection import helpful_systems
from kwfast.pipeline.intake import with_units
from kwfast.pipeline.sampling import BackgroundSample
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.system_training import train_systems
from kwfast.pipeline.trial_lists import TrialList, key_of
from kwfast.recipes.settings import Recipe
from kwfast.store.ragged import take


def select_systems(store: StatisticsStore, sample: BackgroundSample, lists: list[TrialList]) -> Recipe:
    """The sample's recipe with just the systems to keep, judged on the calibration trials of whole sides."""
    recipe, lists = sample.recipe, [trials for trials in lists if trials.is_whole and len(trials.tests)]
    optional = [name for name, system in recipe.systems.items() if system.optional]
    if not optional or len(optional) == len(recipe.systems):
        return recipe
    raw, key = score_lists(store, train_systems(store, sample, []), lists), key_of(lists)
    counted = np.flatnonzero(key.counted(raw))
    columns = {name: raw.scores[scorer][counted, 0] for name, scorer in recipe.scorer_names.items()}
    helpful = helpful_systems(columns, optional, take(key, counted)) if len(counted) else []
    systems = {name: system for name, system in recipe.systems.items() if name in helpful or not system.optional}
    units = [name for name in recipe.units if any(name in system.units for system in systems.values())]
    return with_units(structs.replace(recipe, systems=systems), units)
