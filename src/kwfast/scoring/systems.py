"""Everything that is trained on the background."""

import numpy as np

from kwfast.extractors.base import Extractor
from kwfast.extractors.front_ends import FrontEnds
from kwfast.recipes.settings import Recipe
from kwfast.scoring.cohort import Cohort
from kwfast.scoring.mismatch import DomainMismatch
from kwfast.scoring.raw import RawScores
from kwfast.scoring.scorer import Scorer
from kwfast.scoring.shared_audio import KnownAudio
from kwfast.store import schema


@schema.stored(schema.SYSTEMS, eq=False)
class Systems:
    """A model before its calibration: all that raw scores depend on."""

    recipe: Recipe
    front_ends: FrontEnds
    extractors: dict[str, Extractor]
    scorers: dict[str, Scorer]
    cohorts: dict[str, Cohort]  # for each scorer
    known_audio: KnownAudio
    mismatch: dict[str, DomainMismatch]  # for each channel profile
    side_information: dict[str, list[str]]  # the values that calibration saw, in each column that it uses

    def likeness(self, raw: RawScores) -> np.ndarray:
        """(T,) what a test's talkers are compared by. Until there is a calibration, that is their mean score."""
        means = [np.ma.masked_invalid(scores).mean(axis=1) for scores in raw.scores.values()]
        return np.ma.stack(means).mean(axis=0).filled(-np.inf).astype(np.float64)
