"""Which of a recipe's optional systems earn a place in its fusion, by cross-validation over speakers."""

import numpy as np

from kwfast.backend.folds import speaker_folds
from kwfast.backend.fusion import BilinearFusion
from kwfast.calibration.key import Key
from kwfast.evaluation.metrics import measure

# Of the Cllr, in bits and as a share. A system costs time and space at every use, and a smaller gain is mostly chance.
_LEAST_GAIN, _LEAST_SHARE = 0.005, 0.05


def helpful_systems(columns: dict[str, np.ndarray], optional: list[str], key: Key) -> list[str]:
    """The optional systems that lower the Cllr on left-out speakers. The best is added first, until none helps."""
    folds = speaker_folds(key.speakers[:, 0], key.speakers[:, 1], folds=4)
    required = [name for name in columns if name not in optional]

    def cllr(names: list[str]) -> float:
        if not names:
            return 1.0
        scores, llr = np.column_stack([columns[name] for name in names]), np.zeros(len(key.is_target))
        for fitted, held_out in folds:
            fusion = BilinearFusion.fit(scores[fitted], key.is_target[fitted], speakers=key.speakers[fitted, 0])
            llr[held_out] = fusion.apply(scores[held_out])
        return measure(llr, key.is_target).cllr

    chosen, lowest = list[str](), cllr(required)
    while costs := {name: cllr([*required, *chosen, name]) for name in optional if name not in chosen}:
        best = min(costs, key=costs.__getitem__)
        if lowest - costs[best] < max(_LEAST_GAIN, _LEAST_SHARE * lowest):
            break
        chosen, lowest = [*chosen, best], costs[best]
    return chosen
