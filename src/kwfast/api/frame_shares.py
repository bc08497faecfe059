"""Sharing a trial's llr out among the frames of its test recording.

With occupancies and norms held fixed, a linear system's score is a sum over frames, plus offsets. Those offsets are
large, and mostly negative. They are spread evenly over the frames, so that a share of 0 is neutral.
"""

from dataclasses import replace

import numpy as np

from kwfast.backend.combiners import Combiner
from kwfast.calibration.calibration import Calibration
from kwfast.calibration.fusers import assigned, for_fusion
from kwfast.extractors.statistics import Statistics
from kwfast.extractors.utterance import Utterance
from kwfast.scoring.raw import RawScores
from kwfast.scoring.systems import Systems
from kwfast.scoring.trials import Trials
from kwfast.store.ragged import take


def frame_shares(
    systems: Systems, calibration: Calibration, trial: Trials, raw: RawScores, utterance: Utterance
) -> np.ndarray:
    """(T,) for a batch of one trial, whose test is this utterance. NaN in the frames that no system tells apart."""
    test = replace(trial.tests.one(int(trial.sides[0])), utterance=lambda _: utterance)
    columns, (llr,) = calibration.columns(raw), calibration.answers(raw).llr
    fused, shares, total = for_fusion(raw, columns, "llr"), np.zeros(len(utterance.speech)), 0.0
    for fuser, _ in assigned(calibration.fusers["llr"], fused):
        weights, total = fuser.terms(fused)
        for system, weight in weights.items():
            scorer, combiner = calibration.scorers[system], calibration.combiners.get(system)
            part_weights = _slopes(combiner, raw.scores[scorer][0]) if combiner else np.ones(1)
            shares += _frame_scores(systems, scorer, trial, test, raw.telephone, weight * part_weights)
            total += weight * columns[system][0]
    if not (used := shares != 0).any():
        return np.full(len(shares), np.nan)
    scale = max(llr / total, 0) if total else 0  # the bound and the floor shrink all alike
    return np.where(used, scale * (shares - shares[used].mean()) + llr / np.count_nonzero(used), np.nan)


def _slopes(combiner: Combiner, scores: np.ndarray) -> np.ndarray:
    """The weight of each keyword's score in a combiner. Maximum entropy sees only decisions, so it has none."""
    if combiner.kind == "maxent":
        return np.zeros(len(scores))
    return combiner.apply(scores + np.eye(len(scores))) - combiner.apply(scores[None].astype(np.float64))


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
