"""Rounding a scorer's large arrays to a few levels, so that its file is a sixth of the size.

A speaker's plane is a mean over some hundred impostors, and a norm one over the cohort, so their errors average out.
"""

from dataclasses import replace

import numpy as np

from kwfast.backend.nap import remove_directions
from kwfast.scoring.scorer import Models
from kwfast.scoring.vectors import VectorScorer
from kwfast.store.packing import round_rows

# The highest level, and the step in RMS values.
_IMPOSTORS, _COHORT, _DIRECTIONS = (2, 0.9), (7, 0.5), (127, 0.08)
_MANY, _FEW_IMPOSTORS = 1500, (127, 0.06)  # five levels did no harm with 1,650 impostors, and did with 720
_FEWEST_VALUES = 2**23  # of the impostors; fewer are small enough


def is_compacted(scorer: VectorScorer) -> bool:
    (count, dimensions), system = scorer.impostors.shape, scorer.system
    is_plain = len(scorer.back_ends) == 1 and system.kernel == "linear" and system.length_norm
    return system.compact and is_plain and count * dimensions >= _FEWEST_VALUES and dimensions >= 2 * count


def compacted(scorer: VectorScorer) -> VectorScorer:
    """It takes over the arrays of `scorer`. The impostors' products stay those of the vectors as they were."""
    (back_end,) = scorer.back_ends
    if len(back_end.directions):  # or the nuisance would take up most of the levels
        remove_directions(scorer.impostors, back_end.directions)
    round_rows(scorer.impostors, *(_IMPOSTORS if len(scorer.impostors) >= _MANY else _FEW_IMPOSTORS))
    round_rows(back_end.directions, *_DIRECTIONS)
    products = back_end.products.astype(np.float16).astype(np.float32)
    return replace(scorer, back_ends=(replace(back_end, products=products),))


def compact_cohort(models: Models) -> None:
    for each in models:
        round_rows(each.rows.values, *_COHORT)
