import shutil

import numpy as np
import polars as pl
import pytest
import soundfile

from kwfast.corpus.checks import check_corpus
from kwfast.corpus.corpus import Corpus, Entry, Protocol
from kwfast.corpus.reading import read_corpus
from kwfast.corpus.side import Side
from kwfast.errors import InputError

TRIALS = "conditions/short/dev.trials.tsv"


@pytest.fixture
def corpus(original, tmp_path):
    return shutil.copytree(original, tmp_path / "corpus")


def append(path, line):
    path.write_text(path.read_text() + line + "\n")
    return path.read_text().count("\n")


def test_every_problem_comes_at_once_and_leaving_out_its_side_cures_it(corpus):
    (corpus / "audio/background00-0.wav").unlink()
    (corpus / "audio/dev00-0.wav").write_bytes(b"not audio")
    soundfile.write(corpus / "audio/dev01-0.wav", np.tile([0, 0.1], (40000, 1)), 8000)
    line = append(corpus / "words.ctm", "\n".join(["eval00-1 1 60 1 late"] * 50)) - 49
    found, problems = check_corpus(corpus)
    assert [(problem.side, problem.path.name, problem.line) for problem in problems] == [
        ("background00-0", "sides.tsv", 2),
        ("dev00-0", "sides.tsv", 42),
        ("dev01-0", "sides.tsv", 46),
        ("eval00-1", "sides.tsv", 75),
    ]
    causes = ["cannot be read", "cannot be read as audio", "has 2 channels", f"words.ctm:{line}: the word 'late'"]
    assert all(cause in problem.message for cause, problem in zip(causes, problems, strict=True))
    cured = found.without(problem.side for problem in problems)
    assert check_corpus(cured)[1] == []
    assert "short-dev00-0" not in cured.conditions["short"]["dev"].enrolments
    assert len(cured.conditions["multi"]["dev"].enrolments["multi-dev00-0"]) == 2


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("sides.tsv", "dev00-0\taudio/dev00-0.wav\tdev00\tdev", "the side 'dev00-0' is also on line 42"),
        ("sides.tsv", "new\tnew.wav\tdev00\teval", "the speaker 'dev00' is in two sets"),
        ("sides.tsv", "new\tcopy.wav\tsomebody\teval", "its recording is in two sets"),
        ("sides.tsv", "new\tnew.wav\tsomebody\tevl", "did you mean 'eval'?"),
        ("sides.tsv", "new\tnew.wav\t\tdev", "a dev side needs a speaker"),
        ("words.ctm", "dev00-0 1 soon 1 word", "'soon' is not a plain number"),
        ("lexicon.txt", "word", "has no phones"),
        (TRIALS, "short-dev00-0\tnobody\ttarget", "the side 'nobody' is not in sides.tsv"),
        (TRIALS, "nobody\tdev00-0\ttarget", "the model 'nobody' is not enrolled in dev.enroll.tsv"),
        (TRIALS, "short-dev00-0\teval00-0\tnontarget", "is not in the dev set"),
        (TRIALS, "short-dev00-0\tdev01-0\ttarget", "the label does not fit the speakers"),
        (TRIALS, "short-dev00-0\tdev01-0", "a dev trial needs a label"),
        (TRIALS, "short-dev00-0\tdev00-1\tnontarget", "has another label on line 2"),
        ("conditions/short/dev.enroll.tsv", "short-dev00-0\tdev01-0", "is enrolled on two speakers"),
    ],
)
def test_a_faulty_line_is_named(corpus, name, line, message):
    soundfile.write(corpus / "new.wav", np.zeros(8000), 8000)
    shutil.copy(corpus / "audio/dev00-0.wav", corpus / "copy.wav")
    number = append(corpus / name, line)
    (problem,) = check_corpus(corpus)[1]
    assert str(problem).startswith(f"{corpus / name}:{number}: ")
    assert message in problem.message


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (TRIALS, "model\tside\tlabel\n", "has no rows"),
        ("conditions/short/dev.enroll.tsv", "", "is empty"),
        ("conditions/short/test.trials.tsv", "", "must be named dev or eval"),
        ("sides.tsv", "side\taudio\tspeaker\tset\n", "lists no sides"),
        ("sides.tsv", "side\taudio\tset\na\tb\tdev\n", "has no header row with the column 'speaker'"),
        ("words.ctm", "nobody 1 0 1 a\n", "names no side"),
    ],
)
def test_a_list_with_no_data_is_named(corpus, name, content, message):
    (corpus / name).write_text(content)
    (problem,) = check_corpus(corpus)[1]
    assert str(problem).startswith(f"{corpus / name}: {message}")
    with pytest.raises(InputError, match=message):
        read_corpus(corpus)


