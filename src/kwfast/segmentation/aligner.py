"""Finding a text's words in a recording, and telling whether they were said there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kwfast.frontend.features import FrontEnd
from kwfast.segmentation.sound_models import SoundModels, Speech
from kwfast.segmentation.text_calibration import EVIDENTLY_NOT, TextCalibration
from kwfast.store import schema

_NEIGHBOURS = 2  # words on each side that are judged with a word, since one alone is too short to tell
_PRIOR = (-4.0, 2.0)  # the ends of its log odds: how well all the words fit is the prior for each
_MOST_MOVE = 100  # frames


@dataclass(frozen=True)
class Alignment:
    spans: np.ndarray  # (n, 2) frames of each word
    said: np.ndarray  # (n,) False where it evidently was not
    llr: float  # that the recording says the whole text, against other words; NaN without a calibration


@schema.stored(schema.ALIGNER, eq=False)
class Aligner:
    frontend: FrontEnd
    sounds: SoundModels
    calibration: TextCalibration | None  # None if there was too little speech to fit one
    checks_times: bool  # whether words that come with their times are judged too

    def align(self, speech: Speech, text: Sequence[str]) -> Alignment:
        found = self._judged(speech, text, self.sounds.search(speech, text))
        return Alignment(found.spans, found.said & (found.spans[:, 1] > found.spans[:, 0]), found.llr)

    def check(self, speech: Speech, text: Sequence[str], spans: np.ndarray) -> Alignment:
        """For words that have times. Recognisers' times can be well off, so doubtful words are sought nearby."""
        if (given := self._judged(speech, text, spans)).said.all():
            return given
        found = self.align(speech, text)
        moved = found.said & ~given.said & (abs(found.spans - spans).max(axis=1) <= _MOST_MOVE)
        return Alignment(np.where(moved[:, None], found.spans, spans), given.said | moved, max(given.llr, found.llr))

    def _judged(self, speech: Speech, text: Sequence[str], spans: np.ndarray) -> Alignment:
        if self.calibration is None:
            return Alignment(spans, np.ones(len(text), bool), math.nan)
        shortfalls = self.sounds.shortfalls(speech, self.sounds.tokens(text, spans))
        (whole,) = self.calibration.llr(*(each.sum(keepdims=True) for each in shortfalls))
        near = self.calibration.llr(*(_with_neighbours(each[:-1]) for each in shortfalls))
        prior = self.calibration.llr(*(each[:-1].sum(keepdims=True) for each in shortfalls))
        return Alignment(spans, near + prior.clip(*_PRIOR) > EVIDENTLY_NOT, float(whole))


def _with_neighbours(values: np.ndarray) -> np.ndarray:
    """Sums over equally many words around each, also at the ends."""
    size, before = min(2 * _NEIGHBOURS + 1, len(values)), np.append(0, np.cumsum(values))
    firsts = np.clip(np.arange(len(values)) - _NEIGHBOURS, 0, len(values) - size)
    return before[firsts + size] - before[firsts]
