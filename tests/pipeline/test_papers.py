from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.svm import SVC

import kwfast
from kwfast.corpus.reading import read_corpus
from kwfast.evaluation.metrics import measure
from kwfast.formats.scores import read_scores
from tests.jobs import QUICK, quick, remade, scores, with_label, words_of

COLUMNS = {
    "boakye2004": ["keyword_llr", "keyword_svm_linear", "keyword_svm_maxent", "keyword_svm_svm"],
    "icsi2008": ["hmm_supervector", "hmm_supervector_unfiltered", "phone_ngram", "gmm_supervector", "gmm_ubm"],
}


@pytest.fixture(scope="module")
def runs(simulated_corpus, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in COLUMNS}
    for name, folder in folders.items():
        kwfast.run(simulated_corpus, folder, name)
    return folders


@pytest.mark.parametrize("recipe", COLUMNS)
def test_every_system_fills_its_column_and_beats_chance(simulated_corpus, runs, recipe):
    table = with_label(simulated_corpus, scores(runs[recipe], "multi.dev"), "multi/dev")
    assert scores(runs[recipe]).columns[3:] == COLUMNS[recipe]
    for column in COLUMNS[recipe]:
        assert table[column].null_count() < 0.1 * len(table)
        assert measure(table[column].to_numpy(), table["is_target"].to_numpy()).eer < 0.45, column


@pytest.mark.parametrize("recipe", COLUMNS)
def test_verify_agrees_with_the_run_and_its_evidence_adds_up(simulated_corpus, simulated_sides, runs, recipe):
    model = kwfast.load(runs[recipe] / "model.h5")
    enrolments = read_corpus(simulated_corpus).conditions["multi"]["eval"].enrolments
    for row in scores(runs[recipe], "multi.eval").gather_every(11).iter_rows(named=True):
        result = model.verify([simulated_sides[id] for id in enrolments[row["model"]]], simulated_sides[row["side"]])
        assert result.llr == pytest.approx(row["llr"], abs=1e-3)
        assert sum(word.share for word in result.evidence) + sum(result.remainder.values()) == pytest.approx(result.llr)
        assert any(word.share for word in result.evidence)


def test_rare_keywords_are_named_and_replaced(runs):
    model = kwfast.load(runs["boakye2004"] / "model.h5")
    wanted, used = model.recipe.units["keywords"].keywords, model.keywords["keywords"]
    assert len(wanted) == 19 and set(used) - set(wanted)
    assert all(word in model.description["Keywords of 'keywords'"] for word in set(wanted) ^ set(used))


def test_a_side_without_keywords_is_no_evidence(simulated_sides, runs):
    model, side = kwfast.load(runs["boakye2004"] / "model.h5"), simulated_sides["eval00-1"]
    other_words = remade(side, words=[("xylophone", start, end) for _, start, end in words_of(side)])
    for result in (
        model.verify(simulated_sides["eval00-0"], other_words),
        model.verify(other_words, simulated_sides["eval00-0"]),
    ):
        assert result.llr == 0 and set(result.scores.values()) == {None}


def test_keyword_systems_sit_out_other_languages(simulated_sides, runs):
    model = kwfast.load(runs["icsi2008"] / "model.h5")
    model = replace(model, side_information={"language": ["deu", "en"]})
    result = model.verify(simulated_sides["eval00-0"], remade(simulated_sides["eval00-1"], language="deu"))
    assert [name for name, score in result.scores.items() if score is not None] == ["gmm_supervector", "gmm_ubm"]
    assert result.llr != 0


def test_the_nine_submissions_are_written(runs):
    fused = read_scores(runs["icsi2008"] / "fusions/short.eval.tsv")
    assert len(fused.columns) == 2 + 9
    for name in fused.columns[2:]:
        rows = [line.split() for line in (runs["icsi2008"] / f"fusions/short.eval.{name}.txt").read_text().splitlines()]
        assert {len(row) for row in rows} == {9} and rows[0][0] == name.partition("_")[0]
        np.testing.assert_allclose([float(row[8]) for row in rows], fused[name], atol=1e-5)


def test_only_telephone_trials_use_the_telephone_nap(simulated_corpus, simulated_sides, tmp_path):
    for nap in ("by_channel", "tel", "all"):
        kwfast.run(simulated_corpus, tmp_path, quick(nap=nap, corank=4, norm="none"))
        (tmp_path / "scores/multi.eval.tsv").rename(tmp_path / f"{nap}.tsv")
    both, tel, every = (read_scores(tmp_path / f"{nap}.tsv") for nap in ("by_channel", "tel", "all"))
    enrolments = read_corpus(simulated_corpus).conditions["multi"]["eval"].enrolments
    is_tel = pl.Series(
        all(simulated_sides[id].information["channel_type"] == "tel" for id in (*enrolments[model], side))
        for model, side in both.select("model", "side").iter_rows()
    )
    np.testing.assert_allclose(both["gmm"], np.where(is_tel, tel["gmm"], every["gmm"]), atol=1e-4)
    assert not np.allclose(tel["gmm"], every["gmm"], atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_a_system_is_svc_on_the_stores_supervectors(simulated_corpus, tmp_path, kernel):
    system = {"units": ["gmm"], "scaling": "none", "kernel": kernel, "gamma": 0.05, "C": 0.5, "cost_factor": 3}
    kwfast.run(simulated_corpus, tmp_path, QUICK | {"systems": {"gmm": system}})
    corpus, table = read_corpus(simulated_corpus), scores(tmp_path, "multi.eval")
    table = table.filter(model=table["model"][0])
    own, impostors = corpus.conditions["multi"]["eval"].enrolments[table["model"][0]], corpus.select("background")
    centre = kwfast.load(tmp_path / "model.h5").extractors["gmm"].pools[0].means.ravel()
    with kwfast.Store(tmp_path / "store") as store:
        examples = store.supervectors("gmm", [*own, *(entry.id for entry in impostors)]) - centre
        tests = store.supervectors("gmm", table["side"]) - centre
    svc = SVC(kernel=kernel, gamma=0.05, coef0=1, C=0.5, class_weight={1: 3}, tol=1e-6)
    svc.fit(examples, [1] * len(own) + [0] * len(impostors))
    np.testing.assert_allclose(table["gmm"], svc.decision_function(tests), atol=0.005)


def test_score_norms_standardise_against_the_cohort(simulated_corpus, tmp_path):
    columns = {
        norm: {"units": ["gmm"], "scaling": "none", "scorer": "cosine", "norm": norm}
        for norm in ("none", "z", "t", "s")
    }
    kwfast.run(simulated_corpus, tmp_path, QUICK | {"systems": columns})
    corpus, table = read_corpus(simulated_corpus), scores(tmp_path)
    centre = kwfast.load(tmp_path / "model.h5").extractors["gmm"].pools[0].means.ravel()

    def unit_vectors(sides):
        vectors = kwfast.Store(tmp_path / "store").supervectors("none", sides) - centre
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    enrolments = corpus.conditions["short"]["eval"].enrolments
    models, tests = unit_vectors([enrolments[model][0] for model in table["model"]]), unit_vectors(table["side"])
    cohort, raw = unit_vectors([entry.id for entry in corpus.select("background")]), np.vecdot(models, tests)
    z, t = ((raw - (own @ cohort.T).mean(1)) / (own @ cohort.T).std(1) for own in (models, tests))
    np.testing.assert_allclose(table.select("none", "z", "t", "s"), np.stack([raw, z, t, (z + t) / 2], 1), atol=1e-3)
