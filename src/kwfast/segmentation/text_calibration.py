"""From how well words fit some speech to the log-likelihood ratio that they were said, against other words."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Self

import numpy as np

from kwfast.acoustic.tokens import Tokens
from kwfast.backend.logistic import fit_logistic
from kwfast.frontend.normalise import normalise
from kwfast.segmentation.sound_models import SoundModels, Speech
from kwfast.segmentation.sound_training import Example, Mapper
from kwfast.store import schema

EVIDENTLY_NOT = -2.0  # an llr
_PHRASES, _FEWEST_PHRASES = 500, 20
_PHRASE_WORDS = (1, 2, 3, 4, 5, 6, 8, 12)
_PENALTY = 0.005  # for each trial; the two kinds may not overlap at all


@schema.stored(schema.TEXT_CALIBRATION)
class TextCalibration:
    coefficients: np.ndarray
    longest: float  # frames; more speech than was fitted on makes it no surer
    bound: float  # on either side, since so many trials cannot show a rarer error

    @classmethod
    def fit(cls, sounds: SoundModels, examples: Sequence[Example], each: Mapper) -> Self | None:
        """On phrases of recordings that the sound models have not seen. None if there are too few."""

        def measure(trial: tuple[Speech, Sequence[str]]) -> list[float]:
            speech, text = trial
            return [part.sum() for part in sounds.shortfalls(speech, sounds.tokens(text, sounds.search(speech, text)))]

        trials = list(_trials(examples, each(lambda example: example.tokens(sounds), examples)))
        if len(trials) < 2 * _FEWEST_PHRASES:
            return None
        totals, frames = np.array(each(measure, trials)).T
        longest, was_said = float(np.quantile(frames, 0.9)), np.arange(len(trials)) % 2 == 0
        coefficients = fit_logistic(_design(totals, frames, longest), was_said, penalty=_PENALTY / len(frames))
        return cls(coefficients, longest, math.log(len(frames)))

    def llr(self, totals: np.ndarray, frames: np.ndarray) -> np.ndarray:
        llr = _design(totals, frames, self.longest) @ self.coefficients
        return np.where(frames > 0, np.clip(llr, -self.bound, self.bound), 0)

    def rejects(self, shortfall: float) -> bool:
        """Whether a long phrase with this shortfall in each frame was evidently not said."""
        return bool(self.llr(np.array([shortfall * self.longest]), np.array([self.longest]))[0] < EVIDENTLY_NOT)


def _trials(examples: Sequence[Example], tokens: Sequence[Tokens]) -> Iterator[tuple[Speech, Sequence[str]]]:
    """Each phrase with its own words, and then with as many that are drawn from all the examples."""
    vocabulary, rng = [word for example in examples for word in example.text], np.random.default_rng(0)
    placed_words = sum(int(np.count_nonzero(own.lengths)) for own in tokens)
    usable = [(example, own) for example, own in zip(examples, tokens, strict=True) if own.lengths.any()]
    for example, own in islice(cycle(usable), min(_PHRASES, placed_words // 2)):
        placed = np.flatnonzero(own.lengths)
        size = min(rng.choice(_PHRASE_WORDS), len(placed))
        first, last = placed[rng.integers(len(placed) - size + 1) + np.array([0, size - 1])]
        frames, active = (part[own.starts[first] : own.starts[last] + own.lengths[last]] for part in example.speech)
        text = list(example.text[first : last + 1])
        other = [vocabulary[number] for number in rng.integers(len(vocabulary), size=len(text))]
        if text != other:
            phrase = Speech(normalise(frames, active, "cmvn"), active)  # as if it were a recording of its own
            yield from ((phrase, text), (phrase, other))


def _design(totals: np.ndarray, frames: np.ndarray, longest: float) -> np.ndarray:
    """The logarithm of the mean shortfall has about one spread for both kinds, which narrows with the duration."""
    score, weight = np.log(totals / np.maximum(frames, 1) + 0.1), np.sqrt(np.minimum(frames / longest, 1))
    return np.stack([score * weight, weight, score, np.ones(len(score))], axis=1)
