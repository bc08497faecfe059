import subprocess
import sys

import numpy as np
import pytest
from sklearn.svm import SVC

from kwfast import ImpostorSVM, InputError
from kwfast.backend import svm
from kwfast.backend.kernels import KERNEL_NAMES
from tests.backend.simulated import speaker_vectors


def svc_scores(background, positives, tests, cost_factor=1.0, kernel="linear", **options):
    labels = np.repeat([1, -1], [len(positives), len(background)])
    oracle = SVC(kernel=kernel, class_weight={1: cost_factor}, tol=1e-5, **options)
    return oracle.fit(np.vstack([positives, background]), labels).decision_function(tests)


def case(name):
    rng = np.random.default_rng(0)
    dimensions = 4 if name in ("more sides than dimensions", "overlapping classes") else 300
    background, tests = rng.normal(size=(250, dimensions)), rng.normal(0.2, size=(30, dimensions))
    shift = {"overlapping classes": 0.7, "more sides than dimensions": 3}.get(name, 0.2)
    targets = [rng.normal(shift, size=(count, dimensions)) for count in (1, 3, 40)]
    if name == "duplicates":
        background[100:] = background[rng.integers(20, size=150)]
        targets[1][1] = targets[1][0]
    if name == "a positive among the impostors":
        background[:3] = [target[0] for target in targets]
    scale = {"large": 1e4, "tiny": 1e-4, "unit length": dimensions**-0.5}.get(name, 1)
    return background * scale, [target * scale for target in targets], tests * scale


@pytest.mark.parametrize(("C", "cost_factor"), [(1, 1), (0.05, 20)])
@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize(
    "name",
    [
        "unit length",
        "large",
        "tiny",
        "duplicates",
        "more sides than dimensions",
        "overlapping classes",
        "a positive among the impostors",
    ],
)
def test_scores_match_svc(name, kernel, C, cost_factor):
    background, targets, tests = case(name)
    options = {"C": C, "cost_factor": cost_factor, "kernel": kernel, "degree": 2, "coef0": 1.0}
    scores = ImpostorSVM(background, **options).train(targets).score(tests)
    gamma = 1 / (background.shape[1] * background.var())
    expected = [svc_scores(background, target, tests, gamma=gamma, **options) for target in targets]
    np.testing.assert_allclose(scores, expected, atol=5e-4)


def test_scores_keep_their_order_when_they_barely_vary():
    background, targets, tests = case("tiny")
    scores = ImpostorSVM(background).train(targets[:1]).score(tests)[0]
    # Scaling the vectors is the same as scaling C, and below some C only the scores' scale changes.
    expected = svc_scores(background * 1e4, targets[0] * 1e4, tests * 1e4, C=1e-4)
    np.testing.assert_allclose((scores + 1) * 1e4, expected + 1, atol=1e-4)


def test_float32_vectors_far_from_the_origin(monkeypatch):
    monkeypatch.setattr(svm, "_DOUBLE_PRECISION_UP_TO", 0)
    vectors = speaker_vectors(30, 8, 1000)[0] + np.float32(100)
    scores = ImpostorSVM(vectors[16:]).train([vectors[:2]]).score(vectors[:16])
    np.testing.assert_allclose(
        scores[0], svc_scores(vectors[16:] - 100, vectors[:2] - 100, vectors[:16] - 100), 0, 5e-4
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_threads_blocks_and_the_number_of_tests_do_not_matter(kernel, monkeypatch):
    background, targets, tests = case("unit length")
    trainer = ImpostorSVM(background, kernel=kernel)
    scores = trainer.train(targets, n_threads=1).score(tests)
    np.testing.assert_array_equal(trainer.train(targets, n_threads=2).score(tests), scores)
    monkeypatch.setattr(svm, "_BLOCK", 2)
    trained = trainer.train(iter(targets))
    np.testing.assert_allclose(trained.score(tests), scores, atol=1e-6)
    np.testing.assert_allclose(trained.score(tests[:1]), scores[:, :1], atol=1e-6)
    assert trained.score(tests[:0]).shape == (3, 0)
    assert trainer.train([]).score(tests).shape == (0, 30)


def test_the_fallback_solver_is_counted(caplog):
    rng = np.random.default_rng(0)
    background, overlapping, apart = rng.normal(size=(400, 3)), rng.normal(0.4, size=(30, 3)), [[9, 0, 0]]
    with caplog.at_level("DEBUG", "kwfast.backend"):
        ImpostorSVM(background, C=1e4).train([overlapping, apart, overlapping[:20]])
    assert caplog.messages == ["SVMs trained: 1 by liblinear, 2 by the fallback solver"]


def test_training_is_silent_and_imports_nothing_slow():
    program = (
        "import sys, numpy, kwfast;"
        "kwfast.ImpostorSVM(numpy.eye(9)[1:]).train([numpy.eye(9)[:1]], n_threads=1);"
        "print(*sorted({'liblinear', 'liblinear.liblinear', 'numba', 'scipy.sparse', 'sklearn'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("liblinear\n", "")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ImpostorSVM(np.zeros((0, 3))), "at least one background"),
        (lambda: ImpostorSVM([[np.nan, 1]]), "NaN"),
        (lambda: ImpostorSVM(np.eye(3), C=-1), "C must be"),
        (lambda: ImpostorSVM(np.eye(3), kernel="polly"), "did you mean 'poly'"),
        (lambda: ImpostorSVM(np.eye(3)).train([np.eye(3), np.ones(3)]), "target 1 must have the shape"),
        (lambda: ImpostorSVM(np.eye(3)).train([np.zeros((0, 3))]), "target 0 has no vectors"),
        (lambda: ImpostorSVM(np.eye(3)).train([[[1, np.inf, 0]]]), "target 0 hold NaN or infinite"),
        (lambda: ImpostorSVM(np.eye(3)).train([np.ones((1, 3))]).score([[1, 2]]), "test vectors must have the shape"),
        (lambda: ImpostorSVM(np.eye(3)).train([np.ones((1, 3))]).score([[1, 2, np.nan]]), "NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
