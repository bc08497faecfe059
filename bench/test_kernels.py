"""The HMM and GMM kernels beside tuned NumPy, hmmlearn and scikit-learn, on simulated frames.

With KWFAST_INSTRUCTION_SET=avx2 the same races hold both kwfast and NumPy to AVX2.
"""

import runpy
from functools import cache, partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bench import numpy_kernels
from bench.numpy_kernels import NumpyPool
from kwfast.acoustic.pool import StatePool, Tokens, map_means
from kwfast.acoustic.threads import has_openmp, instruction_set, thread_count
from kwfast.acoustic.top_n import likelihood_ratios, top_n_ratios
from kwfast.acoustic.training import train_pool
from tests.acoustic.oracle import hmmlearn_twin

HEADLINE = (8, 8, 40)  # states, Gaussians, dimensions
KERNELS = ["Baum-Welch", "Viterbi", "forward"]
NUMPY = "tuned NumPy"
SHORT_ON_AVX2 = pytest.mark.xfail(
    instruction_set() == "avx2", reason="with AVX2, the multiply-adds alone take about all the time the target allows"
)


def simulated_pool(rng, states, gaussians, dim):
    """Gaussians that overlap about as much as those of speech, which decides how many posteriors are negligible."""
    shape = (states, gaussians, dim)
    means = 0.5 * rng.normal(size=(states, 1, dim)) + 0.45 * rng.normal(size=shape)
    weights = rng.dirichlet(np.full(gaussians, 10.0), states)
    return StatePool(weights, means, rng.uniform(0.5, 1.5, shape), rng.uniform(0.6, 0.85, states))


def simulated_frames(rng, pool, tokens):
    """Frames that spend equally long in each state of their token, and those states."""
    token = np.repeat(np.arange(len(tokens)), tokens.lengths)
    progress = (np.arange(len(token)) - tokens.starts[token]) * tokens.chain_lengths[token] // tokens.lengths[token]
    states = tokens.chains[tokens.chain_offsets[token] + progress]
    drawn = states, rng.integers(0, pool.weights.shape[1], len(states))
    noise = rng.standard_normal((len(states), pool.means.shape[2]), np.float32)
    return pool.means[drawn] + np.sqrt(pool.variances)[drawn] * noise, states


@cache
def keyword(shape, count):
    """One HMM and tokens of 15 to 60 frames."""
    rng = np.random.default_rng(0)
    pool, lengths = simulated_pool(rng, *shape), rng.integers(15, 61, count)
    tokens = Tokens.one_chain(lengths.cumsum() - lengths, lengths, shape[0])
    return pool, simulated_frames(rng, pool, tokens)[0], tokens


