"""Tables, trial lists and score files, as people save them."""

import gzip
import unicodedata

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.errors import InputError
from kwfast.formats import tables
from kwfast.formats.nist import read_models, write_submission
from kwfast.formats.scores import read_scores, write_scores
from kwfast.formats.tables import read_table, write_table
from kwfast.formats.trials import read_trials, write_trials

CLEAN = "model\tside\tllr\n007\tNA\t-0.5\n1e5\ta/b\t1250.25\nZoë\to'neil 2\t\n"
ROWS = [("007", "NA", -0.5), ("1e5", "a/b", 1250.25), ("Zoë", "o'neil 2", None)]
SEMICOLONS = CLEAN.replace("\t", ";").replace(".", ",")


def each_cell(form, delimiter):
    return "".join(delimiter.join(map(form.format, line.split("\t"))) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "decimal commas": SEMICOLONS,
    "decimal commas in quotes": each_cell('"{}"', ",").replace(".", ","),
    "thousands": CLEAN.replace("1250", "1,250"),
    "thousands and decimal commas": SEMICOLONS.replace("1250", "1.250"),
    "thousands with a space": SEMICOLONS.replace("1250", "1\xa0250"),
    "a typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": SEMICOLONS.encode("cp1252"),
    "decomposed letters": unicodedata.normalize("NFD", CLEAN),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "blank rows": "\n" + CLEAN.replace("\n", "\n\t\t\n  \n"),
    "a title": "Scores by model and side, 3 May\n\n" + CLEAN,
    "a title from a spreadsheet": "sep=;\nScores;;\n;;\n" + SEMICOLONS,
    "a commented header": "# " + CLEAN,
    "other letter case": CLEAN.replace("model", "Model").replace("llr", "LLR"),
    "spaces round cells": each_cell(" {} ", ","),
    "empty columns": "".join(f";{line};;\n" for line in SEMICOLONS.splitlines()),
    "NA for no score": CLEAN.replace("2\t\n", "2\tNA\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_table_reads_as_the_clean_one(saved, content):
    found = read_scores(saved("scores.csv", content))
    assert (found.columns, found.rows()) == (["model", "side", "llr"], ROWS)


def test_gzip(saved):
    assert read_scores(saved("scores.tsv.gz", gzip.compress(CLEAN.encode()))).rows() == ROWS


@pytest.mark.parametrize(
    "content",
    [
        "m1 s1 0.5\nm1 s2 -2\n",
        "  m1   s1   0.5\n  m1   s2  -2\n",
        "m1;s1;0,5\nm1;s2;-2\n",
        "0.5 m1 s1\n-2.0 m1 s2\n",
        "m1 s1 0.5 target\nm1 s2 -2 nontarget\n",
        "1 m1 s1 0.5\n0 m1 s2 -2\n",
        "# made by another tool\nm1 s1 0.5\nm1 s2 -2\n",
        "speaker,file,cosine\nm1,s1,0.5\nm1,s2,-2\n",
        "enroll_id,test_id,label,score\nm1,s1,1,0.5\nm1,s2,0,-2\n",
    ],
)
def test_other_tools_scores(saved, content):
    assert read_scores(saved("scores", content)).rows() == [("m1", "s1", 0.5), ("m1", "s2", -2)]


@pytest.mark.parametrize(
    ("content", "sides", "labels"),
    [
        ("Model,Side,Label\n1,007,Target\n1,NA,NONTARGET\n", ["007", "NA"], [True, False]),
        ("1 007 target\n1 NA nontarget\n1 007 target\n", ["007", "NA"], [True, False]),
        ("model,side,^.*$,*\n1,x,a,b\n", ["x"], [None]),
        ("1 1 a/b.wav\n0 1 c.wav\n", ["a/b.wav", "c.wav"], [True, False]),
        ("model\tside\n1\tx\n1\ty\n", ["x", "y"], [None, None]),
        ("1 f Abcde.sph:A\n1 f fghij.sph:B\n", ["abcde:a", "fghij:b"], [None, None]),
        ("m,s,c,t,flag\n1,abcde,a,target,Y\n1,fghij,b,nontarget,N\n", ["abcde:a", "fghij:b"], [True, False]),
        ("modelid\tsegmentid\tside\ttargettype\n1\tabcde\ta\ttarget\n", ["abcde:a"], [True]),
    ],
)
def test_trial_lists(saved, content, sides, labels):
    found = read_trials(saved("trials", content))
    assert (set(found["model"]), found["side"].to_list(), found["is_target"].to_list()) == ({"1"}, sides, labels)


def test_nist_models(saved):
    found = read_models(saved("a.trn", "10001 Abcde.sph:A,fghij.sph:B\n\n10002 m klmno:a\n"))
    assert found.rows() == [("10001", "abcde:a"), ("10001", "fghij:b"), ("10002", "klmno:a")]


def test_a_submission_has_nine_fields_and_reads_back(tmp_path):
    frame = pl.DataFrame({"model": ["1", "2"], "side": ["abc:b", "def:a"], "llr": [3.0, -1.0], "sex": ["f", "m"]})
    write_submission(tmp_path / "out", frame, train_condition="short2", test_condition="short3", threshold=2.3)
    assert (tmp_path / "out").read_text().splitlines()[0] == "short2 n short3 f 1 abc b t 3.000000"
    assert read_scores(tmp_path / "out").rows() == frame.drop("sex").rows()


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_trials, "a b target\n\na b nontarget\n", ":3: the trial of 'a' and 'b' has another label on line 1"),
        (read_trials, "a b target\na c maybe\n", ":2: the label 'maybe'"),
        (read_trials, "model,side\na,b\n,c\n", ":3: needs a model and a side"),
        (read_trials, "model,side\na,b,c\n", ":2: has more than the 2 cells of line 1"),
        (read_trials, "model,side,Side\na,b,c\n", ":1: has two columns named 'side'"),
        (read_trials, 'model,side,label\n"a\nb",c,1\nd,e,2\n', ":4: the label '2'"),
        (read_trials, 'model,side\na,"b\nc,d\n', ":2: a quoted cell is malformed"),
        (read_trials, "model,side,label\n", ": has no rows"),
        (read_trials, "\n \n", ": is empty"),
        (read_trials, b"PK\x03\x04\x14\x00\x06\x00\x08\x00\x00\x00!\x00\x81", ": is not text"),
        (read_scores, "a b 1.5\na b 2.5\n", ":2: .* has another score on line 1"),
        (read_scores, "a;b;1,234\na;c;2\n", ":1: '1,234' is not a plain"),
        (read_scores, "a;b;0.5\na;c;2,5\n", ":2: '2,5' .* one decimal mark"),
        (read_scores, "a b 0.5\na c inf\n", ":2: 'inf' is not a plain, finite"),
        (read_scores, "model,side,llr\na,b,0,5\n", ":2: has more than the 3 cells"),
        (read_scores, "a b target\n", ": has no column of scores"),
    ],
)
def test_faults_are_named_with_their_file_and_line(saved, read, content, message):
    with pytest.raises(InputError, match=f"list.txt{message}"):
        read(saved("list.txt", content))


