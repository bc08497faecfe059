from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import SVC

from kwfast.backend.back_end import BackEnd, TrainingRule
from kwfast.backend.kernels import KERNEL_NAMES, Kernel
from kwfast.store.ragged import Ragged, join, take
from tests.backend.simulated import speaker_vectors

DIMENSIONS = 120
VECTORS = speaker_vectors(30, 4, DIMENSIONS)[0] * np.linspace(0.8, 1.6, 120, dtype=np.float32)[:, None]
IMPOSTORS, TESTS = VECTORS[24:], VECTORS[:24]
EXAMPLES = [VECTORS[:1], VECTORS[4:7], VECTORS[8:10]]
USABLE = np.delete(np.arange(len(IMPOSTORS)), [0, 17, 40])
NOBODY = np.zeros(0, np.intp)
LINEAR = TrainingRule(Kernel(), svm=True, length_norm=True, pooled=False, C=0.7, cost_factor=3.0)


def directions(corank):
    return np.linalg.qr(np.random.default_rng(0).normal(size=(DIMENSIONS, 9)))[0].T[:corank].astype(np.float32)


def fitted(rule=LINEAR, corank=9, usable=USABLE):
    return BackEnd.fit(rule, directions(corank), IMPOSTORS, usable, IMPOSTORS @ IMPOSTORS.T)


def every_score(back_end, models):
    targets, tests = np.indices((len(models.biases), len(TESTS))).reshape(2, -1)
    return back_end.score(models, back_end.project(TESTS)[0], IMPOSTORS, targets, tests).reshape(-1, len(TESTS))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def explicit(rule, corank, examples, left_out=()):
    """Project every vector, then train scikit-learn's SVC or take a cosine."""
    nuisance = directions(corank).astype(np.float64)
    normalised = unit if rule.length_norm else np.asarray
    positives, impostors, tests = (
        normalised(vectors @ (np.eye(DIMENSIONS) - nuisance.T @ nuisance))
        for vectors in (examples, IMPOSTORS[np.setdiff1d(USABLE, left_out)], TESTS)
    )
    if rule.pooled or not rule.svm:
        positives = normalised(positives.mean(axis=0, keepdims=True))
    if not rule.svm:
        return tests @ positives[0]
    shape = {name: getattr(rule.kernel, name) for name in ("degree", "gamma", "coef0")}
    oracle = SVC(C=rule.C, kernel=rule.kernel.name, class_weight={1: rule.cost_factor}, tol=1e-6, **shape)
    labels = np.repeat([1, -1], [len(positives), len(impostors)])
    return oracle.fit(np.vstack([positives, impostors]), labels).decision_function(tests)


@pytest.mark.parametrize("corank", [0, 9])
@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("length_norm", [False, True])
@pytest.mark.parametrize("kernel", KERNEL_NAMES)
def test_scores_are_those_of_svc_on_projected_vectors(kernel, length_norm, pooled, corank):
    rule = replace(LINEAR, kernel=Kernel(kernel, 2, 0.6, 1.0), length_norm=length_norm, pooled=pooled)
    back_end, left_out = fitted(rule, corank), [NOBODY, np.arange(15, 45), np.array([0, 95])]
    expected = [explicit(rule, corank, *target) for target in zip(EXAMPLES, left_out, strict=True)]
    models = back_end.train(Ragged.of(EXAMPLES), IMPOSTORS, left_out)
    np.testing.assert_allclose(every_score(back_end, models), expected, atol=1e-4)
    for number, excluded in enumerate(left_out):
        assert set(models.support[number]) <= set(USABLE) - set(excluded)


def test_a_cosine_is_to_the_mean_of_the_normalised_examples():
    rule = replace(LINEAR, svm=False)
    back_end = fitted(rule)
    models = back_end.train(Ragged.of(EXAMPLES), IMPOSTORS, [NOBODY] * 3)
    np.testing.assert_allclose(every_score(back_end, models), [explicit(rule, 9, each) for each in EXAMPLES], atol=1e-5)
    assert len(models.support.values) == 0


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_target_depends_on_its_support_alone(kernel):
    back_end = fitted(replace(LINEAR, kernel=Kernel(kernel, gamma=0.3)))
    models = back_end.train(Ragged.of(EXAMPLES[:1]), IMPOSTORS, [NOBODY])
    others = np.setdiff1d(USABLE, models.support[0])
    assert len(others)
    again = back_end.train(Ragged.of(EXAMPLES[:1]), IMPOSTORS, [others])
    np.testing.assert_allclose(every_score(back_end, again), every_score(back_end, models), atol=1e-5)


@pytest.mark.parametrize("rule", [LINEAR, replace(LINEAR, kernel=Kernel("rbf")), replace(LINEAR, svm=False)])
def test_batches_and_the_choice_of_trials_do_not_matter(rule):
    back_end = fitted(rule)
    models = back_end.train(Ragged.of(EXAMPLES), IMPOSTORS, [NOBODY] * 3)
    scores = every_score(back_end, models)
    singly = join([back_end.train(Ragged.of([each]), IMPOSTORS, [NOBODY]) for each in EXAMPLES])
    np.testing.assert_allclose(every_score(back_end, take(singly, [2, 0])), scores[[2, 0]], atol=1e-5)
    targets, tests = np.array([2, 1]), np.array([5, 20])
    few = back_end.score(models, back_end.project(TESTS)[0], IMPOSTORS, targets, tests)
    np.testing.assert_allclose(few, scores[targets, tests], atol=1e-5)
    assert every_score(back_end, back_end.train(Ragged.sized(TESTS[:0], []), IMPOSTORS, [])).size == 0


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_target_without_examples_or_impostors_has_no_scores(kernel, pooled):
    rule = replace(LINEAR, kernel=Kernel(kernel), pooled=pooled)
    back_end, examples = fitted(rule), Ragged.of([TESTS[:0], *EXAMPLES[:2]])
    scores = every_score(back_end, back_end.train(examples, IMPOSTORS, [NOBODY, USABLE, NOBODY]))
    assert np.isnan(scores[:2]).all()
    np.testing.assert_allclose(scores[2], explicit(rule, 9, EXAMPLES[1]), atol=1e-4)
    empty = fitted(rule, usable=NOBODY)
    assert np.isnan(every_score(empty, empty.train(examples, IMPOSTORS, [NOBODY] * 3))).all()


def test_a_vector_of_pure_nuisance_is_not_stretched_to_length_one():
    projected, _ = fitted().project(np.vstack([directions(1), np.zeros((1, DIMENSIONS), np.float32)]))
    assert np.linalg.norm(projected, axis=1).max() < 0.01


@pytest.mark.parametrize("length_norm", [False, True])
@pytest.mark.parametrize("kernel", KERNEL_NAMES)
def test_liblinear_trains_every_target_and_the_log_says_so(kernel, length_norm, caplog):
    back_end = fitted(replace(LINEAR, kernel=Kernel(kernel, 2, 0.6, 1.0), length_norm=length_norm))
    with caplog.at_level("DEBUG", "kwfast.backend"):
        back_end.train(Ragged.of([*EXAMPLES, TESTS[:0]]), IMPOSTORS, [NOBODY] * 4)
    assert caplog.messages == ["SVMs trained: 3 by liblinear, 0 by the fallback solver"]
