"""SVMs, rank normalisation, NAP and fusion, mostly on simulated vectors and scores."""

import tracemalloc
from functools import partial
from itertools import product
from timeit import timeit

import numpy as np
import pytest
import scipy.linalg
from liblinear import liblinearutil
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import eigsh
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

import kwfast
from kwfast.backend.back_end import BackEnd, TrainingRule
from kwfast.backend.combiners import Combiner
from kwfast.backend.dual import SharedImpostors
from kwfast.backend.folds import speaker_folds
from kwfast.backend.fusion import BilinearFusion
from kwfast.backend.kernels import Kernel
from kwfast.backend.logistic import fit_logistic
from kwfast.backend.nap import nuisance_coefficients, nuisance_directions, remove_directions
from kwfast.backend.qmf import Qmf
from kwfast.backend.rank import RankTable
from kwfast.backend.svm import ImpostorSVM
from kwfast.store.ragged import Ragged
from tests.backend.simulated import gaussian_scores, speaker_vectors

TRIALS = 210_000


def svm_problem(impostors, targets, sides, dimensions):
    background = speaker_vectors(impostors // 8 + 1, 8, dimensions)[0][:impostors]
    return background, speaker_vectors(targets, sides, dimensions, seed=1)[0].reshape(targets, sides, dimensions)


def svc_on_shared_gram(gram, crosses, owns, *, checked):
    """One float64 matrix serves all the targets, and only its first rows and columns are rewritten.

    As it comes, SVC spends most of its time checking that matrix for NaN, so it also races with the check off.
    """
    n = len(owns[0])
    kernel, labels = np.empty((n + len(gram),) * 2), np.repeat([1, -1], [n, len(gram)])
    kernel[n:, n:] = gram
    for cross, own in zip(crosses, owns, strict=True):
        kernel[:n, :n], kernel[:n, n:], kernel[n:, :n] = own, cross, cross.T
        with config_context(assume_finite=not checked):
            SVC(kernel="precomputed").fit(kernel, labels)


def products(background, targets):
    crosses = (targets.reshape(-1, targets.shape[2]) @ background.T).reshape(*targets.shape[:2], -1)
    return background @ background.T, crosses, targets @ targets.mT


@pytest.mark.parametrize(("impostors", "sides", "dimensions"), [(500, 1, 1000), (500, 8, 6000), (4378, 1, 4000)])
def test_svm_solves(race, impostors, sides, dimensions):
    gram, crosses, owns = products(*svm_problem(impostors, 50, sides, dimensions))
    shared = SharedImpostors(gram)
    contenders = {
        "kwfast": lambda: list(map(shared.solve, crosses, owns)),
        "SVC, unchecked": lambda: svc_on_shared_gram(gram, crosses, owns, checked=False),
    }
    stage = f"SVM from a Gram matrix, {sides} against {impostors:,}"
    race(stage, contenders, work=50, unit="targets", targets={"SVC, unchecked": 1}, rounds=3)


@pytest.mark.slow
@pytest.mark.parametrize(("peer", "least"), [("SVC", 2), ("SVC, unchecked", 1)])
def test_svm_at_the_papers_size(race, peer, least):
    background, targets = svm_problem(4378, 1000, 1, 40_000)
    contenders = {
        "kwfast": lambda: ImpostorSVM(background).train(targets, n_threads=1),
        peer: lambda: svc_on_shared_gram(*products(background, targets), checked=peer == "SVC"),
    }
    stage = "SVM with its Gram matrix, 1 against 4,378 x 40,000"
    flops = 40_000 * 4378 * (4378 + 2 * 1000)
    race(stage, contenders, work=1000, unit="targets", targets={peer: least}, flops=flops, rounds=1)


@pytest.mark.slow
def test_svm_against_liblinear_as_it_comes(figure):
    background, targets = svm_problem(4378, 1000, 1, 40_000)
    with threadpool_limits(1):
        ours = timeit(lambda: ImpostorSVM(background).train(targets, n_threads=1), number=1) / len(targets)
    # Converting the vectors takes liblinear longer than training, but is left out since it could be shared.
    vectors = np.vstack([targets[0], background])
    columns = np.tile(np.arange(40_000, dtype=np.int32), len(vectors))
    rows = csr_matrix((vectors.ravel(), columns, np.arange(0, vectors.size + 1, 40_000)))
    problem, seconds = liblinearutil.problem([1] + [-1] * len(background), rows), []
    for target in targets[:3]:
        problem.x_space["value"][:40_000] = target[0]
        seconds.append(timeit(lambda: liblinearutil.train(problem, "-s 3 -B 1 -q"), number=1))
    figure("SVM training beside liblinear as it comes", min(seconds) / ours, "times as fast", at_least=100)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["default", "icsi2008", "boakye2004"])
def test_liblinear_trains_the_svms_of_a_run(figure, shared, tmp_path, caplog, recipe):
    with caplog.at_level("DEBUG", "kwfast.backend"):
        kwfast.run(shared / "libri-sides", tmp_path, recipe)
    kept, others = np.sum([record.args for record in caplog.records if record.msg.startswith("SVMs trained")], axis=0)
    label = f"`{recipe}`: SVMs trained by liblinear, of {kept + others:,}"
    figure(label, 100 * kept / (kept + others), "%", at_least=99)


