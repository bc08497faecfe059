import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from kwfast.errors import InputError
from kwfast.evaluation import intervals
from kwfast.evaluation.intervals import resampled_intervals
from kwfast.evaluation.metrics import measure
from tests.evaluation.simulated_trials import simulated_trials

COLUMNS = ("llr", "is_target", "model_speaker", "test_speaker")


def test_intervals_hold_the_true_rates_far_more_often_than_those_that_ignore_speakers():
    truth = {
        "eer": norm.cdf(-1),
        "miss_rate": norm(2, 2).cdf(math.log(9.9)),
        "false_accept_rate": norm(-2, 2).sf(math.log(9.9)),
        "cllr": quad(lambda llr: norm.pdf(llr, -2, 2) * np.logaddexp(0, llr), -30, 30)[0] / math.log(2),
    }
    held, held_by_binomial = [], []
    for seed in range(150):
        trials = simulated_trials(seed)
        found = resampled_intervals(*trials[COLUMNS], resamples=200)
        held.append([found[name][0] < value < found[name][1] for name, value in truth.items()])
        missed = (trials.filter("is_target")["llr"] < math.log(9.9)).to_numpy()
        held_by_binomial.append(abs(missed.mean() - truth["miss_rate"]) < 1.96 * missed.std() / len(missed) ** 0.5)
    assert np.mean(held, axis=0) == pytest.approx(0.93, abs=0.06)  # with 30 speakers, a little under the nominal 95%
    assert np.mean(held_by_binomial) < 0.7


@pytest.mark.parametrize("block", [1, 1 << 18])
def test_intervals_are_those_of_repeating_the_drawn_speakers_trials(block, monkeypatch):
    monkeypatch.setattr(intervals, "_BLOCK", block)
    trials = simulated_trials(speakers=10, sides=3)
    scores, is_target = trials["llr"].to_numpy(), trials["is_target"].to_numpy()
    models, tests = (np.unique(trials[name].to_numpy(), return_inverse=True)[1] for name in COLUMNS[2:])
    resampled = []
    for drawn in np.random.default_rng(5).multinomial(10, [0.1] * 10, 50):
        repeats = drawn[models] * np.where(is_target, 1, drawn[tests])
        resampled.append(measure(scores.repeat(repeats), is_target.repeat(repeats)))
    found = resampled_intervals(*trials[COLUMNS], resamples=50, seed=5)
    for name in ("eer", "min_dcf", "act_dcf", "cllr"):
        assert found[name] == pytest.approx(np.quantile([getattr(each, name) for each in resampled], [0.025, 0.975]))


def test_row_order_does_not_matter():
    trials = simulated_trials()
    shuffled = trials.sample(fraction=1, shuffle=True, seed=0)
    found, again = (list(resampled_intervals(*each[COLUMNS]).values()) for each in (trials, shuffled))
    np.testing.assert_allclose(found, again)


@pytest.mark.parametrize("unknown", ["", None])
def test_there_is_no_interval_if_a_speaker_is_unknown(unknown):
    trials = simulated_trials()
    trials[0, "test_speaker"] = unknown
    assert resampled_intervals(*trials[COLUMNS]) is None


def test_there_is_no_interval_from_three_speakers():
    assert resampled_intervals(*simulated_trials(speakers=3)[COLUMNS]) is None


def test_each_trial_needs_its_speakers():
    with pytest.raises(InputError, match="each of the 2 trials"):
        resampled_intervals([0, 1], [False, True], ["a"], ["a", "b"])
