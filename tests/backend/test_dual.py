import ctypes
import pickle
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kwfast._ext.dual import descend
from kwfast.acoustic.threads import INSTRUCTION_SETS
from kwfast.backend import dual, liblinear
from kwfast.backend.dual import SharedImpostors
from kwfast.errors import InputError
from tests.backend.simulated import speaker_vectors


def solve(impostors, positives, **options):
    return SharedImpostors(impostors @ impostors.T).solve(positives @ impostors.T, positives @ positives.T, **options)


def decide(solution, impostors, positives, tests):
    normal = solution.positive_weights @ positives + solution.impostor_weights @ impostors[solution.support]
    return tests @ normal + solution.bias


def assert_optimal(impostors, positives, C=1.0, cost_factor=1.0, tolerance=1e-5):
    """The Karush-Kuhn-Tucker conditions, which prove a solution optimal without another solver."""
    solution = solve(impostors, positives, C=C, cost_factor=cost_factor)
    labels = np.repeat([1, -1], [len(positives), len(impostors)])
    costs = np.where(labels > 0, C * cost_factor, C)
    alphas = np.r_[solution.positive_weights, np.zeros(len(impostors))]
    alphas[len(positives) + solution.support] = -solution.impostor_weights
    margins = labels * decide(solution, impostors, positives, np.vstack([positives, impostors]))
    assert ((alphas >= 0) & (alphas <= costs)).all()
    assert abs(alphas @ labels) <= 1e-9 * alphas.sum()
    assert (margins[alphas > 1e-9 * alphas.max()] <= 1 + tolerance).all()
    assert (margins[alphas < costs * (1 - 1e-9)] >= 1 - tolerance).all()


@settings(max_examples=300)
@given(
    impostors=st.sampled_from([1, 2, 5, 40, 300]),
    positives=st.sampled_from([1, 2, 8, 30]),
    dimensions=st.sampled_from([1, 2, 5, 50, 400]),
    scale=st.sampled_from([1e-4, 0.03, 1, 30]),
    distance=st.sampled_from([0, 0.5, 3]),
    C=st.sampled_from([0.01, 1, 100]),
    cost_factor=st.sampled_from([0.3, 1, 30]),
    duplicates=st.booleans(),
)
def test_solutions_are_optimal(impostors, positives, dimensions, scale, distance, C, cost_factor, duplicates):
    rng = np.random.default_rng([impostors, positives])
    background, target = rng.normal(size=(impostors, dimensions)), rng.normal(distance, size=(positives, dimensions))
    if duplicates:
        background[impostors // 2 :] = background[: impostors - impostors // 2]
        target[0] = background[0]
    assert_optimal(background * scale, target * scale, C, cost_factor)


@pytest.mark.parametrize("scale", [10, 100, 1000])
@pytest.mark.parametrize(("positives", "dimensions"), [(30, 3), (8, 10), (150, 20)])
def test_overlapping_classes_at_a_large_scale(scale, positives, dimensions):
    rng = np.random.default_rng(0)
    background, target = rng.normal(size=(400, dimensions)), rng.normal(0.4, size=(positives, dimensions))
    assert_optimal(background * scale, target * scale, tolerance=1e-4)


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_a_support_far_larger_than_the_first_working_set(instruction_set, monkeypatch):
    monkeypatch.setenv("KWFAST_INSTRUCTION_SET", instruction_set)
    vectors = np.eye(703) + np.random.default_rng(0).normal(0, 1e-4, (703, 703))
    assert len(solve(vectors[3:], vectors[:3]).support) > 600
    assert_optimal(vectors[3:], vectors[:3])


@pytest.mark.parametrize("value", [0.0, 0.7])
def test_identical_vectors_score_like_impostors(value):
    vectors = np.full((20, 4), value)
    assert decide(solve(vectors, vectors[:1]), vectors, vectors[:1], vectors[0]) == pytest.approx(-1)


@pytest.mark.parametrize(("positives", "C"), [(1, 1.0), (1, 0.01), (1, 100.0), (8, 1.0)])
def test_liblinear_reaches_the_optimum_from_a_rough_estimate(positives, C, monkeypatch):
    vectors = speaker_vectors(20, 8, 2000)[0].astype(np.float64)
    labels, reach = np.repeat([1.0, -1.0], [positives, 160 - positives]), min(C, 1)
    exact = np.zeros(160)
    assert descend(
        vectors @ vectors.T, labels, np.minimum(C * labels, 0), np.maximum(C * labels, 0), exact, 1e-12, 2000
    )
    monkeypatch.setattr(dual, "_ESTIMATES", [1e-3])
    solution = solve(vectors[positives:], vectors[:positives], C=C)
    weights = np.r_[solution.positive_weights, np.zeros(160 - positives)]
    weights[positives + solution.support] = solution.impostor_weights
    assert solution.by_liblinear
    assert np.abs(weights - exact).max() < 5e-6 * reach


@pytest.mark.parametrize(("positives", "C"), [(1, 1.0), (1, 100.0), (8, 1.0)])
def test_the_weights_that_are_kept_are_those_that_liblinear_returned(positives, C, monkeypatch):
    """Two of liblinear's weights are marked by a change far below the tolerance, which must arrive intact."""
    vectors, mark, real = speaker_vectors(40, 8, 2000)[0].astype(np.float64), 1e-8, liblinear.train

    def marked(functions, lock, features, *rest):
        normal = real(functions, lock, features, *rest)
        first, second = np.linalg.solve(features.T, normal).argsort()[:2]
        return normal + mark * (features[first] - features[second])

    plain = solve(vectors[8:], vectors[:positives], C=C)
    monkeypatch.setattr(liblinear, "train", marked)
    change = solve(vectors[8:], vectors[:positives], C=C).impostor_weights - plain.impostor_weights
    np.testing.assert_allclose(np.sort(change), np.r_[-mark, np.zeros(len(change) - 2), mark], atol=mark / 100)


@pytest.mark.parametrize("error", [0.0, 0.999])
def test_a_wrong_answer_from_liblinear_is_not_kept(error, monkeypatch):
    vectors, real = speaker_vectors(40, 8, 2000)[0].astype(np.float64), liblinear.train
    monkeypatch.setattr(liblinear, "train", lambda *arguments: real(*arguments) * error)
    assert not solve(vectors[8:], vectors[:1]).by_liblinear
    assert_optimal(vectors[8:], vectors[:1])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="not every C library's rand() can be restored")