def test_eval_may_be_blind(corpus):
    sides = pl.read_csv(corpus / "sides.tsv", separator="\t")
    sides.with_columns(pl.when(pl.col("set") != "eval").then("speaker")).write_csv(corpus / "sides.tsv")
    path = corpus / "conditions/short/eval.trials.tsv"
    pl.read_csv(path, separator="\t").drop("label").write_csv(path)
    found, problems = check_corpus(corpus)
    assert problems == []
    assert found.conditions["short"]["eval"].trials["is_target"].is_null().all()


def test_ids_stay_text_and_channels_of_a_call_may_lie_in_two_sets(tmp_path):
    ids = ["007", "7", "NA", "na", "1e5", "a/b", "a b"]
    (tmp_path / "audio").mkdir()
    soundfile.write(tmp_path / "audio/call.wav", np.zeros((8000, 2)), 8000)
    rows = [f"{name};audio\\call.wav;{name};{'Background;A' if place else 'dev;2'}" for place, name in enumerate(ids)]
    (tmp_path / "sides.tsv").write_text("\n".join(["Side;Audio;Speaker;Set;Channel", *rows]), encoding="utf-16")
    lines = (f"{name.replace(' ', '_')} 1 0 1 {word}\n" for name, word in zip(ids, "abcdefg", strict=True))
    (tmp_path / "words.ctm").write_text("".join(lines))
    found, problems = check_corpus(tmp_path)
    assert problems == []
    assert [(entry.id, entry.speaker) for entry in found.entries.values()] == [(name, name) for name in ids]
    assert "".join(entry.side.read_words(1).text[0] for entry in found.entries.values()) == "abcdefg"


def test_a_stem_of_two_files_is_ambiguous_in_words_ctm(tmp_path):
    (tmp_path / "sides.tsv").write_text("side,audio,speaker,set\na,x/call.wav,a,dev\nb,y/call.wav,b,dev\n")
    (tmp_path / "words.ctm").write_text("call 1 0 1 yes\n")
    with pytest.raises(InputError, match=r"'call' could be .* use side ids"):
        read_corpus(tmp_path)


def test_a_corpus_built_in_python_is_checked_and_not_loaded():
    trials = pl.DataFrame({"model": ["m", "m"], "side": ["lazy", "absent"], "is_target": [True, False]})
    entries = [Entry(name, Side(features=np.ones((9, width)))) for name, width in [("a", 3), ("b", 3), ("odd", 5)]]
    entries.append(Entry("lazy", Side(pytest.fail, words=pytest.fail), "ann", "eval"))
    _, problems = check_corpus(Corpus(entries, conditions={"short": {"eval": Protocol({"m": ("lazy",)}, trials)}}))
    assert [problem.message for problem in problems] == [
        "side 'odd': its features have 5 dimensions, and most sides' have 3",
        "the side 'absent' is not in the corpus",
    ]


@pytest.mark.parametrize(("name", "sides"), [("libri-sides", 1302), ("an4-phrases", 1077)])
def test_real_corpora_have_no_problems(shared, name, sides):
    found, problems = check_corpus(shared / name)
    assert (problems, sum(entry.side.has_words for entry in found.entries.values())) == ([], sides)
