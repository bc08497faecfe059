"""kwfast.HMM against hmmlearn, the float64 oracle and answers worked by hand."""

import doctest
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kwfast import HMM
from kwfast.acoustic import hmm as module
from kwfast.acoustic.tokens import Tokens
from kwfast.errors import InputError
from tests.acoustic import oracle
from tests.acoustic.instruction_sets import every_instruction_set  # noqa: F401

METHODS = ("log_likelihood", "viterbi", "statistics")


def random_hmm(rng, *shape):
    pool = oracle.random_pool(rng, *shape)
    return HMM(pool.weights, pool.means, pool.variances, pool.self_loops)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    states, gaussians, dim = (int(rng.integers(1, most + 1)) for most in (8, 9, 45))
    lengths = rng.integers(states, states + rng.choice([4, 80]), rng.choice([2, 18]))
    return random_hmm(rng, states, gaussians, dim), rng.normal(size=(lengths.sum(), dim)), lengths


def ladder(states):
    """States whose means are 0, 10, 20..."""
    means = 10.0 * np.arange(states).reshape(states, 1, 1)
    return HMM(np.ones((states, 1)), means, np.ones_like(means), np.full(states, 0.5))


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_the_oracle(seed):
    hmm, frames, lengths = random_problem(seed)
    problem = hmm, frames, Tokens.one_chain(lengths.cumsum() - lengths, lengths, len(hmm.means))
    assert_allclose(hmm.log_likelihood(frames, lengths), oracle.log_likelihoods(*problem), rtol=2e-6)
    assert_array_equal(hmm.viterbi(frames, lengths)[1], oracle.best_paths(*problem))
    ours, plain = hmm.statistics(frames, lengths), oracle.statistics(*problem)
    assert_allclose(ours.occupancy, plain.occupancy, rtol=1e-4, atol=1e-3)
    assert_allclose(ours.first_order, plain.first_order, rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize("seed", range(6, 10))
def test_agrees_with_hmmlearn(seed):
    pytest.importorskip("hmmlearn")
    hmm, frames, lengths = random_problem(seed)
    twin, marked = oracle.hmmlearn_twin(hmm, frames, lengths)
    sequences = np.split(marked, (lengths + 1).cumsum()[:-1])
    assert_allclose(hmm.log_likelihood(frames, lengths), [twin.score(x) for x in sequences], rtol=2e-6)

    (likelihoods, states), decoded = hmm.viterbi(frames, lengths), [twin.decode(x) for x in sequences]
    assert_allclose(likelihoods, [likelihood for likelihood, _ in decoded], rtol=2e-6)
    assert_array_equal(states, np.concatenate([path[:-1] for _, path in decoded]))

    ours, theirs = hmm.statistics(frames, lengths), twin._do_estep(marked, lengths + 1)[0]
    occupancy = theirs["post_mix_sum"][:-1]
    assert_allclose(ours.occupancy, occupancy, rtol=1e-4, atol=1e-3)
    prior = (twin.means_weight[..., None] * twin.means_prior)[:-1]
    assert_allclose(ours.first_order, theirs["m_n"][:-1] - prior, rtol=1e-4, atol=2e-3)


def test_a_case_worked_by_hand():
    """Three frames at every state's mean, and two paths: 0 0 1 and 0 1 1."""
    hmm = HMM(np.ones((2, 1)), np.full((2, 1, 1), 7.0), np.full((2, 1, 1), 1 / (2 * np.pi)), [0.75, 0.5])
    frames, late, early = np.full((3, 1), 7.0), 0.75 * 0.25 * 0.5, 0.25 * 0.5 * 0.5
    assert_allclose(np.exp(hmm.log_likelihood(frames)), [late + early], rtol=1e-5)
    likelihood, states = hmm.viterbi(frames)
    assert_allclose(np.exp(likelihood), [late], rtol=1e-5)
    assert states.tolist() == [0, 0, 1]
    statistics = hmm.statistics(frames)
    assert_allclose(statistics.occupancy, [[1.6], [1.4]], rtol=1e-5)
    assert_allclose(statistics.first_order, [[[7 * 1.6]], [[7 * 1.4]]], rtol=1e-5)


def test_adapt_moves_only_the_means_of_a_new_hmm():
    hmm = ladder(2)
    adapted = hmm.adapt(hmm.statistics([[1.0], [1.0], [1.0], [8.0]]), tau=1.0)
    assert_allclose(adapted.means.ravel(), [3 / 4, 18 / 2], rtol=1e-6)
    assert hmm.means.ravel().tolist() == [0, 10]
    for name in ("weights", "variances", "self_loops"):
        assert_array_equal(getattr(adapted, name), getattr(hmm, name))


def test_a_sequence_shorter_than_the_chain_keeps_its_place():
    """hmmlearn 169."""
    hmm, lengths = ladder(5), [3, 5, 0, 3]
    frames = np.array([0, 10, 20, 0, 10, 20, 30, 40, 0, 10, 20.0])[:, None]
    assert np.isneginf(hmm.log_likelihood(frames, lengths)).tolist() == [True, False, True, True]
    likelihoods, states = hmm.viterbi(frames, lengths)
    assert np.isneginf(likelihoods).tolist() == [True, False, True, True]
    assert states.tolist() == [-1, -1, -1, 0, 1, 2, 3, 4, -1, -1, -1]
    for alignment in ("baum-welch", "viterbi"):
        statistics = hmm.statistics(frames, lengths, alignment=alignment)
        assert statistics.skipped == 3
        assert_allclose(statistics.occupancy, 1, rtol=1e-6)
    assert_array_equal(hmm.adapt(hmm.statistics(frames[:3]), tau=0).means, hmm.means)


@pytest.mark.parametrize("copies", [1, 20])
def test_a_sequence_like_the_first_state_still_ends_in_the_last(copies):
    """hmmlearn 330."""
    hmm, frames, lengths = ladder(4), np.zeros((30 * copies, 1)), [30] * copies
    assert hmm.viterbi(frames, lengths)[1].tolist() == ([0] * 27 + [1, 2, 3]) * copies
    expected = 30 * np.log(0.5 / np.sqrt(2 * np.pi)) - (10**2 + 20**2 + 30**2) / 2
    assert_allclose(hmm.log_likelihood(frames, lengths), expected, rtol=1e-6)
    assert_allclose(hmm.statistics(frames, lengths).occupancy.ravel() / copies, [27, 1, 1, 1], rtol=1e-5)


def test_no_sequences():
    hmm, nothing = ladder(2), np.empty((0, 1))
    assert hmm.log_likelihood(nothing, []).shape == hmm.viterbi(nothing, [])[1].shape == (0,)
    assert not hmm.statistics(nothing, []).occupancy.any()


@pytest.mark.parametrize(
    ("frames", "lengths", "message"),
    [
        (np.zeros((6, 2)), [6], r"shape \(frames, 1\), not \(6, 2\)"),  # speaker-recognition 2
        (np.zeros(6), [6], "must have shape"),
        ([[0], [1, 2]], [2], "rectangular"),
        (np.zeros((6, 1), complex), [6], "real numbers"),
        (np.zeros((6, 1)), [2, 3], "add up to 5, and there are 6"),
        (np.zeros((6, 1)), [8, -2], "lengths must lie"),
        (np.zeros((6, 1)), [2**63 - 1, 2**63 - 1, 8], "lengths must lie"),
        (np.zeros((6, 1)), [2.5, 3.5], "whole numbers"),
    ],
)
def test_wrong_shapes_are_refused(frames, lengths, message):
    for method in METHODS:
        with pytest.raises(InputError, match=message):
            getattr(ladder(2), method)(frames, lengths)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e20])