def test_back_end_of_a_default_run(figure):
    """The sizes are those of a background of 719 sides, each with two warped copies."""
    impostors, speakers = (each[:2157] for each in speaker_vectors(240, 9, 20_000))
    examples = Ragged.sized(speaker_vectors(50, 5, 20_000, seed=1)[0], [1] * 250)
    left_out = list(np.arange(250)[:, None] + np.arange(9))
    rule = TrainingRule(Kernel(), svm=True, length_norm=True, pooled=True, C=1, cost_factor=1)
    scores, labels, _ = gaussian_scores(60_000, [3, 2.5], 0.7, target_share=0.1)
    rng = np.random.default_rng(0)
    pairs, circumstances = rng.integers(60, size=(len(labels), 2)), rng.random((len(labels), 5))

    def fit():
        gram = impostors @ impostors.T
        directions = nuisance_coefficients(gram, speakers, 80) @ impostors
        return BackEnd.fit(rule, directions, impostors, np.arange(len(impostors)), gram)

    def calibrate():
        fused = BilinearFusion.fit(scores, labels, speakers=pairs[:, 0]).apply(scores)
        Qmf.fit(fused, circumstances, labels, np.ones(len(labels)), pairs)

    with threadpool_limits(1):
        train = partial(fit().train, examples, impostors, left_out)
        figure("Gram matrix and NAP of 2,157 x 20,000", timeit(fit, number=1), "s", at_most=1.5)
        figure("1,500 SVMs against those, with their normals", timeit(train, number=6), "s", at_most=6)
        figure("6 fusions and calibrations of 60,000 trials", timeit(calibrate, number=6), "s", at_most=0.5)


def ranks_by_search(table, vectors):
    """Searching is several times faster with sorted keys, which repays sorting them."""
    if len(vectors) == 1:  # one binary search across all the dimensions, once for each end of a tie
        rows, size, total = np.arange(len(table)) * table.shape[1], table.shape[1], 0
        for precedes in (np.less, np.less_equal):
            at, left = rows.copy(), size
            while left > 1:
                at += left // 2 * precedes(table.take(at + left // 2), vectors[0])
                left -= left // 2
            total += at - rows + precedes(table.take(at), vectors[0])
        return total[None] / np.float32(2 * size)
    ranks = np.ascontiguousarray(vectors.T)
    for row, values, order in zip(table, ranks, ranks.argsort(), strict=True):
        keys = values[order]
        values[order] = row.searchsorted(keys) + row.searchsorted(keys, "right")
    return ranks.T / np.float32(2 * table.shape[1])


def sorted_columns(background):
    table = background.T.copy()
    table.sort()
    return table


def supervectors(sides, dimensions, seed=0):
    """A fifth of the keywords are missing, and so tie at the background's means."""
    rng = np.random.default_rng(seed)
    vectors = rng.standard_normal((sides, 20, dimensions // 20), np.float32)
    vectors[rng.random((sides, 20)) < 0.2] = 0
    return vectors.reshape(sides, dimensions)


@pytest.mark.parametrize(("count", "dimensions"), [(1000, 4000), (1, 20_000)])
def test_rank_norm(race, count, dimensions):
    background, vectors = supervectors(4378, dimensions), supervectors(count, dimensions, 1)
    table, plain = RankTable.fit(background), sorted_columns(background)
    np.testing.assert_allclose(table.apply(vectors), ranks_by_search(plain, vectors), atol=1e-6)
    contenders = {
        "kwfast": lambda: table.apply(vectors, n_threads=1),
        "tuned NumPy": lambda: ranks_by_search(plain, vectors),
    }
    stage = f"rank norm of {count:,} among 4,378"
    race(stage, contenders, work=vectors.size, unit="values", targets={"tuned NumPy": 3})


def test_rank_norm_of_the_background(race):
    background = supervectors(4378, 2000)
    contenders = {
        "kwfast": lambda: RankTable.fit(background).apply(background, n_threads=1),
        "tuned NumPy": lambda: ranks_by_search(sorted_columns(background), background),
        "scipy rankdata": lambda: rankdata(background, axis=0),
    }
    targets = {"tuned NumPy": 3, "scipy rankdata": 3}
    race("rank norm, fit and apply", contenders, work=background.size, unit="values", targets=targets, rounds=3)


def nap_by_gram(vectors, sides, corank, leading):
    deviations = vectors.reshape(-1, sides, vectors.shape[1])
    deviations = (deviations - deviations.mean(axis=1, keepdims=True)).reshape(vectors.shape)
    values, coefficients = leading(deviations @ deviations.T, corank)
    return (coefficients / np.sqrt(values)).T @ deviations


def dense_leading(matrix, count):
    return scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1), check_finite=False)


