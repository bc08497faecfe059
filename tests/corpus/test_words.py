import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.corpus.checks import keyword_coverage
from kwfast.corpus.corpus import Corpus, Entry
from kwfast.corpus.lexicon import read_lexicon
from kwfast.corpus.side import Side
from kwfast.corpus.words import NOT_A_WORD, normalise_word
from kwfast.errors import InputError


def side_saying(words):
    return Side(np.zeros(40000), rate=8000, words=words)


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("yeah", [" Yeah,", "YEAH", "(yeah)", "yeah(2)", '"Yeah..."', "\uff59\uff45\uff41\uff48"]),
        ("uh-huh", ["UH-HUH", "uhhuh", "Uh huh.", "uh_huh", "uh\u2010huh"]),
        ("don't", ["Don\u2019t", "DON'T!"]),
        ("café", ["Cafe\u0301", "¿CAFÉ?"]),
        ("strasse", ["Straße", "STRASSE"]),
        ("için", ["İçin"]),
        ("да", ["«Да»"]),
        ("是", ["是。"]),
        ("हाँ", ["हाँ।"]),
        ("", ["sil", "SP", "<s>", "!NULL", "...", " "]),
        (NOT_A_WORD, ["[laughter]", "<UNK>", "wor-", "%HESITATION", "spn"]),
    ],
)
def test_spellings_of_a_word(expected, spellings):
    assert set(map(normalise_word, spellings)) == {expected}


def test_words_are_sorted_joined_and_clipped():
    given = [("so", 4.8, 5.3), ("Uh", 1, 1.2), ("huh", 1.25, 1.5), ("sil", 1.5, 2), ("uh", 2, 2.2), ("huh", 3, 3.2)]
    words = side_saying(given).read_words(5)
    assert words.text == ("uh-huh", "uh", "huh", "so")
    assert (words.start.tolist(), words.end.tolist()) == ([1, 2, 3, 4.8], [1.5, 2.2, 3.2, 5])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("4.9 1 late", "the word 'late', from 4.9 to 5.9 s, lies past the end"),
        ("-2 1 a", ".*starts before"),
        ("2 -1 a", ".*ends before it starts"),
    ],
)
@pytest.mark.parametrize(("good", "bad", "is_refused"), [(2, 1, 0), (2, 3, 1), (40, 11, 1), (200, 20, 0)])
def test_a_few_impossible_words_are_skipped_and_many_refused(tmp_path, line, message, good, bad, is_refused):
    (tmp_path / "a.ctm").write_text("a 1 0 1 fine\n" + f"a 1 {line}\n" * bad + "a 1 1 1 fine\n" * (good - 1))
    if is_refused:
        with pytest.raises(InputError, match=f"a.ctm:2: {message}.* {bad} of {good + bad} words are impossible"):
            side_saying(tmp_path / "a.ctm").read_words(5)
    else:
        words = side_saying(tmp_path / "a.ctm").read_words(5)
        assert (words.text, words.skipped, words.follows[1]) == (("fine",) * good, bad, False)


@pytest.mark.parametrize("times", [{}, {"start": None, "end": None}, {"start": np.nan}, {"start": 1.5, "end": 1.5}])
def test_a_word_without_times_is_skipped_and_counted_and_no_bigram_crosses_it(tmp_path, times):
    """As reported in whisperX 717."""
    words = [{"word": "you", "start": 1, "end": 1.5}, {"word": "2", **times}, {"word": "know", "start": 1.5, "end": 2}]
    (tmp_path / "a.json").write_text(json.dumps({"segments": [{"words": words}]}))
    side = side_saying(tmp_path / "a.json")
    found = side.read_words(5)
    assert (found.text, found.skipped, found.follows.tolist()) == (("you", "know"), 1, [False, False])
    assert [each.tokens for each in keyword_coverage(Corpus([Entry("a", side)]), ["you know", "know"])] == [0, 1]


def test_coverage_names_each_keyword_that_a_transcript_lacks():
    """As reported in faster-whisper 901, a recogniser may drop every filler."""
    side = side_saying([("You", 0, 1), ("know,", 1, 1.5), ("you", 2, 3), ("know", 3, 4)])
    corpus = Corpus([Entry("a", side), Entry("b", side, set="eval")])
    assert keyword_coverage(corpus, ["UM", "you know"]) == [("um", 0, 0, 0, 0), ("you know", 4, 2, 2, 7)]


TIME = st.integers(0, 50).map(lambda tenths: tenths / 10)


@given(st.lists(st.tuples(st.sampled_from(["a", "uh", "huh", "sil", "[noise]"]), TIME, TIME)))
def test_words_that_were_read_can_be_given_again(drawn):
    words = side_saying([("so", 1, 2), *((word, *sorted(times)) for word, *times in drawn)]).read_words(5)
    again = side_saying(words).read_words(5)
    assert (np.diff(words.start) >= 0).all()
    assert (again.text, again.follows.tolist()) == (words.text, words.follows.tolist())


def test_lexicons_of_several_tools(tmp_path):
    lines = [";;; note", "'CAUSE K AH0 Z", "CAUSE  K AA1 Z", "CAUSE(2) K AO1 Z", "YES [yes] y eh s", "no\t0.99\tn ow"]
    (tmp_path / "lexicon").write_text("\n".join([*lines, "<unk> spn"]))
    expected = {"cause": ("K", "AA", "Z"), "yes": ("y", "eh", "s"), "no": ("n", "ow")}
    assert read_lexicon(tmp_path / "lexicon") == expected