def test_the_hosts_random_numbers_and_training_do_not_affect_each_other():
    libc, vectors, biases = ctypes.CDLL(None), speaker_vectors(20, 8, 500)[0], set()
    for seed in (7, 8):
        libc.srand(seed)
        expected = [libc.rand() for _ in range(6)]
        libc.srand(seed)
        before = [libc.rand() for _ in range(3)]
        solution = solve(vectors[8:], vectors[:2])
        assert before + [libc.rand() for _ in range(3)] == expected
        assert solution.by_liblinear
        biases.add(solution.bias)
    assert len(biases) == 1


@pytest.mark.parametrize("positives", [1, 8])
def test_the_last_bits_of_the_products_do_not_matter(positives):
    vectors = speaker_vectors(80, 8, 2000)[0]
    target, tests, impostors = vectors[:positives], vectors[8:80], vectors[80:]
    order = np.random.default_rng(0).permutation(2000)  # the same products, summed in another order
    first = decide(solve(impostors, target), impostors, target, tests)
    second = decide(solve(impostors[:, order], target[:, order]), impostors, target, tests)
    assert 0 < np.abs(first - second).max() < 3e-5 * first.std()


def test_excluding_impostors_is_like_deleting_them():
    vectors = speaker_vectors(50, 8, 500)[0].astype(np.float64)
    excluded, deleted = solve(vectors, vectors[:2], exclude=range(8)), solve(vectors[8:], vectors[:2])
    assert excluded.support.min() >= 8
    np.testing.assert_allclose(
        decide(excluded, vectors, vectors[:2], vectors), decide(deleted, vectors[8:], vectors[:2], vectors), atol=1e-5
    )


def test_threads_and_pickling_change_no_bit():
    vectors = speaker_vectors(40, 8, 1000)[0]
    impostors, targets = vectors[40:], vectors[:40, None]
    shared = SharedImpostors(impostors @ impostors.T)
    problems = [target @ impostors.T for target in targets], [target @ target.T for target in targets]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(pickle.loads(pickle.dumps(shared)).solve, *problems))
    for one, other in zip(map(shared.solve, *problems), together, strict=True):
        assert one.bias == other.bias
        np.testing.assert_array_equal(one.impostor_weights, other.impostor_weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"C": 0}, "C must be"),
        ({"cost_factor": np.nan}, "cost_factor must be"),
        ({"cross": np.ones((1, 2))}, "shape"),
        ({"own": np.eye(2)}, "shape"),
        ({"cross": [[0, np.nan, 0]]}, "NaN"),
        ({"exclude": [0, 1, 2]}, "every impostor is excluded"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        SharedImpostors(np.eye(3)).solve(**{"cross": np.zeros((1, 3)), "own": np.eye(1), **change})
