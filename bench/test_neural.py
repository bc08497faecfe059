"""The recipe `neural` and the pretrained model, with the encoder in KWFAST_ENCODER. Eval is only reported."""

import runpy
from functools import cache

import numpy as np
import pytest
import soundfile

import kwfast
from bench.processes import command
from kwfast.corpus.reading import read_corpus
from kwfast.evaluation.metrics import SRE08_COSTS
from kwfast.formats.scores import read_scores
from tests.encoder.conftest import encoder  # noqa: F401
from tools.make_pretrained import CREDITS, fit_pretrained

pytestmark = pytest.mark.usefixtures("encoder")


@pytest.fixture(scope="module")
def neural_run(shared, tmp_path_factory):
    """The model and the metrics of the recipe on a corpus."""

    @cache
    def run(corpus):
        metrics = kwfast.run(shared / corpus, folder := tmp_path_factory.mktemp(corpus), "neural")
        return kwfast.load(folder / "model.h5"), metrics["conditions"]

    return run


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("pretrained")


def check_all(figure, *figures):
    """Records every (label, value, unit, bound), though an earlier one misses."""
    missed = []
    for label, value, unit, at_most in figures:
        try:
            figure(label, value, unit, at_most=at_most)
        except AssertionError as error:
            missed.append(str(error))
    assert not missed


def check_field_test(figure, shared, label, model, most_cllr):
    field = runpy.run_path(shared / "field_conditions.py")
    found = {name: field["measure"](model, condition, "eval") for name, condition in field["CONDITIONS"].items()}
    check_all(
        figure,
        *(
            (f"{label}, field test, {name}: false accepts (Cllr {cllr:.3f})", accepts, "%", 1)
            for name, (accepts, _, cllr, _) in found.items()
        ),
        (f"{label}, field test: mean Cllr", np.mean([each[2] for each in found.values()]), "bits", most_cllr),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corpus", "condition", "most_eer"),
    [("libri-sides", "short", 0.9), ("libri-sides", "multi", 0.5), ("an4-phrases", "phrase", 1.8)],
)
def test_the_neural_recipe(figure, neural_run, corpus, condition, most_eer):
    model, conditions = neural_run(corpus)
    llr, systems = (conditions[condition]["eval"][name] for name in ("llr", "systems"))
    label = f"`neural` ({model.description['Systems']}), {corpus} `{condition}`"
    low, high = (100 * end for end in llr["intervals"]["eer"])
    check_all(
        figure,
        (f"{label}: EER of the encoder's own cosine", 100 * systems["encoder_cosine"]["eer"], "%", None),
        (f"{label}: EER (95% interval {low:.1f} to {high:.1f})", 100 * llr["eer"], "%", most_eer),
        (f"{label}: Cllr ({llr['cllr']:.3f}) over minCllr", llr["cllr"] - llr["min_cllr"], "bits", 0.03),
    )


@pytest.mark.slow
def test_the_neural_recipe_in_the_field(figure, shared, neural_run):
    check_field_test(figure, shared, "`neural`", neural_run("libri-sides")[0], 0.13)


@pytest.mark.slow
def test_the_pretrained_model_in_the_field(figure, shared):
    check_field_test(figure, shared, "pretrained", kwfast.pretrained(), 0.2)


@pytest.mark.slow
@pytest.mark.parametrize("name", CREDITS)
def test_the_pretrained_model_on_a_corpus_left_out_of_it(figure, shared, work, tmp_path, name):
    model = fit_pretrained(shared, work, [other for other in CREDITS if other != name])
    corpus = read_corpus(shared / name)
    corpus = corpus.without(entry.id for entry in corpus.select() if entry.set != "eval")
    conditions = {condition: {"eval": sets["eval"]} for condition, sets in corpus.conditions.items()}
    metrics, figures = kwfast.score(model, kwfast.Corpus(corpus.entries, conditions=conditions), tmp_path), []
    for condition, sets in conditions.items():
        scores = read_scores(tmp_path / f"scores/{condition}.eval.tsv").join(sets["eval"].trials, on=["model", "side"])
        accepts = 100 * (scores.filter(~scores["is_target"])["llr"] > SRE08_COSTS.threshold).mean()
        llr, label = metrics["conditions"][condition]["eval"]["llr"], f"pretrained without {name}, on its `{condition}`"
        figures += [
            (f"{label}: false accepts", accepts, "%", 1),
            (f"{label}: Cllr (EER {100 * llr['eer']:.2f}%)", llr["cllr"], "bits", 0.25),
        ]
    check_all(figure, *figures)


def test_compare_of_two_minutes(figure, shared, tmp_path):
    sides = [entry.side for entry in read_corpus(shared / "libri-sides").select("dev")[:4]]
    for name, pair in (("a.wav", sides[:2]), ("b.wav", sides[2:])):
        soundfile.write(tmp_path / name, np.concatenate([side.read_audio()[0] for side in pair])[: 60 * 8000], 8000)
    used = min((command("compare", tmp_path / "a.wav", tmp_path / "b.wav") for _ in range(3)), key=lambda u: u.seconds)
    assert used.output.startswith("llr +")
    figure(f"`kwfast compare` of two one-minute files ({used.gigabytes:.2f} GB)", used.seconds, "s", at_most=2)