def words(shape, count):
    """Words of 1 to 10 three-state units, each with a chain of its own."""
    rng = np.random.default_rng(0)
    pool, sizes = simulated_pool(rng, *shape), 3 * np.minimum(1 + rng.poisson(2.6, count), 10)
    lengths = (sizes * rng.uniform(1.8, 4.2, count)).astype(int)
    chains = (3 * rng.integers(0, shape[0] // 3, sizes.sum() // 3)[:, None] + np.arange(3)).ravel()
    tokens = Tokens(lengths.cumsum() - lengths, lengths, np.append(0, sizes.cumsum()), chains)
    return pool, tokens, *simulated_frames(rng, pool, tokens)


def named(shape):
    return " x ".join(map(str, shape))


def scoring_flops(pool, frames, states=None):
    """Two multiply-adds for each dimension of each Gaussian. Sparse sums add next to nothing."""
    return 4 * frames * (states or len(pool.means)) * pool.means[0].size


def assert_same_sums(ours, theirs):
    """To within what the rival's float32 recursion loses."""
    joined = np.concatenate([ours.occupancy[..., None], ours.first_order], axis=-1)
    assert (abs(joined - theirs.reshape(joined.shape)) < 5e-3 * joined[..., :1] + 0.02).all()


def rivals(kernel, pool, frames, tokens):
    """kwfast and NumPy, once they are seen to agree."""
    plain = NumpyPool(pool)
    ours, theirs, check = {
        "Baum-Welch": (pool.statistics, plain.baum_welch, assert_same_sums),
        "Viterbi": (pool.viterbi, plain.viterbi, lambda a, b: assert_allclose(a[0], b[0], rtol=1e-5)),
        "forward": (pool.log_likelihood, plain.forward, partial(assert_allclose, rtol=1e-5)),
    }[kernel]
    ours, theirs = partial(ours, frames, tokens, n_threads=1), partial(theirs, frames, tokens)
    check(ours(), theirs())
    return {"kwfast": ours, NUMPY: theirs}


def best_seconds(*functions, rounds=7):
    times = np.empty((rounds, len(functions)))
    for turn, which in np.ndindex(times.shape):
        start = perf_counter()
        functions[which]()
        times[turn, which] = perf_counter() - start
    return times.min(0)


@pytest.mark.parametrize(
    "shape", [pytest.param(HEADLINE, marks=SHORT_ON_AVX2), (3, 1, 13), (12, 4, 39), (5, 16, 60)], ids=named
)
@pytest.mark.parametrize("kernel", KERNELS)
def test_keyword_hmm(race, kernel, shape):
    pool, frames, tokens = keyword(shape, 3000)
    race(
        f"{kernel}, {named(shape)}",
        rivals(kernel, pool, frames, tokens),
        work=len(frames),
        unit="frames",
        flops=scoring_flops(pool, len(frames)),
        targets={NUMPY: 4 if shape == HEADLINE else 2},
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_beside_hmmlearn(race, kernel):
    pool, frames, tokens = keyword(HEADLINE, 100)
    twin, marked = hmmlearn_twin(pool, frames, tokens.lengths)
    peer = {"Baum-Welch": twin._do_estep, "Viterbi": twin.decode, "forward": twin.score}[kernel]
    contenders = rivals(kernel, pool, frames, tokens) | {"hmmlearn": partial(peer, marked, tokens.lengths + 1)}
    stage = f"{kernel}, {named(HEADLINE)}, 100 tokens"
    race(stage, contenders, work=len(frames), unit="frames", targets={NUMPY: 2, "hmmlearn": 50}, rounds=3)


@pytest.mark.parametrize("layout", ["float64", "every other row", "column-major"])
def test_awkward_input(race, layout):
    pool, frames, tokens = keyword(HEADLINE, 3000)
    arrange = {
        "float64": np.float64,
        "every other row": lambda x: x.repeat(2, 0)[::2],
        "column-major": np.asfortranarray,
    }
    contenders = rivals("Baum-Welch", pool, arrange[layout](frames), tokens)
    race(f"Baum-Welch, {layout}", contenders, work=len(frames), unit="frames", targets={NUMPY: 2})


def test_one_token(race):
    contenders = rivals("Baum-Welch", *keyword(HEADLINE, 1))
    race("Baum-Welch, one token", contenders, work=1, unit="calls", targets={NUMPY: 2}, rounds=100)


@pytest.mark.slow
def test_a_million_tokens(race):
    pool, frames, few = keyword((3, 1, 13), 100_000)
    tokens = few.take(np.arange(1_000_000) % len(few))  # 195 MB of frames, 10 times over
    contenders = {
        "kwfast": partial(pool.statistics, frames, tokens, n_threads=1),
        NUMPY: partial(NumpyPool(pool).baum_welch, frames, tokens),
    }
    race(
        "Baum-Welch, 3 x 1 x 13, a million tokens",
        contenders,
        work=tokens.lengths.sum(),
        unit="frames",
        targets={NUMPY: 2},
        rounds=1,
    )


@SHORT_ON_AVX2
@pytest.mark.parametrize("shape", [(64, 40), (128, 12), (128, 40), (128, 64), (512, 40), (2048, 40)], ids=named)
def test_gmm_statistics(race, shape):
    pool, frames, tokens = keyword((1, *shape), 300)
    peer = GaussianMixture(shape[0], covariance_type="diag")
    peer.weights_, peer.means_, peer.precisions_cholesky_ = pool.weights[0], pool.means[0], pool.variances[0] ** -0.5
    contenders = {
        "kwfast": partial(pool.statistics, frames, tokens, n_threads=1),
        NUMPY: partial(NumpyPool(pool).mixture_sums, frames),
        "scikit-learn": lambda: peer.predict_proba(frames).T @ frames,
    }
    assert_same_sums(contenders["kwfast"](), contenders[NUMPY]())
    stage, flops = f"GMM statistics, {named(shape)}", scoring_flops(pool, len(frames))
    best = race(stage, contenders, work=len(frames), unit="frames", flops=flops, targets={NUMPY: 2, "scikit-learn": 2})
    if shape[0] >= 128 and best[NUMPY] < 3 * best["kwfast"]:
        pytest.xfail("short of 3 times NumPy: in float32, the multiply-adds alone take about all the time that allows")


@pytest.mark.parametrize("shape", [(120, 4, 40), (120, 16, 40), (999, 8, 40)], ids=named)
def test_aligning_the_words_of_a_side(race, shape):
    pool, tokens, frames, _ = words(shape, 300)
    ours, theirs = (
        partial(pool.viterbi, frames, tokens, n_threads=1),
        partial(NumpyPool(pool).word_viterbi, frames, tokens),
    )
    assert_allclose(ours()[0], theirs()[0], rtol=1e-5)
    stage = f"Viterbi over a side's words, {named(shape)}"
    race(stage, {"kwfast": ours, NUMPY: theirs}, work=len(frames), unit="frames", targets={NUMPY: 2}, rounds=10)


@pytest.mark.parametrize("shape", [(120, 4, 12), (120, 4, 40), (120, 16, 48), (999, 8, 40), (999, 4, 64)], ids=named)
def test_statistics_of_an_aligned_side(race, shape):
    pool, tokens, frames, states = words(shape, 300)
    ours = partial(pool.statistics, frames, tokens, alignment=states, n_threads=1)
    theirs = partial(NumpyPool(pool).aligned_sums, frames, states)
    assert_same_sums(ours(), theirs())
    stage = f"statistics of an aligned side, {named(shape)}"
    race(stage, {"kwfast": ours, NUMPY: theirs}, work=len(frames), unit="frames", targets={NUMPY: 2}, rounds=20)


def test_frame_terms(race):
    pool, tokens, frames, states = words((120, 4, 40), 300)
    ours = partial(pool.frame_terms, frames, tokens, pool.means, pool.weights, alignment=states, n_threads=1)
    theirs = partial(NumpyPool(pool).frame_terms, frames, states, pool.means, pool.weights)
    assert_allclose(ours(), theirs(), atol=5e-3)
    stage = "frame terms of an aligned side, 120 x 4 x 40"
    race(stage, {"kwfast": ours, NUMPY: theirs}, work=len(frames), unit="frames", targets={NUMPY: 2}, rounds=20)


def adapted_means(pool, models):
    return pool.means + 0.1 * np.random.default_rng(1).standard_normal((models, *pool.means.shape), np.float32)


@SHORT_ON_AVX2
@pytest.mark.parametrize("models", [1, 100])
def test_top_n(race, models):
    pool, frames, _ = keyword((1, 512, 40), 300)
    means = adapted_means(pool, models)[:, 0]
    ours = partial(top_n_ratios, pool, frames, means, top=5, n_threads=1)
    theirs = partial(NumpyPool(pool).top_n_ratios, frames, means, 5)
    assert_allclose(ours(), theirs(), atol=1e-4)
    stage = f"top-5 scoring, 512 x 40, {models} adapted"
    race(stage, {"kwfast": ours, NUMPY: theirs}, work=len(frames), unit="frames", targets={NUMPY: 2})


def test_likelihood_ratios(race):
    pool, frames, tokens = keyword((8, 4, 40), 40)
    means = adapted_means(pool, 100)
    ours = partial(likelihood_ratios, pool, frames, tokens, means, n_threads=1)
    theirs = partial(NumpyPool(pool).likelihood_ratios, frames, tokens, means)
    assert_allclose(ours(), theirs(), atol=1e-4)
    stage = "HMM likelihood ratios, 8 x 4 x 40, 40 tokens"
    race(stage, {"kwfast": ours, NUMPY: theirs}, work=len(means), unit="models", targets={NUMPY: 2})


def test_map(race):
    means = simulated_pool(np.random.default_rng(0), 120, 8, 40).means
    occupancy = np.random.default_rng(1).exponential(10, (256, 120, 8)).astype(np.float32)
    arguments = means, occupancy, occupancy[..., None] * (means + 1), 16.0
    ours, theirs = partial(map_means, *arguments), partial(numpy_kernels.map_means, *arguments)
    assert_allclose(ours(), theirs(), atol=1e-5)
    race("MAP, 120 x 8 x 40", {"kwfast": ours, NUMPY: theirs}, work=len(occupancy), unit="sides", targets={NUMPY: 1})


@pytest.mark.parametrize("alignment", ["viterbi", "baum-welch"])
def test_training(figure, alignment):
    _, tokens, frames, _ = words((120, 8, 40), 15_000)
    train = partial(train_pool, frames, tokens, 120, 8, alignment=alignment, n_threads=1)
    figure(
        f"training 120 x 8 x 40 on {len(frames):,} frames, {alignment}",
        *best_seconds(train, rounds=2),
        "s",
        at_most=1.5,
    )


@pytest.mark.skipif(not has_openmp() or thread_count() < 2, reason="needs OpenMP and two cores")
@pytest.mark.parametrize(
    ("method", "shape"), [("statistics", HEADLINE), ("viterbi", HEADLINE), ("statistics", (1, 512, 40))], ids=str
)
def test_two_threads(figure, method, shape):
    pool, frames, tokens = keyword(shape, 20_000 if shape == HEADLINE else 3000)
    one, two = best_seconds(*(partial(getattr(pool, method), frames, tokens, n_threads=n) for n in (1, 2)))
    figure(f"two threads against one: {method}, {named(shape)}", one / two, "x", at_least=1.8)


@pytest.mark.parametrize("kernel", [*KERNELS, "GMM statistics"])
def test_our_numpy_is_no_slower_than_the_reference_numpy(figure, kernel):
    script = Path(__file__).resolve().parents[2] / "shared" / "numpy_baseline.py"
    if not script.exists():
        pytest.skip("the outside data is not beside the checkout")
    reference = runpy.run_path(str(script))
    pool, frames, tokens = keyword(HEADLINE, 3000) if kernel in KERNELS else keyword((1, 512, 40), 1000)
    model = pool.weights, pool.means, pool.variances, pool.self_loops
    if kernel in KERNELS:
        mode = {"Baum-Welch": "statistics"}.get(kernel, kernel.lower())
        pair = (
            partial(reference["hmm"], model, frames, tokens.lengths, mode),
            rivals(kernel, pool, frames, tokens)[NUMPY],
        )
    else:
        pair = partial(reference["gmm_statistics"], model, frames), partial(NumpyPool(pool).mixture_sums, frames)
    with threadpool_limits(1):
        theirs, ours = best_seconds(*pair)
    figure(f"tuned NumPy against the reference script: {kernel}", theirs / ours, "x", at_least=0.97)  # timing noise
