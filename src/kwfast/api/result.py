"""The answer to one comparison."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from kwfast.api.evidence import Evidence, WordShare
from kwfast.evaluation.metrics import Costs


@dataclass(frozen=True)
class Result:
    """How much more likely the recordings are if they have the same speaker than if they do not.

    Attributes
    ----------
    llr : that ratio's natural logarithm. 0 is no evidence either way.
    interval : where 95% of the llrs would lie, with other samples of calibration speakers.
    warnings : what was left out, and why the llr was shrunk toward 0.
    scores : each system's own score, None where it had no evidence.
    """

    llr: float
    interval: tuple[float, float]
    warnings: list[str]
    scores: dict[str, float | None]
    enrolled_seconds: float  # of speech
    test_seconds: float
    _explain: Callable[[], Evidence] = field(repr=False, compare=False)

    @property
    def log10_lr(self) -> float:
        """The same ratio's logarithm to base 10, as forensic reports give it."""
        return self.llr / math.log(10)

    @cached_property
    def _evidence(self) -> Evidence:
        return self._explain()

    @property
    def evidence(self) -> list[WordShare]:
        """The share of the llr of each word in the test recording, in spoken order."""
        return self._evidence.words

    @property
    def remainder(self) -> dict[str, float]:
        """The rest of the llr, by name: offsets, and frames outside words."""
        return self._evidence.remainder

    def as_dict(self) -> dict[str, Any]:
        """Everything, for JSON."""
        public = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        evidence = [word._asdict() for word in self.evidence]
        return {"llr": self.llr, "log10_lr": self.log10_lr, **public, "evidence": evidence, "remainder": self.remainder}

    def accepts(self, p_target: float, *, c_miss: float = 1.0, c_fa: float = 1.0) -> bool:
        """Whether "same speaker" is the cheaper decision, given its prior probability and the costs of errors."""
        return self.llr > Costs(p_target, c_miss, c_fa).threshold
