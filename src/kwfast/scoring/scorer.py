"""What the two ways of scoring, by vectors and by likelihood, have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from kwfast.acoustic.pool import Tokens
from kwfast.backend.back_end import Delegate, SpeakerModels
from kwfast.extractors.statistics import Statistics
from kwfast.recipes.settings import System
from kwfast.store import schema
from kwfast.store.ragged import Ragged

Models = tuple[SpeakerModels, ...]  # a batch of speakers, under each of a scorer's back ends


@schema.stored(schema.VECTORS)
class Vectors:
    """A row for each side, and whether it holds any data for each part (the whole, or each keyword)."""

    values: np.ndarray  # (n, D)
    present: np.ndarray  # (n, parts)


@schema.stored(schema.TOKEN_FRAMES)
class TokenFrames:
    frames: np.ndarray
    tokens: Tokens


@dataclass(frozen=True)
class Scorer(schema.Family, ABC):
    kinds: ClassVar[dict[str, Any]] = {}

    system: System

    @abstractmethod
    def vectors(self, statistics: Statistics) -> Vectors:
        """What speakers are enrolled on."""

    def tests(self, statistics: Statistics) -> Any:
        """Test sides, in the form that `score` takes."""
        return self.vectors(statistics)

    @abstractmethod
    def train(self, vectors: Ragged, present: Ragged, left_out: Sequence[np.ndarray], delegate: Delegate) -> Models:
        """`left_out` holds, for each speaker, the digests of the recordings that must not be their impostors."""

    @abstractmethod
    def score(self, models: Models, tests: Any, targets: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """(T, back ends) scores of speaker `targets[t]` on test `sides[t]`; NaN where either has no data."""

    @abstractmethod
    def frame_scores(self, test: Statistics, models: Models, gains: np.ndarray, pulls: Sequence[Any]) -> np.ndarray:
        """(T,) each frame's share of one trial's scores, times their `gains`; zeros if they are not sums over frames.

        Where scores are products with a model's row, `pulls` holds what T-norm subtracts from each scaled row.
        """

    def own_voice(self, vectors: Ragged, present: Ragged) -> list[np.ndarray]:
        """For each speaker, the digests of the impostors' recordings that are evidently of their voice."""
        return [np.zeros(0, np.str_)] * len(vectors)

    def by_channel(self, scores: np.ndarray, telephone: np.ndarray) -> np.ndarray:
        """Each trial's (T, parts) scores, from the back ends for its channels."""
        return scores

    @property
    def impostor_recordings(self) -> np.ndarray:
        return np.zeros(0, np.str_)

    @property
    def vector_bytes(self) -> int:
        """The size of one side's vector."""
        return 2**16

    def trained_against(self, models: Models, digests: np.ndarray) -> np.ndarray:
        """Which speakers have one of these recordings among their support vectors."""
        found, wanted = np.zeros(len(models[0].biases), bool), np.isin(self.impostor_recordings, digests)
        for each in models:
            found[np.repeat(np.arange(len(found)), each.support.sizes)[wanted[each.support.values]]] = True
        return found