def test_limits(saved, monkeypatch):
    with pytest.raises(InputError, match="limit of 1000 columns"):
        read_table(saved("wide", ",".join(f"c{place}" for place in range(1001))), ["c0"])
    monkeypatch.setattr(tables, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="limit of 10 cells"):
        read_scores(saved("long", CLEAN))


def test_a_flood_of_faults_is_counted(saved):
    problems = []
    table = read_table(saved("t", "side,end\n" + "a,x\n" * 1500), ["side"], report=problems.append).with_numbers("end")
    assert table.frame.is_empty()
    assert (len(problems), problems[-1].message) == (1001, "500 more rows have the same fault")


IDS = st.text("ab07 ,;\t\n\"'=+@(#/é", min_size=1, max_size=6).map(str.strip).filter(bool)
IDS = IDS.filter(lambda text: not {"\t", "\n"} <= {*text})  # with both, it reads as rows between stray quotes


@given(st.lists(st.tuples(IDS, IDS, st.booleans()), min_size=1, max_size=5, unique_by=lambda row: row[:2]))
def test_written_trials_read_back(saved, rows):
    path = saved("trials.tsv", "")
    write_trials(path, pl.DataFrame(rows, ["model", "side", "is_target"], orient="row"))
    assert read_trials(path).rows() == rows


def test_no_written_cell_is_a_formula(tmp_path):
    write_table(tmp_path / "t", pl.DataFrame({"side": ["=1+1", "@SUM(A1)", "-5"], "speaker": "a"}))
    assert (tmp_path / "t").read_text().split()[2::2] == ["'=1+1", "'@SUM(A1)", "-5"]


def test_no_evidence_is_an_empty_cell(tmp_path):
    write_scores(tmp_path / "s", pl.DataFrame({"model": "a", "side": ["b", "c"], "llr": [float("nan"), 0.25]}))
    assert (tmp_path / "s").read_text() == "model\tside\tllr\na\tb\t\na\tc\t0.25\n"
