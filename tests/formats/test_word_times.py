"""CTM, TextGrid, Whisper JSON and MLF."""

import json
import math
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.errors import InputError
from kwfast.formats import ctm
from kwfast.formats.ctm import ctm_lines, read_ctm
from kwfast.formats.transcript import Transcripts
from kwfast.formats.word_times import read_word_times
from tests.corpus.rewriting import textgrid

WORDS = [("you", 0.5, 0.75), ("café", 0.75, 1.5)]
CTM = "call A 0.5 0.25 you\ncall A 0.75 0.75 café\n"
SHORT_GRID = 'File type = "ooTextFile"\nObject class = "TextGrid"\n-0 2 <exists> 1 "IntervalTier" "words" -0 2 3\n'
SHORT_GRID += '-0 0.5 " "\n0.5 0.75 "you" ! a comment with 1 number\n0.75 1.5 "café"\n'
PHONE_MLF = """#!MLF!#
"C:\\calls\\call.rec"
5000000 6000000 y -80.5 you -200
6000000 7499999.9 uw -70.5
7500000 9000000 k -10 caf\\303\\251
9000000 15000000 ey -20
15000000 16000000 sp -3
///
0 100 x -1 other
.
"""


def whisper(words, name="word"):
    return json.dumps({"segments": [{"words": [{name: word, "start": a, "end": b} for word, a, b in words]}]})


def only(path):
    found = read_word_times(path)
    return found.choose("call", None, bool) if isinstance(found, Transcripts) else found


def rows(transcript):
    return list(zip(transcript.text, transcript.start, transcript.end, strict=True))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ctm", CTM),
        ("ctm", ";; 1,5 2,5 3,5\n\n  CALL\ta\t.5\t25e-2\tyou;tag\tNA\r\ncall  A  0.75  0.75  café  -3.5"),
        ("A.CTM", CTM.replace(".", ",").encode("utf-16")),
        ("a.ctm", CTM.encode("cp1252")),
        ("a.ctm", CTM.replace(" ", "\xa0")),
        ("a.ctm", "".join(f"\ufeff{line}\n" for line in [";; joined", *CTM.splitlines(), ";; files"]).encode()),
        ("a.ctm", CTM + "call A * * <ALT_BEGIN>\ncall A * * <alt>\ncall A 2 1 other\ncall A * * <ALT_END>\n"),
        ("a.TextGrid", "\n".join(textgrid({"phones": [("y", 0, 1)], "words": WORDS})).encode("utf-16")),
        ("a.textgrid", SHORT_GRID),
        ("a.textgrid", SHORT_GRID.replace("words", "Mots").replace("2 3\n", "2 2\n").replace(".", ",")),
        ("a.json", whisper(WORDS)),
        ("a.json", whisper(WORDS, "text").encode("utf-8-sig")),
        ("a.mlf", PHONE_MLF),
    ],
)
def test_dialects(saved, name, content):
    assert rows(only(saved(name, content))) == WORDS


def test_alternatives_belong_to_their_own_channel(saved):
    lines = ["A * * <ALT_BEGIN>", "A 0 1 one", "A * * <ALT>", "B 0 1 two", "A 0 1 won", "A * * <ALT_END>"]
    found = read_ctm(saved("a.ctm", "".join(f"call {line}\n" for line in lines)))
    assert [list(found.choose("call", channel, bool).text) for channel in (0, 1)] == [["one"], ["two"]]


@pytest.mark.parametrize(("rest", "channel"), [("other 2 0 1 b\n", 0), ("other 0 0 1 b\n", 1)])
def test_the_rest_of_a_ctm_says_what_channel_1_is(saved, rest, channel):
    found = read_ctm(saved("a.ctm", "call 1 0 1 a\n" + rest))
    assert list(found.choose("call", channel, lambda: True).text) == ["a"]
    assert found.choose("call", 1 - channel, lambda: True) is None


def test_a_lone_channel_1_of_a_call_is_ambiguous(saved):
    with pytest.raises(InputError, match="write A or B"):
        read_ctm(saved("a.ctm", "call 1 0 1 a\n")).choose("call", 1, lambda: True)


