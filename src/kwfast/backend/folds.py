"""Cross-validation folds for trials, each of which involves two speakers."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from kwfast.backend.arrays import Indices
from kwfast.errors import InputError


def speaker_folds(model_speakers: ArrayLike, test_speakers: ArrayLike, folds: int = 5) -> list[tuple[Indices, Indices]]:
    """(training, held-out) trial numbers, such that every trial is held out exactly once.

    Speakers are dealt into `folds` groups. A non-target trial can join two of them, so each pair of groups is held
    out in turn, and training sees no trial with a speaker of either. Where too few speakers would leave training
    without targets or without non-targets, it gets all the trials not held out, and failing that, all of them.
    """
    models, tests = np.asarray(model_speakers), np.asarray(test_speakers)
    if models.ndim != 1 or models.shape != tests.shape:
        raise InputError(f"each trial needs a model and a test speaker, not the shapes {models.shape}, {tests.shape}")
    if folds < 3:
        raise InputError(f"folds must be at least 3, since two are held out at a time, not {folds}")
    names = np.union1d(np.unique(models), np.unique(tests))
    models, tests = np.searchsorted(names, models), np.searchsorted(names, tests)
    is_target = models == tests
    folds = max(min(folds, len(names)), 2)
    # Deal the speakers with the most target trials first, so that each group gets its share of these scarce trials.
    order = np.argsort(-np.bincount(models[is_target], minlength=len(names)), kind="stable")
    group = (np.argsort(order) % folds).astype(np.int16)
    first, second = group[models], group[tests]
    # A trial within one group is held out with each other group in rotation, so that every fold has target trials.
    partner = np.where(first == second, (first + 1 + np.arange(len(first)) % (folds - 1)) % folds, second)

    splits = []
    for a, b in combinations(range(folds), 2):
        held_out = ((first == a) & (partner == b)) | ((first == b) & (partner == a))
        if held_out.any():
            strangers = (first != a) & (first != b) & (second != a) & (second != b)
            usable = (rows for rows in (strangers, ~held_out) if (rows & is_target).any() and (rows & ~is_target).any())
            splits.append((np.flatnonzero(next(usable, np.ones_like(held_out))), np.flatnonzero(held_out)))
    return splits