@pytest.mark.parametrize(("states", "lengths"), [(1, [200]), (3, [200]), (3, [10] * 20)])
def test_frames_that_are_not_finite_are_refused(value, states, lengths):
    rng = np.random.default_rng(0)
    hmm = random_hmm(rng, states, 2, 19)
    for place, dtype in (((0, 0), np.float32), ((131, 17), np.float32), ((199, 18), np.float64)):
        frames = rng.normal(size=(200, 19)).astype(dtype)
        frames[place] = value
        for method in METHODS:
            with pytest.raises(InputError, match="NaN, infinity"):
                getattr(hmm, method)(frames, lengths)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("weights", [[0.5], [1]]),
        ("weights", [1, 1]),
        ("weights", [[np.nan], [1]]),
        ("means", [[[np.nan]], [[0]]]),
        ("variances", [[[0]], [[1]]]),
        ("variances", [[[np.inf]], [[1]]]),
        ("variances", np.ones((2, 1, 2))),
        ("self_loops", [0.5, 1]),
        ("self_loops", [-0.1, 0.5]),
    ],
)
def test_bad_parameters_are_named(name, values):
    parameters = {name: getattr(ladder(2), name) for name in ("weights", "means", "variances", "self_loops")}
    with pytest.raises(InputError, match=name):
        HMM(**parameters | {name: values})


def test_a_model_keeps_its_own_parameters():
    means = np.zeros((1, 1, 1), np.float32)
    hmm = HMM([[1]], means, [[[1]]], [0.5])
    means += 1
    assert hmm.means.item() == 0
    with pytest.raises(ValueError, match="read-only"):
        hmm.means[0] = 1


def test_a_used_model_can_be_sent_to_another_process():
    hmm, frames, lengths = random_problem(0)
    before = hmm.log_likelihood(frames, lengths)
    assert_array_equal(pickle.loads(pickle.dumps(hmm)).log_likelihood(frames, lengths), before)


def test_the_example_in_the_docstring():
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
