"""Training on simulated frames whose true model is known."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kwfast import HMM
from kwfast.acoustic.pool import StatePool, Tokens
from kwfast.acoustic.training import VARIANCE_FLOOR, WEIGHT_FLOOR, reestimate, split, train_pool
from kwfast.errors import InputError
from tests.acoustic import oracle

TRUTH = StatePool(
    np.tile([0.3, 0.7], (3, 1)),
    np.array([[0, 0], [8, -8], [-8, 8]])[:, None] + np.array([-2.0, 2])[:, None],
    np.full((3, 2, 2), 0.8),
    [0.7, 0.85, 0.8],
)


def spoken(chains):
    """Frames drawn from TRUTH along each chain, their tokens and their states."""
    rng, visited = np.random.default_rng(0), np.concatenate(chains)
    stays, offsets = rng.geometric(1 - TRUTH.self_loops[visited]), np.cumsum([0, *map(len, chains)])
    states, lengths = visited.repeat(stays), np.add.reduceat(stays, offsets[:-1])
    frames = rng.normal(TRUTH.means[states, rng.choice(2, len(states), p=[0.3, 0.7])], np.sqrt(0.8))
    return frames, Tokens(lengths.cumsum() - lengths, lengths, offsets, visited), states


def assert_is_the_truth(model):
    chosen = np.arange(3)[:, None], model.weights.argsort(1)
    assert_allclose(model.weights[chosen], TRUTH.weights, atol=0.04)
    assert_allclose(model.means[chosen], TRUTH.means, atol=0.15)
    assert_allclose(model.variances[chosen], TRUTH.variances, atol=0.15)
    assert_allclose(model.self_loops, TRUTH.self_loops, atol=0.03)


@pytest.mark.parametrize("alignment", ["baum-welch", "viterbi", "given"])
def test_states_shared_among_words_are_recovered_from_a_flat_start(alignment):
    frames, tokens, states = spoken([[0, 1, 2], [2, 0], [1], [1, 0, 1]] * 300)
    alignment = states if alignment == "given" else alignment
    assert_is_the_truth(train_pool(frames, tokens, 3, 2, alignment=alignment, iterations=10))


def test_one_hmm_is_recovered_and_any_number_of_threads_gives_the_same_bits():
    frames, tokens, _ = spoken([[0, 1, 2]] * 800)
    one, three = (HMM.fit(frames, tokens.lengths, states=3, gaussians=2, n_threads=n) for n in (1, 3))
    assert_is_the_truth(one)
    for name in ("weights", "means", "variances", "self_loops"):
        assert_array_equal(getattr(one, name), getattr(three, name))


def test_the_flat_start_shares_each_token_evenly():
    """The two halves of each token are far apart, so that realigning changes nothing."""
    frames = np.tile(np.repeat([[-50.0], [50]], 4, axis=0) + np.tile([[-6.0], [6]], (4, 1)), (5, 1))
    hmm = HMM.fit(frames, [8] * 5, states=2, gaussians=1, iterations=0)
    assert_allclose(hmm.means.ravel(), [-50, 50], rtol=1e-5)
    assert_allclose(hmm.variances.ravel(), 36, rtol=1e-3)
    assert_allclose(hmm.self_loops, 3 / 4, rtol=1e-5)


def test_each_round_of_em_raises_the_likelihood():
    frames, tokens, _ = spoken([[0, 1, 2]] * 60)
    pool, likelihoods = oracle.random_pool(np.random.default_rng(0), 3, 3, 2), []
    for _ in range(8):
        statistics = pool.statistics(frames, tokens, second_order=True)
        likelihoods.append(statistics.log_likelihood)
        pool = reestimate(pool, statistics, np.full(2, 1e-3))
    assert all(later > earlier for earlier, later in pairwise(likelihoods))


def test_a_round_of_em_on_a_gmm_agrees_with_scikit_learn():
    mixture = pytest.importorskip("sklearn.mixture")
    rng = np.random.default_rng(0)
    pool, frames = oracle.random_pool(rng, 1, 4, 3), rng.normal(size=(900, 3))
    ours = reestimate(pool, pool.statistics(frames, Tokens.one_state([0], [900]), second_order=True), np.zeros(3))
    start = {"weights_init": pool.weights[0], "means_init": pool.means[0], "precisions_init": 1 / pool.variances[0]}
    theirs = mixture.GaussianMixture(4, covariance_type="diag", max_iter=1, init_params="random", **start)
    with pytest.warns(match="did not converge"):
        theirs.fit(frames)
    assert_allclose(ours.weights[0], theirs.weights_, atol=1e-4)
    assert_allclose(ours.means[0], theirs.means_, atol=1e-4)
    assert_allclose(ours.variances[0], theirs.covariances_, atol=1e-4)


def test_splitting_halves_the_heaviest_and_keeps_the_halves_together():
    means = np.array([0.0, 10, 20]).reshape(1, 3, 1).repeat(2, axis=0)
    pool = split(StatePool([[0.5, 0.2, 0.3], [0.1, 0.6, 0.3]], means, np.full((2, 3, 1), 25), [0.5, 0.5]), 5)
    assert_allclose(pool.weights, [[0.25, 0.25, 0.2, 0.15, 0.15], [0.1, 0.3, 0.3, 0.15, 0.15]])
    assert_allclose(pool.means[..., 0], [[-1, 1, 10, 19, 21], [0, 9, 11, 19, 21]])
    assert (pool.variances == 25).all()


@pytest.mark.parametrize("gaussians", [1, 3, 7])
def test_any_number_of_gaussians_can_be_reached(gaussians):
    frames, tokens, _ = spoken([[0, 1, 2]] * 40)
    assert train_pool(frames, tokens, 3, gaussians).means.shape == (3, gaussians, 2)


@pytest.mark.parametrize("iterations", [0, 1, 6])
def test_identical_frames_meet_the_variance_floor_at_every_update(iterations):
    """hmmlearn 365."""
    frames = np.random.default_rng(0).normal(size=(600, 3))
    frames[::2] = 4
    hmm = HMM.fit(frames, [20] * 30, states=1, gaussians=8, iterations=iterations)
    assert_allclose(hmm.variances.min((0, 1)), VARIANCE_FLOOR * frames.var(0), rtol=1e-4)
    assert np.isfinite(hmm.log_likelihood(frames)).all()


@pytest.mark.parametrize("level", [0, -23.0, 1e6])
def test_the_constant_features_of_digital_silence_give_a_finite_model(level):
    """speaker-recognition 1."""
    frames = np.full((200, 4), level)
    hmm = HMM.fit(frames, [20] * 10, states=3, gaussians=2)
    assert np.isfinite(hmm.log_likelihood(np.vstack([frames, frames + 1]), [200, 200])).all()


def test_short_tokens_are_skipped_and_a_gaussian_with_no_data_keeps_its_parameters():
    """hmmlearn 169."""
    rng = np.random.default_rng(0)
    pool = StatePool(np.full((6, 2), 0.5), np.tile([[0.0], [99]], (6, 1, 1)), np.full((6, 2, 1), 2), np.full(6, 0.4))
    tokens = Tokens.one_chain([0, 0, 100, 200], [3, 100, 100, 3], 5)
    statistics = pool.statistics(rng.normal(size=(203, 1)), tokens, second_order=True)
    updated = reestimate(pool, statistics, np.full(1, 0.01))
    assert statistics.skipped == 2
    assert (updated.means[:, 1] == 99).all() and (updated.variances[:, 1] == 2).all()
    assert_allclose(updated.weights[:5, 1], WEIGHT_FLOOR / 2, rtol=1e-3)
    for name in ("weights", "means", "variances", "self_loops"):
        assert_array_equal(getattr(updated, name)[5], getattr(pool, name)[5])


def test_a_state_that_no_token_visits_is_a_broad_model_of_all_the_data():
    frames, tokens, _ = spoken([[0, 1, 2]] * 40)
    pool = train_pool(frames, tokens, 4, 1)
    assert_allclose(pool.means[3, 0], frames.mean(0), atol=1e-4)
    assert_allclose(pool.variances[3, 0], frames.var(0), rtol=1e-4)


@pytest.mark.parametrize(
    ("frames", "states", "gaussians", "message"),
    [
        (np.ones((6, 2)), 5, 1, "no token has as many frames as states"),
        (np.ones((6, 2)), 0, 1, "cannot train"),
        (np.ones((6, 2)), 1, 0, "cannot train"),
        (np.ones((6, 0)), 1, 1, "at least one"),
        (np.full((6, 2), np.nan), 1, 1, "NaN"),
    ],
)
def test_what_cannot_be_trained_is_refused(frames, states, gaussians, message):
    with pytest.raises(InputError, match=message):
        HMM.fit(frames, [3, 3], states=states, gaussians=gaussians)