@given(st.lists(st.tuples(st.text("aé;'\"#<", min_size=1), st.integers(0, 10**9), st.integers(0, 10**6)), min_size=1))
def test_a_written_ctm_reads_back(saved, drawn):
    words = [(word, start / 1e6, (start + length) / 1e6) for word, start, length in drawn]
    (path := saved("a.ctm", "")).write_text(ctm_lines("call", words), encoding="utf-8")
    assert [(word, start, round(end, 6)) for word, start, end in rows(only(path))] == words


def test_a_word_without_times_survives_a_ctm(tmp_path):
    (tmp_path / "a.ctm").write_text(ctm_lines("call", [("2004", math.nan, math.nan)]))
    assert math.isnan(only(tmp_path / "a.ctm").end[0])


def test_every_faulty_ctm_line_is_reported_and_the_rest_kept(saved):
    problems = []
    found = read_ctm(saved("a.ctm", "call A 1 a\ncall A x 1 b\ncall A 1 y c\n\ncall A 1 1 d\n"), (), problems.append)
    assert [problem.line for problem in problems] == [1, 2, 3]
    assert rows(found.choose("call", None, bool)) == [("d", 1, 2)]


def test_textgrid_labels_and_speakers(saved):
    tiers = {"Ann - words": [('say "hi"\n3', 0, 1)], "Ann - phones": [("s", 0, 1)], "Bob - words": [("no", 1, 2)]}
    found = only(saved("a.TextGrid", "\n".join(textgrid(tiers))))
    assert (list(found.text), list(found.talker)) == (['say "hi"\n3', "no"], ["Ann", "Bob"])


def test_whisper_pieces_of_a_word_are_joined(saved):
    found = only(saved("a.json", whisper([(" Uh", 0, 1), ("-huh.", 1, 2), (" So", 2, 3)])))
    assert rows(found) == [(" Uh-huh.", 0, 2), (" So", 2, 3)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ctm", CTM + "call A 2 word\n", ":3: too few fields"),
        ("a.ctm", CTM + "call A 1,234 1 word\n", ":3: '1,234' is not a plain number"),
        ("a.ctm", CTM + "call A 1e999 1 word\n", ":3: '1e999' is not a plain number"),
        ("a.ctm", CTM + "call A * * <ALT_BEGIN>\ncall A 2 1 a\n", ":3: these alternatives have no <ALT_END>"),
        ("a.TextGrid", SHORT_GRID[:-8], ":6: is cut short"),
        ("a.TextGrid", SHORT_GRID.replace("words", "phones"), ": has no interval tier named `words`"),
        ("a.TextGrid", SHORT_GRID.replace("2 3\n", "2 999999999\n"), ":7: is cut short"),
        ("a.json", '{"segments": [{"text": "hello"}]}', ": has no word times"),
        ("a.json", '{"text": "hello"}', ": holds no word times as Whisper"),
        ("a.json", "[" * 100_000, ": is not JSON"),
        ("a.json", '{"segments":\n[', ":2: is not JSON"),
        ("a.mlf", PHONE_MLF[:-2], r":\d+: is cut short"),
        ("a.mlf", PHONE_MLF * 2, ":12: has a second entry for 'call'"),
        ("a.json", "", ": is empty"),
        ("a.srt", "1", ": the name of a file of word times must end in"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_are_named(saved, name, content, message):
    with pytest.raises(InputError, match=name + message):
        read_word_times(saved(name, content))


def test_line_limit(saved, monkeypatch):
    monkeypatch.setattr(ctm, "MAX_LINES", 2)
    with pytest.raises(InputError, match="limit of 2 lines"):
        read_ctm(saved("a.ctm", CTM * 2))


def test_a_changed_file_is_read_again(saved):
    path = saved("a.ctm", CTM)
    assert len(only(path).text) == 2
    path.write_text(CTM * 2, encoding="utf-8")
    assert len(only(path).text) == 4


def test_one_side_is_read_without_the_table_library(saved):
    script = "import sys, kwfast; kwfast.Side('a.wav', words=sys.argv[1]).read_words(2); print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, saved("a.ctm", CTM)], text=True) == "False\n"
