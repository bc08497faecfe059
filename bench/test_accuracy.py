"""Error rates on the outside corpora. Settings are chosen on dev; eval is only reported."""

import json
from dataclasses import replace

import numpy as np
import pytest

import kwfast
from bench.processes import command
from kwfast.corpus.reading import read_corpus
from kwfast.evaluation.report import write_det_plot
from kwfast.formats.tables import read_table
from tests.jobs import scores, with_label, words_of

pytestmark = pytest.mark.slow

BOTH = ("hmm_supervector", "gmm_supervector")
ABLATIONS = {
    "without warped background speakers": {"background": {"warps": []}},
    "without the frequent words' own HMMs": {"units": {"words": {"keyword_count": 0}}},
    "without pitch": {"frontends": {"pitch": {"pitch": False}, "floored_pitch": {"pitch": False}}},
    "without the linear front end": {"units": {"frames": {"frontends": ["floored_bent"]}}},
    "without damaged copies": {"augmentation": {"copies": 0}},
    "without NAP": {"systems": {name: {"nap": "none"} for name in BOTH}},
    "without T-norm": {"systems": {name: {"norm": "none"} for name in BOTH}},
    "cosine in place of the SVM": {"systems": {name: {"scorer": "cosine"} for name in BOTH}},
}
PAPERS_BOUNDS = {"hmm_supervector": 27, "gmm_supervector": 11, "keyword_svm_maxent": 35, "phone_ngram": 42}


def conditions_of(folder):
    return json.loads((folder / "metrics.json").read_text())["conditions"]


def show(figure, label, found, at_most):
    low, high = (100 * end for end in found["intervals"]["eer"])
    figure(f"{label}: EER (95% interval {low:.1f} to {high:.1f})", 100 * found["eer"], "%", at_most=at_most)


@pytest.mark.parametrize(("condition", "on_dev", "on_eval"), [("short", 7, 3.5), ("multi", 5.5, 2.5)])
def test_the_default_recipe(figure, libri_run, condition, on_dev, on_eval):
    found = conditions_of(libri_run[0])[condition]
    show(figure, f"`{condition}` dev, out of fold", found["dev"]["llr_out_of_fold"], on_dev)
    show(figure, f"`{condition}` eval", llr := found["eval"]["llr"], on_eval)
    figure(f"`{condition}` eval: minDCF", llr["min_dcf"], "")
    figure(f"`{condition}` eval: actual DCF", llr["act_dcf"], "")
    figure(
        f"`{condition}` eval: Cllr (minCllr {llr['min_cllr']:.3f})", llr["cllr"], "bits", at_most=llr["min_cllr"] + 0.05
    )


@pytest.mark.parametrize(("corpus", "on_eval"), [("an4-phrases", 4.8), ("ocean-phrases", 2.2)])
def test_short_phrases(figure, shared, tmp_path, corpus, on_eval):
    found = kwfast.run(shared / corpus, tmp_path)["conditions"]["phrase"]
    show(figure, f"{corpus} dev, out of fold", found["dev"]["llr_out_of_fold"], None)
    llr = found["eval"]["llr"]
    figure(f"{corpus} eval: Cllr (minCllr {llr['min_cllr']:.3f})", llr["cllr"], "bits", at_most=llr["min_cllr"] + 0.05)
    show(figure, f"{corpus} eval", llr, on_eval)


def test_the_linear_front_end_on_wideband_phrases(figure, shared, tmp_path):
    usual, changed = (
        kwfast.run(shared / "an4-phrases", tmp_path, {"extends": "default", **changes})["conditions"]["phrase"]["dev"]
        for changes in ({}, ABLATIONS["without the linear front end"])
    )
    before, after = (100 * found["llr_out_of_fold"]["eer"] for found in (usual, changed))
    figure(f"an4-phrases dev EER without the linear front end: change from {before:.2f}", after - before, "points")


@pytest.mark.parametrize("condition", ["short", "multi"])
def test_fusing_in_a_neural_system(figure, shared, libri_run, tmp_path, condition):
    ours, theirs = (
        f"{libri_run[0]}/scores/{condition}.{{}}.tsv",
        f"{shared}/peer-scores/resemblyzer.{condition}.{{}}.tsv.gz",
    )
    key, fused = f"{shared}/libri-sides/conditions/{condition}/{{}}.trials.tsv", tmp_path / "fused.tsv"
    training = ("--dev", ours.format("dev"), "--dev", theirs.format("dev"), "--key", key.format("dev"))
    command("fuse", ours.format("eval"), theirs.format("eval"), *training, "--out", fused)
    for label, path in (("Resemblyzer", theirs.format("eval")), ("fused with Resemblyzer", fused)):
        printed = command(
            "eval", path, "--key", key.format("eval"), "--sides", shared / "libri-sides/sides.tsv", "--json"
        )
        show(figure, f"`{condition}` eval, {label}", json.loads(printed.output), None)