@pytest.mark.parametrize(("speakers", "dimensions"), [(275, 30_000), pytest.param(683, 60_000, marks=pytest.mark.slow)])
def test_nap(race, figure, speakers, dimensions):
    vectors, names = speaker_vectors(speakers, 8, dimensions)
    contenders = {
        "kwfast": lambda: nuisance_directions(vectors, names, 100),
        "tuned NumPy": lambda: nap_by_gram(vectors, 8, 100, dense_leading if speakers < 400 else eigsh),
    }
    stage = f"NAP, corank 100 of {len(vectors):,} x {dimensions:,}"
    race(stage, contenders, work=len(vectors), unit="sides", targets={"tuned NumPy": 1}, rounds=1 + (speakers < 400))
    tracemalloc.start()
    contenders["kwfast"]()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figure(f"{stage}, memory beside the vectors", peak / vectors.nbytes, "copies", at_most=0.5)


def test_nap_removal(race):
    vectors = speaker_vectors(125, 8, 30_000)[0]
    directions = np.linalg.qr(vectors[:64].T)[0].T.copy()
    contenders = {
        "kwfast": lambda: remove_directions(vectors, directions),
        "tuned NumPy": lambda: np.subtract(vectors, vectors @ directions.T @ directions, out=vectors),
    }
    targets = {"tuned NumPy": 0.95}  # the same two matrix products, so level but for noise
    race("NAP, removing 64 of 30,000", contenders, work=1000, unit="sides", targets=targets, flops=256 * vectors.size)


def logistic_peers(fit):
    """scikit-learn's two fastest solvers here, at a tolerance that gives the weights to about three places."""
    return {
        f"scikit-learn {solver}": lambda solver=solver: fit(
            LogisticRegression(solver=solver, class_weight="balanced", tol=1e-6)
        )
        for solver in ("lbfgs", "newton-cholesky")
    }


@pytest.mark.parametrize("trials", [2000, TRIALS])
def test_logistic_regression(race, trials):
    scores, labels, _ = gaussian_scores(trials, [3, 2.5, 2, 1, 0.5], 0.5, target_share=0.1)
    features = np.c_[scores, np.ones(trials)]
    peers = logistic_peers(lambda model: model.fit(scores, labels))
    contenders = {"kwfast": lambda: fit_logistic(features, labels, penalty=1 / trials), **peers}
    race(f"logistic regression of {trials:,}", contenders, work=trials, unit="trials", targets=dict.fromkeys(peers, 1))


def test_fusion(race):
    scores, labels, _ = gaussian_scores(TRIALS, [3, 2.5, 2, 1, 0.5], 0.5, target_share=0.1)
    names = np.array([" ".join(parts) for parts in product(["english", "other"], "fm", ["tel", "mixed", "mic"])])
    classes = np.random.default_rng(0).choice(names, TRIALS)
    scores[np.char.startswith(classes, "other"), :2] = np.nan

    def one_for_each_class(model):
        for name in np.unique(classes):
            rows = np.flatnonzero(classes == name)
            model.fit(np.nan_to_num(scores[rows]), labels[rows])

    peers = logistic_peers(one_for_each_class)
    contenders = {"kwfast": lambda: BilinearFusion.fit(scores, labels, classes), **peers}
    race("fusion of 5 systems in 12 classes", contenders, work=TRIALS, unit="trials", targets=dict.fromkeys(peers, 1))


@pytest.mark.parametrize("kind", ["linear", "maxent", "svm"])
def test_combiners(race, kind):
    scores, labels, _ = gaussian_scores(TRIALS, np.linspace(0.5, 1.5, 19), 0.2, target_share=0.1)
    scores[np.random.default_rng(0).random(scores.shape) < 0.3] = np.nan

    def fit_and_apply(model, features):
        return model.fit(features, labels).decision_function(features)

    peers = {
        "linear": {"tuned NumPy": lambda: np.nanmean(scores, axis=1)},
        "maxent": logistic_peers(lambda model: fit_and_apply(model, np.c_[scores > 0, scores < 0].astype(float))),
        "svm": {"LinearSVC": lambda: fit_and_apply(LinearSVC(class_weight="balanced"), np.nan_to_num(scores))},
    }[kind]
    contenders = {"kwfast": lambda: Combiner.fit(kind, scores, labels).apply(scores), **peers}
    targets = dict.fromkeys(
        peers, 1 if kind == "linear" else 0.7
    )  # those peers neither standardise the scores nor converge as far
    race(f"{kind} combiner of 19 keywords", contenders, work=TRIALS, unit="trials", targets=targets, rounds=2)


def test_folds(race):
    models, tests = np.random.default_rng(0).integers(1300, size=(2, TRIALS)).astype("U4")
    tests[::10] = models[::10]
    contenders = {
        "kwfast": lambda: speaker_folds(models, tests, 5),
        "GroupKFold by one speaker": lambda: list(GroupKFold(10).split(models, groups=models)),
    }
    targets = {"GroupKFold by one speaker": 0.5}  # which has half the names to number
    race("10 folds by both speakers", contenders, work=TRIALS, unit="trials", targets=targets, rounds=3)
