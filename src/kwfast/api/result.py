"""The answer to one comparison."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

from kwfast.api.evidence import Evidence, WordShare
from kwfast.calibration.reasons import Reason
from kwfast.evaluation.metrics import Costs
from kwfast.segmentation.turns import Talker


@dataclass(frozen=True)
class Result:
    """How much more likely the recordings are if they have the same speaker than if they do not.

    Attributes
    ----------
    llr : that ratio's natural logarithm. 0 is no evidence either way.
    interval : a 95% confidence interval for it, which allows for the sample of speakers that calibrated the model.
    warnings : what was left out, why there is no evidence, and what the model cannot vouch for.
    scores : each system's own score, None where it had no evidence.
    reason : a code, such as "no_speech", where kwfast has no evidence to give. Otherwise None.
    qualifier : "at least" or "at most" where the llr is as far from 0 as the calibration can support. Otherwise None.
    talker : where the test recording has several, the one whom the llr is about, with their turns. Otherwise None.
    """

    llr: float
    interval: tuple[float, float]
    warnings: list[str]
    scores: dict[str, float | None]
    enrolled_seconds: float  # of speech
    test_seconds: float
    reason: Reason | None
    qualifier: Literal["at least", "at most"] | None
    talker: Talker | None
    _explain: Callable[[], Evidence] = field(repr=False, compare=False)

    @property
    def usable(self) -> bool:
        """False where kwfast has no evidence to give. The llr is then 0, and `reason` says why."""
        return self.reason is None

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
        return {
            "llr": self.llr,
            "log10_lr": self.log10_lr,
            "usable": self.usable,
            **public,
            "talker": self.talker and self.talker._asdict(),
            "evidence": evidence,
            "remainder": self.remainder,
        }

    def accepts(self, p_target: float, *, c_miss: float = 1.0, c_fa: float = 1.0) -> bool:
        """Whether "same speaker" is the cheaper decision, given its prior probability and the costs of errors.

        Without evidence it never is.
        """
        return self.llr > Costs(p_target, c_miss, c_fa).threshold and self.usable