def test_the_readmes_det_plot(shared, libri_run, tmp_path):
    """Writes det.svg into the test's folder, which `--basetemp` can name."""
    peer = read_table(shared / "peer-scores/resemblyzer.short.eval.tsv.gz").with_numbers("score").frame
    table = with_label(shared / "libri-sides", scores(libri_run[0])).join(peer, on=["model", "side"])
    write_det_plot(tmp_path / "det.svg", {"kwfast": table["llr"], "Resemblyzer": table["score"]}, table["is_target"])
    assert len(table) == len(peer)


@pytest.mark.parametrize("recipe", ["boakye2004", "icsi2008"])
def test_the_papers(figure, shared, tmp_path, recipe):
    used = command("run", shared / "libri-sides", "--out", tmp_path, "--recipe", recipe, "--threads", 2)
    figure(f"`{recipe}`: a run on two threads", used.seconds, "s", at_most=300)
    short, multi = (conditions_of(tmp_path)[name]["eval"] for name in ("short", "multi"))
    for name, found in short["systems"].items():
        label = f"`{name}`: `short` eval EER (`multi` {100 * multi['systems'][name]['eer']:.1f})"
        figure(label, 100 * found["eer"], "%", at_most=PAPERS_BOUNDS.get(name, 30))
    best = min(100 * found["eer"] for found in short["systems"].values())
    label = f"`{recipe}` fused: `short` eval EER (`multi` {100 * multi['llr']['eer']:.1f})"
    figure(label, 100 * short["llr"]["eer"], "%", at_most=best + 0.5 if recipe == "icsi2008" else None)


@pytest.fixture(scope="module")
def on_dev(shared, tmp_path_factory):
    """libri-sides without eval; a function that gives a corpus's and recipe's dev EER on `short`; the default's."""
    whole, folder = read_corpus(shared / "libri-sides"), tmp_path_factory.mktemp("dev")
    conditions = {name: {"dev": sets["dev"]} for name, sets in whole.conditions.items()}
    corpus = kwfast.Corpus([entry for entry in whole.select() if entry.set != "eval"], whole.lexicon, conditions)

    def eer(corpus, changes):
        found = kwfast.run(corpus, folder, {"extends": "default", **changes})["conditions"]["short"]["dev"]
        return 100 * found["llr_out_of_fold"]["eer"]

    return corpus, eer, eer(corpus, {})


@pytest.mark.parametrize("name", ABLATIONS)
def test_an_ingredient(figure, on_dev, name):
    corpus, eer, usual = on_dev
    figure(f"`short` dev EER {name}: change from {usual:.2f}", eer(corpus, ABLATIONS[name]) - usual, "points")


def with_words(corpus, words):
    entries = [
        replace(e, side=kwfast.Side(e.side.path, words=words(e.side), **e.side.information)) for e in corpus.select()
    ]
    return kwfast.Corpus(entries, corpus.lexicon, corpus.conditions)


def test_without_a_lexicon(figure, on_dev):
    corpus, eer, usual = on_dev
    change = eer(kwfast.Corpus(corpus.entries, {}, corpus.conditions), {}) - usual
    figure(f"`short` dev EER without a lexicon: change from {usual:.2f}", change, "points", at_most=1.5)


def test_without_word_times(figure, on_dev):
    corpus, eer, usual = on_dev
    change = eer(with_words(corpus, lambda side: None), {}) - usual
    figure(f"`short` dev EER without word times: change from {usual:.2f}", change, "points", at_most=2.5)


def test_with_a_recognisers_errors(figure, on_dev):
    """Simulated: a fifth of the words become others, drawn by frequency, and every boundary moves by up to 30 ms."""
    corpus, eer, usual = on_dev
    rng, spoken = (
        np.random.default_rng(0),
        [word for entry in corpus.select()[::20] for word, *_ in words_of(entry.side)],
    )

    def misheard(side):
        for word, start, end in words_of(side):
            heard, is_wrong = word, rng.random() < 0.2
            while is_wrong and heard == word:
                heard = spoken[rng.integers(len(spoken))]
            start = max(start + rng.uniform(-0.03, 0.03), 0)
            yield heard, start, max(end + rng.uniform(-0.03, 0.03), start)

    change = eer(with_words(corpus, misheard), {}) - usual
    figure(f"`short` dev EER with a recogniser's errors: change from {usual:.2f}", change, "points", at_most=1)
