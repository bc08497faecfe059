"""Calibration trials whose sides are changed, so that calibration meets recordings as they come."""

from dataclasses import replace
from itertools import cycle

from kwfast.pipeline.sampling import spread
from kwfast.pipeline.trial_lists import TrialList

_EXCERPT_SECONDS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_MOST_EXCERPTS = 150


def variant_lists(single: TrialList) -> list[TrialList]:
    """Short tests against whole enrolments, and short enrolments against short and whole tests."""
    chosen = [*(model[0] for model in single.models), *spread(single.sides)]
    lengths = zip(list(dict.fromkeys(chosen))[:_MOST_EXCERPTS], cycle(_EXCERPT_SECONDS))
    short = {item: replace(item, seconds=seconds) for item, seconds in lengths}
    sides = [short.get(item, item) for item in single.sides]
    models = [tuple(short.get(item, item) for item in model) for model in single.models]
    return [replace(single, sides=sides), replace(single, models=models, sides=sides)]
