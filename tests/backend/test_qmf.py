import subprocess
import sys

import numpy as np
import pytest

from kwfast.backend.qmf import Qmf


def simulated(seed=0, *, speakers=300, trials=4000, by_speaker=0.0):
    """Scores, circumstances, labels, weights and speakers. The llr is (1 + c0) x score + 2 c1 - 1."""
    rng = np.random.default_rng(seed)
    circumstances, is_target = rng.random((trials, 2)), rng.random(trials) < 0.2
    models = rng.integers(speakers, size=trials)
    tests = np.where(is_target, models, (models + rng.integers(1, speakers, trials)) % speakers)
    steadiness, appeal = rng.normal(size=(2, speakers))
    shared = np.where(is_target, steadiness[models], (appeal[models] + appeal[tests]) / 2**0.5)
    llr = np.where(is_target, 2, -2) + by_speaker * shared + rng.normal(0, (4 - by_speaker**2) ** 0.5, trials)
    scores = (llr - 2 * circumstances[:, 1] + 1) / (1 + circumstances[:, 0])
    return scores, circumstances, is_target, np.ones(trials), np.column_stack([models, tests])


CORNERS = np.array([[0.1, 0.1], [0.1, 0.9], [0.9, 0.1], [0.9, 0.9]])


def test_known_slopes_and_offsets_are_recovered():
    slopes, offsets = Qmf.fit(*simulated(trials=200_000)).terms(CORNERS)
    np.testing.assert_allclose(slopes, 1 + CORNERS[:, 0], atol=0.08)
    np.testing.assert_allclose(offsets, 2 * CORNERS[:, 1] - 1, atol=0.08)


def test_a_weight_of_two_is_a_repeated_trial():
    scores, circumstances, is_target, weights, pairs = simulated(trials=2000, speakers=20)
    circumstances[1000:] = circumstances[:1000]  # so that repeating the first half leaves their scales alone
    weights[:1000] = 2
    weighted = Qmf.fit(scores, circumstances, is_target, weights, pairs)
    rows = np.r_[:1000, :2000]
    repeated = Qmf.fit(scores[rows], circumstances[rows], is_target[rows], np.ones(3000), pairs[rows])
    np.testing.assert_allclose(weighted.coefficients, repeated.coefficients, atol=1e-8)
    np.testing.assert_allclose(weighted.covariance, repeated.covariance, atol=1e-8)


def test_nothing_is_extrapolated_and_an_unknown_circumstance_is_the_average():
    scores, circumstances, *rest = simulated()
    found = Qmf.fit(scores, circumstances, *rest)
    seen = np.array([circumstances.min(axis=0), circumstances.max(axis=0), circumstances.mean(axis=0)])
    np.testing.assert_allclose(found.terms(np.array([[-9, -9], [9, np.inf], [np.nan] * 2])), found.terms(seen))


@pytest.mark.parametrize("value", [0.3, np.nan])
def test_a_circumstance_that_never_varied_changes_nothing(value):
    scores, circumstances, *rest = simulated()
    plain = Qmf.fit(scores, circumstances, *rest)
    wider = Qmf.fit(scores, np.c_[circumstances, np.full(4000, value)], *rest)
    probes = np.c_[CORNERS, [0, 1, 5, np.nan]]
    np.testing.assert_allclose(wider.terms(probes), plain.terms(CORNERS), atol=1e-8)
    np.testing.assert_allclose(wider.deviations(np.ones(4), probes), plain.deviations(np.ones(4), CORNERS), atol=1e-8)


def test_a_higher_score_is_never_weaker_evidence():
    scores, *rest = simulated()
    assert not Qmf.fit(-scores, *rest).terms(CORNERS)[0].any()


def reported_over_actual_errors(**sample):
    scores = np.array([-2.0, 0.0, 1.0, 3.0])
    truth = (1 + CORNERS[:, 0]) * scores + 2 * CORNERS[:, 1] - 1
    fits = [Qmf.fit(*simulated(seed, **sample)) for seed in range(80)]
    errors = [slopes * scores + offsets - truth for slopes, offsets in (fit.terms(CORNERS) for fit in fits)]
    return (
        np.mean([fit.deviations(scores, CORNERS) for fit in fits], axis=0) / np.mean(np.square(errors), axis=0) ** 0.5
    )


@pytest.mark.parametrize("by_speaker", [0.0, 1.0])
def test_standard_errors_match_the_errors_over_samples_of_many_speakers(by_speaker):
    np.testing.assert_allclose(reported_over_actual_errors(speakers=300, by_speaker=by_speaker), 1.1, atol=0.25)


def test_standard_errors_from_few_speakers_are_of_the_right_size():
    np.testing.assert_allclose(reported_over_actual_errors(speakers=12, by_speaker=1.0), 1.25, atol=0.5)


def test_scoring_imports_neither_scipy_nor_scikit_learn():
    program = (
        "import sys; from kwfast.backend import back_end, combiners, fusion, qmf, rank;"
        "print(*sorted({'polars', 'scipy', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"
