"""The one interface through which everything is measured in speech."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from msgspec import Meta, Struct

from kwfast.extractors.background import Background
from kwfast.extractors.utterance import Utterance
from kwfast.store.schema import Family
from kwfast.store.shards import Rows


class Units(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A recipe's settings for one extractor. None means that a value follows from the data."""

    kind: str
    frontends: tuple[str, ...] = ()  # the first one aligns the words for all
    keywords: tuple[str, ...] = ()
    keyword_count: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    states: Annotated[int, Meta(ge=1, le=100)] | None = None  # of a keyword
    sound_states: Annotated[int, Meta(ge=1, le=10)] | None = None  # of a phone or a letter
    gaussians: Annotated[int, Meta(ge=1, le=8192)] | None = None
    alignment: Literal["baum-welch", "viterbi"] = "viterbi"
    vocabulary: Annotated[int, Meta(ge=1, le=10**6)] = 20_000
    beam: Annotated[float, Meta(ge=0, lt=1)] = 1e-3
    file: str | None = None

    @property
    def extractor(self) -> "type[Extractor]":
        return Extractor.kinds[self.kind]


class Extractor(Family, ABC):
    """A subclass is decorated with `schema.stored`, and has a `kind`: its name in recipes and in files.

    One whose `extract` gives a "vector" and whether it is "present" needs nothing else but `fit`.
    """

    kinds: ClassVar[dict[str, Any]] = {}

    needs_frontends: ClassVar[bool] = True
    needs_words: ClassVar[bool] = False
    needs_keywords: ClassVar[bool] = False  # the recipe must list some, or count them
    needs_pitch: ClassVar[bool] = False
    takes_part: ClassVar[bool] = False  # a function or file of the user's, which a model does not store
    adapts_means: ClassVar[bool] = False  # so tau matters, and it can be scored by likelihood
    splits_by_keyword: ClassVar[bool] = False  # so each keyword can have an SVM of its own
    smoothing: ClassVar[int] = 131  # frames of speech; the share of a shorter stretch in a score is mostly chance
    sparse: ClassVar[bool] = False  # its vectors are mostly zeros, which rank normalisation should keep

    @classmethod
    @abstractmethod
    def fit(cls, name: str, units: Units, background: Background) -> Self | None:
        """None if the background has no data for these units."""

    @abstractmethod
    def extract(self, utterance: Utterance) -> Rows:
        """Named arrays of fixed shapes, from the utterance's speech and words alone: its row in the store."""

    def present(self, rows: Rows) -> np.ndarray:
        """(n,) whether each row holds any data."""
        return rows["present"]

    def pooled(self, rows: Rows, seconds: np.ndarray, sample: Utterance) -> Rows:
        """A long utterance's row, from the rows of its parts, which hold so many (n,) `seconds` of speech.

        What does not add up can be measured in a `sample` of the whole.
        """
        weights = seconds if seconds.any() else None
        return {
            field: values.max(axis=0) if values.dtype == bool else np.average(values, axis=0, weights=weights)
            for field, values in rows.items()
        }

    def vectors(self, rows: Rows, tau: float, *, scaled: bool) -> list[np.ndarray]:
        """(n, D) for each view, centred on the background."""
        return [rows["vector"]]

    def frame_scores(self, utterance: Utterance, rows: Rows, tau: float, terms: Sequence[np.ndarray]) -> np.ndarray:
        """(T,) each frame's share of a score that has these (D,) `terms` in each view; zeros if it has no shares."""
        return np.zeros(len(utterance.speech))

    def keyword_parts(self, rows: Rows) -> tuple[np.ndarray, list[slice]]:
        """Where it `splits_by_keyword`: whether each row (n, K) has each keyword, and their columns in a vector."""
        raise NotImplementedError

    def quality(self, rows: Rows) -> Rows:
        """Quality measures (n,), by name, for calibration."""
        return {}

    def with_part(self, part: Any) -> Self:
        """Where it `takes_part`: a copy that uses this function or file."""
        raise NotImplementedError

    @property
    def part_digest(self) -> str:
        """Changes whenever the part might give other rows."""
        return ""

    @property
    def view_names(self) -> tuple[str, ...]:
        return ("",)

    @property
    def keywords(self) -> list[str]:
        return []

    @property
    def means(self) -> list[np.ndarray]:
        """Where it `adapts_means`: the UBM's (states, Gaussians, D) for each view."""
        return []
