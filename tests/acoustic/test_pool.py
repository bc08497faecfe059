"""The kernels against the float64 oracle, on every instruction set this machine can run."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kwfast.acoustic.pool import StatePool, Tokens, map_means
from tests.acoustic import oracle
from tests.acoustic.instruction_sets import every_instruction_set  # noqa: F401

SUMS = ("occupancy", "first_order", "second_order")


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    states, gaussians, dim = (int(rng.integers(1, most + 1)) for most in (6, 11, 70))
    frames = rng.normal(size=(200, dim)).astype(np.float32)
    tokens = oracle.random_tokens(rng, len(frames), states, 5, longest=rng.choice([20, 70, 200]))
    if rng.random() < 0.6:  # tokens that share a chain go through the kernels side by side
        copies = tokens.take(rng.integers(0, 2, 24))
        lengths = (copies.lengths.clip(0, 25) - rng.integers(0, 6, 24)).clip(0)
        tokens = replace(copies, starts=rng.integers(0, 176, 24), lengths=lengths)
    return oracle.random_pool(rng, states, gaussians, dim), frames, tokens


def over_problems(test):
    return settings(max_examples=12, deadline=None, derandomize=True, database=None)(given(problem=problems())(test))


def assert_sums_agree(ours, theirs, tolerance=3e-4):
    for name in SUMS:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=tolerance, atol=3 * tolerance, err_msg=name)


def assert_only_negligible_posteriors_are_lost(ours, plain):
    lost, rounding = plain.occupancy - ours.occupancy, 5e-5 * plain.occupancy + 1e-6
    negligible = np.where(plain.posteriors < 1.01e-5, plain.posteriors, 0).sum(0)
    assert (lost > -rounding).all()
    assert (lost < negligible + rounding).all()


def assert_all_agree(pool, frames, tokens, tolerance=3e-4):
    assert_allclose(pool.log_likelihood(frames, tokens), oracle.log_likelihoods(pool, frames, tokens), rtol=2e-6)
    assert_array_equal(pool.viterbi(frames, tokens)[1], oracle.best_paths(pool, frames, tokens))
    ours = pool.statistics(frames, tokens, second_order=True)
    assert_sums_agree(ours, oracle.statistics(pool, frames, tokens), tolerance)


@over_problems
def test_emissions(problem):
    pool, frames, _ = problem
    assert_allclose(pool.emissions(frames), oracle.emissions(pool, frames), rtol=2e-6, atol=1e-5)


@over_problems
def test_forward_and_viterbi(problem):
    pool, frames, tokens = problem
    assert_allclose(pool.log_likelihood(frames, tokens), oracle.log_likelihoods(*problem), rtol=2e-6)
    likelihoods, states = pool.viterbi(frames, tokens)
    assert_allclose(likelihoods, oracle.log_likelihoods(*problem, np.maximum), rtol=2e-6)
    assert_array_equal(states, oracle.best_paths(*problem))


@over_problems
def test_baum_welch_statistics(problem):
    pool, frames, tokens = problem
    ours, likelihoods = pool.statistics(frames, tokens, second_order=True), oracle.log_likelihoods(*problem)
    plain = oracle.statistics(*problem)
    assert_sums_agree(ours, plain)
    assert_only_negligible_posteriors_are_lost(ours, plain)
    has_path = np.isfinite(likelihoods)
    assert ours.log_likelihood == pytest.approx(likelihoods[has_path].sum(), rel=2e-6)
    assert ours.skipped == np.count_nonzero(~has_path)
    assert_array_equal(ours.exits, np.bincount(tokens.take(has_path).chains, minlength=len(pool.means)))


@over_problems
def test_viterbi_statistics(problem):
    pool, frames, tokens = problem
    ours = pool.statistics(frames, tokens, alignment="viterbi", second_order=True)
    assert_sums_agree(ours, oracle.statistics(*problem, oracle.best_paths(*problem)))
    likelihoods = oracle.log_likelihoods(*problem, np.maximum)
    assert ours.log_likelihood == pytest.approx(likelihoods[np.isfinite(likelihoods)].sum(), rel=2e-6)
    assert ours.skipped == np.isinf(likelihoods).sum()


@over_problems
def test_statistics_on_any_given_alignment(problem):
    pool, frames, tokens = problem
    states = np.random.default_rng(0).integers(-1, len(pool.means), tokens.lengths.sum())
    ours = pool.statistics(frames, tokens, alignment=states, second_order=True)
    assert_sums_agree(ours, oracle.statistics(*problem, states))


@over_problems
def test_frame_terms_share_out_a_linear_function_of_the_statistics(problem):
    pool, frames, tokens = problem
    rng = np.random.default_rng(0)
    slopes, offsets = rng.normal(size=pool.means.shape), rng.normal(size=pool.weights.shape)
    path = oracle.best_paths(*problem)
    for alignment, states in (("baum-welch", None), ("viterbi", path), (path, path)):
        terms = pool.frame_terms(frames, tokens, slopes, offsets, alignment=alignment)
        plain = oracle.statistics(*problem, states)
        expected = (plain.posteriors * (np.einsum("pmd,td->tpm", slopes, plain.frames) + offsets)).sum((1, 2))
        assert_allclose(terms, expected, atol=2e-3)
        sums = pool.statistics(frames, tokens, alignment=alignment)
        total = (sums.first_order * slopes).sum() + (sums.occupancy * offsets).sum()
        assert terms.sum() == pytest.approx(total, abs=1e-3)


def test_a_large_gmm_loses_no_more_than_its_negligible_posteriors():
    rng = np.random.default_rng(0)
    pool, frames = oracle.random_pool(rng, 1, 2048, 12), rng.normal(size=(150, 12))
    tokens = Tokens.one_state([0, 70], [70, 80])
    ours, plain = pool.statistics(frames, tokens, second_order=True), oracle.statistics(pool, frames, tokens)
    assert_sums_agree(ours, plain)
    assert_only_negligible_posteriors_are_lost(ours, plain)
    assert 1e-5 < 1 - ours.occupancy.sum() / len(frames) < 1e-3
    assert ours.log_likelihood == pytest.approx(oracle.log_likelihoods(pool, frames, tokens).sum())


@pytest.mark.parametrize("copies", [1, 16])
def test_badly_matched_tokens_do_not_underflow(copies):
    """The frames run backwards through states 30 deviations apart, so every path is astronomically unlikely."""
    pool = StatePool(np.ones((4, 1)), 30.0 * np.arange(4).reshape(4, 1, 1), np.ones((4, 1, 1)), np.full(4, 0.5))
    frames = np.repeat([90.0, 62, 31, 0], 40)[:, None] + np.random.default_rng(0).normal(size=(160, 1))
    tokens = Tokens.one_chain([0] * copies, 160 - np.arange(copies), 4)
    assert pool.log_likelihood(frames, tokens)[0] < -50_000
    assert_all_agree(pool, frames, tokens)


def test_more_equally_good_paths_than_a_double_can_count():
    pool = StatePool(np.ones((1, 1)), np.zeros((1, 1, 1)), np.ones((1, 1, 1)), [0.6])
    frames, tokens = np.random.default_rng(0).normal(size=(1300, 1)), Tokens([0], [1300], [0, 500], np.zeros(500, int))
    likelihood = pool.log_likelihood(frames, tokens)
    assert likelihood - pool.viterbi(frames, tokens)[0] > np.log(np.finfo(float).max)
    assert_allclose(likelihood, oracle.log_likelihoods(pool, frames, tokens), rtol=1e-6)
    assert_sums_agree(pool.statistics(frames, tokens, second_order=True), oracle.statistics(pool, frames, tokens))


def test_a_very_long_token_is_shared_evenly_among_identical_states():
    length = 300_000
    pool = StatePool(np.ones((3, 1)), np.zeros((3, 1, 2)), np.ones((3, 1, 2)), np.full(3, 0.5))
    statistics = pool.statistics(np.zeros((length, 2), np.float32), Tokens.one_chain([0], [length], 3))
    assert_allclose(statistics.occupancy, length / 3, rtol=1e-4)
    paths = (length - 1) * (length - 2) / 2
    assert statistics.log_likelihood == pytest.approx(np.log(paths) - length * np.log(4 * np.pi), rel=1e-7)


def test_a_token_scores_the_same_alone_and_among_others():
    rng = np.random.default_rng(0)
    pool, frames = oracle.random_pool(rng, 6, 5, 17), rng.normal(size=(500, 17))
    tokens = Tokens.one_chain(rng.integers(0, 400, 150), rng.integers(0, 100, 150), 6)
    alone = [tokens.take(slice(i, i + 1)) for i in range(len(tokens))]
    assert_allclose(pool.log_likelihood(frames, tokens), [pool.log_likelihood(frames, t)[0] for t in alone], rtol=1e-7)
    assert_array_equal(pool.viterbi(frames, tokens)[1], np.concatenate([pool.viterbi(frames, t)[1] for t in alone]))
    apart = sum(pool.statistics(frames, token).first_order for token in alone)
    assert_allclose(pool.statistics(frames, tokens).first_order, apart, atol=1e-3)


def test_features_far_from_zero_lose_no_precision():
    rng = np.random.default_rng(0)
    near = oracle.random_pool(rng, 3, 4, 20)
    pool, frames = replace(near, means=near.means + 5000), (rng.normal(size=(100, 20)) + 5000).astype(np.float32)
    assert_all_agree(pool, frames, Tokens.one_chain([0, 40], [40, 60], 3))


@pytest.mark.parametrize("copies", [1, 16])
def test_zero_weights_and_zero_self_loops(copies):
    rng = np.random.default_rng(0)
    pool = replace(oracle.random_pool(rng, 3, 2, 5), weights=[[0, 1], [1, 0], [0.5, 0.5]], self_loops=[0, 0.5, 0])
    frames = rng.normal(size=(100, 5))
    tokens = Tokens([0, 0, 0, 0], [20, 2, 3, 1], [0, 3, 5, 7, 8], [0, 1, 2, 0, 2, 0, 2, 2])
    tokens = Tokens.join([tokens] * copies, np.arange(copies) % 10)
    assert_array_equal(np.isfinite(pool.log_likelihood(frames, tokens)), [True, True, False, True] * copies)
    assert_all_agree(pool, frames, tokens)
    assert pool.statistics(frames, tokens).occupancy[0, 0] == 0
    assert pool.statistics(frames, Tokens.one_state([0, 0], [1, 2])).skipped == 1


@pytest.mark.parametrize("dim", [3, 16, 21])
def test_any_memory_layout_gives_the_same_bits(dim):
    rng = np.random.default_rng(0)
    pool, frames = oracle.random_pool(rng, 3, 2, dim), rng.normal(size=(80, dim)).astype(np.float32)
    tokens = Tokens.one_chain([0, 30], [30, 50], 3)
    beside_nan = np.hstack([frames, np.full((80, 5), np.nan, np.float32)])
    layouts = [
        frames.astype(float),
        frames.astype(">f4"),
        frames.tolist(),
        np.asfortranarray(frames),
        np.asfortranarray(frames, float),
        beside_nan[:, :dim],
        beside_nan.astype(float)[:, :dim],
        frames.repeat(2, axis=1)[:, ::2],
        frames[::-1].copy()[::-1],
        frames[:, ::-1].copy()[:, ::-1],
        np.frombuffer(b" " + frames.tobytes(), np.float32, offset=1).reshape(frames.shape),
    ]
    for layout in layouts:
        assert_array_equal(pool.statistics(layout, tokens).first_order, pool.statistics(frames, tokens).first_order)


@pytest.mark.parametrize("alignment", ["baum-welch", "viterbi"])
def test_any_number_of_threads_gives_the_same_bits(alignment):
    rng = np.random.default_rng(0)
    pool, frames = oracle.random_pool(rng, 7, 3, 9), rng.normal(size=(3000, 9))
    tokens = oracle.random_tokens(rng, len(frames), 7, 500)
    tokens = Tokens.join([tokens, Tokens.one_chain(tokens.starts, tokens.lengths, 5)], [0, 0])

    def results(n_threads):
        sums = pool.statistics(frames, tokens, alignment=alignment, second_order=True, n_threads=n_threads)
        terms = pool.frame_terms(frames, tokens, pool.means, pool.weights, alignment=alignment, n_threads=n_threads)
        return [*vars(sums).values(), terms, pool.emissions(frames, n_threads=n_threads)]

    for n_threads in (2, 5):
        for ours, single in zip(results(n_threads), results(1), strict=True):
            assert_array_equal(ours, single)


def test_sums_over_many_chunks_are_the_sums_of_their_parts():
    rng = np.random.default_rng(0)
    pool, frames = oracle.random_pool(rng, 40, 3, 9), rng.normal(size=(3000, 9))
    tokens = oracle.random_tokens(rng, len(frames), 40, 200)
    for alignment in ("baum-welch", "viterbi"):
        parts = [pool.statistics(frames, tokens.take(slice(i, i + 10)), alignment=alignment) for i in range(0, 200, 10)]
        whole = pool.statistics(frames, tokens, alignment=alignment)
        assert_allclose(whole.first_order, sum(part.first_order for part in parts), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tau", [0, 16.0])
def test_map_follows_its_formula_and_keeps_unseen_means_to_the_bit(dtype, tau):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(3, 2, 21)).astype(np.float32)
    occupancy, first_order = rng.uniform(1, 30, (4, 3, 2)).astype(dtype), rng.normal(size=(4, 3, 2, 21)).astype(dtype)
    expected = (first_order + tau * means) / (occupancy + tau)[..., None]
    occupancy[1, 2], first_order[1, 2], expected[1, 2] = 0, 0, means[2]
    adapted = map_means(means, occupancy, first_order, tau)
    assert_allclose(adapted, expected, atol=1e-6)
    assert_array_equal(adapted[1, 2], means[2])
    assert_array_equal(map_means(means, occupancy[3], first_order[3], tau), adapted[3])
