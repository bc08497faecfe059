"""What a recipe may say. docs/recipes.md explains each setting; None means that it follows from the data."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from kwfast.extractors.base import Extractor, Units
from kwfast.frontend.features import FrontEnd

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Word = Annotated[str, Meta(pattern=r"^\S+$")]
Names = Annotated[tuple[str, ...], Meta(min_length=1)]


class System(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How statistics become a column of scores."""

    units: Names
    weights: dict[str, Positive] = {}
    tau: Positive = 16.0
    scaling: Literal["kl", "rank", "none"] = "kl"
    length_norm: bool = False
    nap: Literal["none", "all", "tel", "by_channel", "tel_or_mic"] = "none"
    nap_damaged: bool = True  # whether NAP's sides include the damaged copies
    corank: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    scorer: Literal["svm", "cosine", "likelihood", "wccn", "raw_cosine"] = "svm"
    pooled: bool = False
    C: Positive = 1.0
    cost_factor: Positive = 1.0
    kernel: Literal["linear", "poly", "rbf"] = "linear"
    degree: Annotated[int, Meta(ge=1, le=10)] = 3
    gamma: Positive | None = None
    combiner: Literal["linear", "maxent", "svm"] | None = None  # with one, each keyword has an SVM of its own
    top: Annotated[int, Meta(ge=1, le=8192)] = 5
    norm: Literal["none", "z", "t", "s"] = "none"
    english_only: bool = False
    leave_out_own_voice: bool = False  # among the impostors and the cohort, under whatever id
    compact: bool = False  # whether to round many large impostors and the cohort to a few bits
    optional: bool = False  # kept only where cross-validation shows that it helps the other systems


class Fusion(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How columns become one log-likelihood ratio. The fusion named "llr" is the result; others are submissions."""

    systems: tuple[str, ...] = ()  # all
    classes: Literal["12", "4"] | tuple[str, ...] = ()
    nist: tuple[Word, Word] = ("short2", "short3")  # the training and test conditions that a submission names


class Background(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How much of the background set is used. These caps bound the memory of a run."""

    frames: Count = 600_000
    impostors: Count = 4500
    nap: Count = 6000
    cohort: Count = 300
    warps: Annotated[tuple[Annotated[float, Meta(ge=0.7, le=1.4)], ...], Meta(max_length=8)] = ()


class Augmentation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How much simulated damage training and calibration meet. Small corpora get less."""

    copies: Annotated[int, Meta(ge=0, le=10**6)] = 0  # of background sides, as further impostors and for NAP
    channels: Annotated[int, Meta(ge=0, le=10**4)] = 85  # that both sides of calibration trials pass through
    leave_out: tuple[str, ...] = ()  # families


class Recipe(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str = "custom"
    rate: Annotated[int, Meta(ge=4000, le=48_000)] | None = None
    segment: bool = True  # whether to find the speech and the talkers in each side
    check_words: bool = True  # whether to leave out the words with times that were evidently not said
    background: Background = Background()
    augmentation: Augmentation = Augmentation()
    frontends: dict[str, FrontEnd] = {}
    units: dict[str, Units] = {}
    systems: dict[str, System] = {}
    fusions: dict[str, Fusion] = {}
    conditions: dict[str, dict[str, Any]] = {}  # overrides, in the recipe's own layout

    @property
    def scorer_names(self) -> dict[str, str]:
        """Each system's scorer. Systems that differ only in their combiner share the first one's."""
        alike = {name: replace(system, combiner=system.combiner and "linear") for name, system in self.systems.items()}
        return {name: next(first for first in alike if alike[first] == alike[name]) for name in alike}

    @property
    def information_columns(self) -> list[str]:
        """The side information that calibration may use."""
        own = (name for fusion in self.fusions.values() if isinstance(fusion.classes, tuple) for name in fusion.classes)
        return list(dict.fromkeys(["gender", "channel_type", "language", *own]))

    def extractors_of(self, system: str) -> list[type[Extractor]]:
        return [self.units[name].extractor for name in self.systems[system].units]
