"""The answer to one comparison."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

from kwfast.api.evidence import Evidence, Stretch, Total, WordShare
from kwfast.calibration.reasons import Reason
from kwfast.evaluation.metrics import Costs
from kwfast.segmentation.turns import Talker


@dataclass(frozen=True)
class Result:
    """How much more likely the recordings are if they have the same speaker than if they do not.

    Attributes
    ----------
    llr : float
        That ratio's natural logarithm. 0 is no evidence either way.
    interval : (float, float)
        A 95% confidence interval for it, which allows for the sample of speakers that calibrated the model.
    warnings : list of str
        What was left out, why there is no evidence, and what the model cannot vouch for.
    scores : dict
        Each system's own score, None where it had no evidence.
    enrolled_seconds, test_seconds : float
        The speech on each side of the comparison.
    reason : str or None
        A code, such as "no_speech", where kwfast has no evidence to give.
    qualifier : "at least", "at most" or None
        Set where the llr is as far from 0 as the calibration can support.
    talker : Talker or None
        Where the test recording has several, the one whom the llr is about.
    text_llr : float or None
        The natural logarithm of how much likelier the test recording is if it says its `text`, or else its `words`,
        than if it says other words. None if it has neither, or the model has no aligner.
    """

    llr: float
    interval: tuple[float, float]
    warnings: list[str]
    scores: dict[str, float | None]
    enrolled_seconds: float
    test_seconds: float
    reason: Reason | None
    qualifier: Literal["at least", "at most"] | None
    talker: Talker | None
    text_llr: float | None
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
    def explanation(self) -> Evidence:
        """What the properties below and the case report are worked out from."""
        return self._explain()

    @cached_property
    def evidence(self) -> list[WordShare]:
        """The llr along time, cut at the test recording's words; where it has none, as in `timeline`.

        Shares are smoothed over a second or two, so they tell where the evidence lies, and not which word is best.
        """
        return self.explanation.words()

    @property
    def remainder(self) -> dict[str, float]:
        """What the shares in `evidence` leave of the llr, by name."""
        return self.explanation.remainder()

    @property
    def timeline(self) -> list[Stretch]:
        """The llr along time, as a `(start, end, share)` for each half second of speech."""
        return self.explanation.timeline()

    @cached_property
    def word_totals(self) -> list[Total]:
        """The share of each word that the test recording repeats, with its margin of error."""
        return self.explanation.word_totals()

    @cached_property
    def sound_totals(self) -> list[Total]:
        """The same for each phone, or each letter if the model has no lexicon. It takes the recording's words."""
        return self.explanation.sound_totals()

    @property
    def shared_words(self) -> list[str]:
        """The test recording's words that the enrolment is known to hold too."""
        return self.explanation.shared_words()

    def as_dict(self) -> dict[str, Any]:
        """Everything, for JSON."""
        public = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        tables = ("evidence", "timeline", "word_totals", "sound_totals")
        return {
            "llr": self.llr,
            "log10_lr": self.log10_lr,
            "usable": self.usable,
            **public,
            "talker": self.talker and self.talker._asdict(),
            **{name: [row._asdict() for row in getattr(self, name)] for name in tables},
            "remainder": self.remainder,
            "shared_words": self.shared_words,
        }

    def accepts(self, p_target: float, *, c_miss: float = 1.0, c_fa: float = 1.0) -> bool:
        """Decide, at the least expected cost.

        Parameters
        ----------
        p_target : float
            The prior probability of the same speaker.
        c_miss, c_fa : float
            The costs of rejecting the right speaker, and of accepting a wrong one.

        Returns
        -------
        bool
            Whether "same speaker" is the cheaper decision. Without evidence it never is.
        """
        return self.llr > Costs(p_target, c_miss, c_fa).threshold and self.usable
