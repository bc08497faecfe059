"""Calibration on simulated scores whose true llr is known."""

import numpy as np
import pytest

from kwfast.calibration.calibration import Calibration, bound
from kwfast.calibration.key import Key
from kwfast.recipes.files import load_recipe
from kwfast.scoring.raw import RawScores
from tests.jobs import QUICK

RECIPE = load_recipe(QUICK)
SEPARATION = 4.0  # of the two kinds of score, in deviations


def raw_scores(scores, enrolled_mic=0.0, test_mic=0.0):
    def quality(mic):
        return {name: np.full(len(scores), value) for name, value in {"seconds": 30.0, "mic": mic, **NEUTRAL}.items()}

    zeros = np.zeros(len(scores))
    return RawScores(
        np.arange(len(scores)), {"gmm": scores[:, None]}, quality(test_mic), quality(enrolled_mic), {}, {}, zeros
    )


NEUTRAL = {"sides": 1.0, "other language": 0.0}


def simulated(seed, speakers, disguised=0.0, trials=3000):
    """Half of a score's variance comes from its speakers. A share of them sound like strangers in every trial."""
    rng = np.random.default_rng(seed)
    is_target, models = rng.random(trials) < 0.2, rng.integers(speakers, size=trials)
    tests = np.where(is_target, models, (models + rng.integers(1, speakers, trials)) % speakers)
    steadiness, appeal = rng.normal(size=(2, speakers))
    shared = np.where(is_target, steadiness[models], (appeal[models] + appeal[tests]) / 2**0.5)
    alike = is_target & (rng.random(speakers) >= disguised)[models]
    scores = SEPARATION * (alike - 0.5) + (shared + rng.normal(size=trials)) / 2**0.5
    none = np.zeros(trials, bool)
    return scores, Key(is_target, np.column_stack([models, tests]), none.astype(int), ~none, none, none)


@pytest.mark.parametrize(("speakers", "disguised"), [(12, 0.0), (31, 0.0), (31, 0.04), (120, 0.04)])
def test_intervals_cover_the_true_llr(speakers, disguised):
    probes = np.array([-1.5, -0.5, 0.0, 0.5, 1.0, 2.0])
    truth = np.log((1 - disguised) * np.exp(SEPARATION * probes) + disguised)
    covered, widths = [], []
    for seed in range(60):
        scores, key = simulated(seed, speakers, disguised)
        answers = Calibration.fit(RECIPE, raw_scores(scores), key).answers(raw_scores(probes))
        covered.append((answers.lowest <= truth) & (truth <= answers.highest))
        widths.append((answers.highest - answers.lowest)[2])
    assert np.mean(covered) >= 0.92 and np.mean(covered, axis=0).min() >= 0.85
    assert np.mean(widths) < 20 / speakers**0.5  # an interval that spans everything would cover too


def test_an_llr_at_the_bound_or_the_floor_is_marked():
    scores, key = simulated(0, 60, disguised=0.1)
    answers = Calibration.fit(RECIPE, raw_scores(scores), key).answers(raw_scores(np.array([-6.0, 0.5, 6.0])))
    assert answers.limited.tolist() == [-1, 0, 1]
    assert answers.llr[2] == pytest.approx(bound(60), abs=0.01) and answers.highest[2] > bound(60) + 5
    assert answers.highest[0] - answers.lowest[0] > 1


def test_where_a_protocol_has_its_targets_is_not_evidence():
    """Nearly all targets cross channel types, and two thirds of the non-targets do not."""
    scores, key = simulated(0, 100, trials=30_000)
    crossed = np.random.default_rng(1).random(len(scores)) < np.where(key.is_target, 0.95, 0.33)
    calibration = Calibration.fit(RECIPE, raw_scores(scores, crossed.astype(float)), key)
    for enrolled_mic, test_mic in [(0, 0), (1, 0), (1, 1), (np.nan, np.nan)]:
        assert calibration.answers(raw_scores(np.array([0.25]), enrolled_mic, test_mic)).llr == pytest.approx(
            1, abs=0.6
        )
