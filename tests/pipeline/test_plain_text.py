"""Training and scoring from plain text, on simulated speech, whose word times are exact."""

from dataclasses import replace

import numpy as np
import pytest

import kwfast
from kwfast.corpus.reading import read_corpus
from kwfast.formats.tables import read_table
from tests.jobs import QUICK, copied, remade, scores, words_of

WORDS_ALONE = {
    "frontends": QUICK["frontends"],
    "units": {"words": {"kind": "words", "frontends": ["mfcc"]}},
    "systems": {"words": QUICK["systems"]["gmm"] | {"units": ["words"]}},
    "augmentation": {"channels": 0},
}
GREEK = str.maketrans("abcdefghijklmnopqrstuvwxyz", "αβγδεζηθικλμνξοπρϙστυφχψωϡ")


def text_of(side):
    return " ".join(word for word, _, _ in words_of(side))


def with_text(side, text=None):
    return remade(side, words=None, text=text or text_of(side))


def near_starts(model, sides, spelt=str):
    found = [model.align(with_text(side, spelt(text_of(side)))) for side in sides]
    starts = [
        (got[1], true[1])
        for own, side in zip(found, sides, strict=True)
        for got, true in zip(own, words_of(side), strict=True)
    ]
    return np.mean(abs(np.diff(starts)) <= 0.05)


@pytest.fixture(scope="module")
def unseen(simulated_sides):
    return [side for id, side in simulated_sides.items() if id.startswith("eval")]


@pytest.fixture(scope="module")
def run(simulated_corpus, simulated_sides, tmp_path_factory):
    def add_text(table):
        return table.with_columns(text=table["side"].map_elements(lambda id: text_of(simulated_sides[id]), str))

    folder = tmp_path_factory.mktemp("text")
    (copied(simulated_corpus, folder / "corpus", add_text) / "words.ctm").unlink()
    metrics = kwfast.run(folder / "corpus", folder / "out", WORDS_ALONE)
    return folder, metrics, kwfast.load(folder / "out/model.h5")


def test_a_flat_start_finds_the_words(run, unseen):
    _, metrics, model = run
    assert near_starts(model, unseen) > 0.85 and metrics["conditions"]["multi"]["eval"]["llr"]["eer"] < 0.2


def test_run_and_verify_agree(run):
    folder, _, model = run
    entries, (name, test, llr) = read_corpus(folder / "corpus").entries, scores(folder / "out").row(0)[:3]
    enrolled = read_table(folder / "corpus/conditions/short/eval.enroll.tsv").frame.filter(model=name)["side"]
    result = model.verify([entries[id].side for id in enrolled], entries[test].side)
    assert result.llr == pytest.approx(llr, abs=1e-3) and result.text_llr > 0


def test_letters_of_any_alphabet_serve_without_a_lexicon(simulated_corpus, unseen):
    entries = read_corpus(simulated_corpus).select()
    greek = [replace(each, side=with_text(each.side, text_of(each.side).translate(GREEK))) for each in entries]
    model = kwfast.train(kwfast.Corpus(greek), WORDS_ALONE)
    assert near_starts(model, unseen, lambda text: text.translate(GREEK)) > 0.6


def test_a_model_of_timed_words_takes_text_too(default_model, unseen):
    known, test = unseen[:2]
    timed, plain = default_model.verify(known, test), default_model.verify(with_text(known), with_text(test))
    assert plain.scores["hmm_supervector"] == pytest.approx(timed.scores["hmm_supervector"], abs=1)
    assert near_starts(default_model, unseen) > 0.9 and not plain.warnings


@pytest.mark.parametrize("timed", [False, True])
def test_words_that_were_not_said_are_left_out_and_blamed(default_model, unseen, timed):
    known, test, other = unseen[0], unseen[1], unseen[-1]
    wrong = [(word, start, end) for (word, _, _), (_, start, end) in zip(words_of(other), words_of(test), strict=False)]
    true, false = (
        default_model.verify(known, remade(test, words=words) if timed else with_text(test, [w for w, _, _ in words]))
        for words in (words_of(test), wrong)
    )
    assert true.text_llr > 2 and false.text_llr < -2 and false.usable
    assert sum(bool(each.word) for each in false.evidence) < len(wrong) / 2
    assert not true.warnings and "transcript of the test recording seems wrong" in false.warnings[-1]


def test_text_llr_is_about_the_text_where_there_are_word_times_too(default_model, unseen):
    result = default_model.verify(unseen[0], remade(unseen[1], text=text_of(unseen[-1])))
    assert result.text_llr < -2 and result.llr == pytest.approx(default_model.verify(*unseen[:2]).llr)
    assert default_model.verify(unseen[0], remade(unseen[1], words=None)).text_llr is None


def test_an_excerpt_keeps_the_recordings_times_and_every_word_its_place(default_model, unseen):
    words = words_of(side := unseen[0])[4:]
    extra = [word for word, _, _ in words_of(unseen[-1])]
    text = [*(word for word, _, _ in words), *extra]
    found = default_model.align(remade(side, words=None, text=text, start=words[0][1]))
    assert [word for word, _, _ in found] == text and all(start == end for _, start, end in found[-len(extra) + 2 :])
    assert np.median([abs(got[1] - true[1]) for got, true in zip(found, words, strict=False)]) < 0.03


@pytest.mark.parametrize("text", ["...", "[noise]", "日本語", "7 " * 3000])
def test_any_text_gives_a_result(default_model, unseen, text):
    result = default_model.verify(unseen[0], with_text(unseen[1], text))
    assert result.usable and result.llr > 0 > result.text_llr


def test_a_list_keeps_the_text_for_its_next_model(default_model, run, simulated_corpus, unseen, tmp_path):
    listed = kwfast.WatchList(tmp_path / "list.h5", default_model)
    listed.enroll("a", kwfast.Side(unseen[0].path, text=text_of(unseen[0])))
    listed.rebuild(run[2])
    assert listed.verify("a", unseen[1]).scores["words"] is not None


def test_a_model_without_an_aligner_says_so(simulated_corpus, unseen):
    model, side = kwfast.train(simulated_corpus, QUICK), with_text(unseen[1])
    result = model.verify(unseen[0], side)
    assert result.text_llr is None and "cannot place or check a text" in result.warnings[-1]
    with pytest.raises(kwfast.InputError, match="cannot place or check a text"):
        model.align(side)
