"""Sharing a trial's score out among the words of its test recording.

With occupancies and norms held fixed, a linear system's score is a sum over frames, plus offsets.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kwfast.acoustic.units import word_frames
from kwfast.backend.combiners import Combiner
from kwfast.calibration.calibration import Calibration
from kwfast.calibration.fusers import assigned, for_fusion
from kwfast.extractors.statistics import Statistics
from kwfast.extractors.utterance import Utterance
from kwfast.scoring.raw import RawScores
from kwfast.scoring.systems import Systems
from kwfast.scoring.trials import Trials
from kwfast.store.ragged import take

OUTSIDE_WORDS = "frames outside words"


class WordShare(NamedTuple):
    """A word's part of the llr: positive speaks for the same speaker. Times are seconds into the recording."""

    word: str
    start: float
    end: float
    share: float


@dataclass(frozen=True)
class Evidence:
    """The shares of the words and the named remainder add up to the llr."""

    words: list[WordShare]
    remainder: dict[str, float]


def explain(systems: Systems, calibration: Calibration, trial: Trials, raw: RawScores) -> Evidence:
    """The evidence in a batch of one trial."""
    utterance, columns = trial.tests.utterance(int(trial.sides[0])), calibration.columns(raw)
    test = replace(trial.tests.one(int(trial.sides[0])), utterance=lambda _: utterance)
    fused, by_frame, remainder = for_fusion(raw, columns, "llr"), np.zeros(len(utterance.speech)), {}
    for fuser, _ in assigned(calibration.fusers["llr"], fused):
        weights, remainder["calibration offset"] = fuser.terms(fused)
        for system, weight in weights.items():
            scorer, combiner = calibration.scorers[system], calibration.combiners.get(system)
            part_weights = _slopes(combiner, raw.scores[scorer][0]) if combiner else np.ones(1)
            shares = _frame_scores(systems, scorer, trial, test, raw.telephone, weight * part_weights)
            name = f"{system} offset" if shares.any() else f"{system}, which has no share for each word"
            remainder[name] = weight * columns[system][0] - shares.sum()
            by_frame += shares
    total = by_frame.sum() + sum(remainder.values())
    scale = float(calibration.answers(raw).llr[0] / total) if total else 0.0  # the bound and the floor shrink all alike
    words, outside = _by_word(utterance, scale * by_frame)
    return Evidence(words, {OUTSIDE_WORDS: outside} | {name: scale * float(rest) for name, rest in remainder.items()})


def _slopes(combiner: Combiner, scores: np.ndarray) -> np.ndarray:
    """The weight of each keyword's score in a combiner. Maximum entropy sees only decisions, so it has none."""
    if combiner.kind == "maxent":
        return np.zeros(len(scores))
    return combiner.apply(scores + np.eye(len(scores))) - combiner.apply(scores[None].astype(np.float64))


def _by_word(utterance: Utterance, by_frame: np.ndarray) -> tuple[list[WordShare], float]:
    if (words := utterance.words) is None:
        return [], float(by_frame.sum())
    owners = np.full(len(by_frame), len(words))
    for number, (start, end) in enumerate(word_frames(words, len(by_frame)).tolist()):
        owners[start:end] = number
    *shares, outside = np.bincount(owners, by_frame, len(words) + 1).tolist()
    starts, ends = ((times + utterance.side.start).round(6).tolist() for times in (words.start, words.end))
    return list(map(WordShare, words.text, starts, ends, shares)), outside


def _frame_scores(
    systems: Systems, name: str, trial: Trials, test: Statistics, telephone: np.ndarray, part_weights: np.ndarray
) -> np.ndarray:
    """Each frame's share of the weighted sum of a scorer's normalised scores."""
    scorer, cohort = systems.scorers[name], systems.cohorts[name]
    models, z_norm = take((trial.enrolments.models[name], trial.enrolments.z_norms[name]), trial.targets)
    weights = np.zeros(len(models))
    weights[scorer.by_channel(np.arange(len(models))[None], telephone)[0]] = part_weights
    t_norm = cohort.t_norm(scorer, scorer.tests(test), [trial.recordings[trial.sides[0]]])
    used = [norm for norm in (z_norm, t_norm) if norm.size]
    gains = [np.nan_to_num(weights / norm[0, 1]) / len(used) for norm in used] or [weights]
    # The cohort's mean score is linear in the test's vector too.
    pulls = [gain * row for gain, row in zip(gains[-1], cohort.mean_rows, strict=False)] or [0] * len(models)
    return scorer.frame_scores(test, models, np.sum(gains, axis=0), pulls)
