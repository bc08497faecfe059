import numpy as np
import pytest
from praatio import textgrid

from kwfast import InputError, Side
from kwfast.formats.textgrid import read_textgrid, textgrid_text

WORDS = ["my", "voice", "is", "my", "password"]
SRT = """1
00:00:01,000 --> 00:00:02,500
<i>My voice</i>
{\\an8}is

2
00:01:03,000 --> 00:01:04,000
- My password!
"""
VTT = """WEBVTT

NOTE not this

intro
00:01.000 --> 00:02.500 align:start
<v Ann>My<00:01.500><c> voice</c>&nbsp;is

NOTE nor this

01:03.000 --> 01:04.000
my password
"""
ROLLING = "WEBVTT\n\n0:01.0 --> 0:02.0\n \nmy voice is\n\n0:02.0 --> 0:02.01\nmy voice is\n \n\n0:02.01 --> 0:04.0\n"
FILES = {
    "a.txt": "My voice\u2014is my\n\n[door slams] ... \u201cpassword\u201d.\n",
    "a.lab": "0 10 sil\n10 25 my\n25 40 voice\n40 50 is\n50 60 my\n60 90 password\n",
    "audacity.txt": "0.5\t1.5\tmy voice is\n1.5\t3.0\tmy password\n",
    "a.srt": SRT,
    "no-blank-lines.srt": SRT.replace("\n\n", "\n"),
    "a.vtt": VTT,
    "rolling.vtt": ROLLING + "my voice is\nmy password\n",
}


def words_of(text, **options):
    return [word for word in Side(np.zeros(8000), rate=8000, text=text, **options).read_text() if word != "<unk>"]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_files(tmp_path, name, encoding, ending):
    (tmp_path / name).write_text(FILES[name], encoding, newline=ending)
    assert words_of(tmp_path / name) == words_of(str(tmp_path / name)) == WORDS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("MY VOICE,is--my password?", WORDS),
        (["my voice", "is my", "password"], WORDS),
        ("Uh huh, OK: don\u2019t", ["uh-huh", "okay", "don't"]),
        ("12 40 7", ["12", "40", "7"]),
        ("Ещё раз", ["ещё", "раз"]),
        ("声" * 42, ["声声声声"] * 10 + ["声声"]),
    ],
)
def test_strings(text, words):
    assert words_of(text) == words


def test_cues_belong_to_an_excerpt_or_segments_by_their_middles(tmp_path):
    (path := tmp_path / "a.srt").write_text(SRT)
    assert words_of(path, end=30) == WORDS[:3]
    assert words_of(path, start=30) == words_of(path, segments=[(60, 70)]) == WORDS[3:]


def test_what_is_no_text_is_named(tmp_path):
    (tmp_path / "a.srt").write_text("my voice")
    (tmp_path / "large.txt").write_bytes(b"a " * 2**23)
    for text, message in [
        (tmp_path / "a.srt", r"a\.srt: has no cue"),
        (tmp_path / "large.txt", "larger than the limit"),
        ("missing.txt", r"missing\.txt: cannot be read"),
        (b"my voice", "must be a file, or a string"),
    ]:
        with pytest.raises(InputError, match=message):
            words_of(text)


def test_a_written_textgrid_opens_in_praatio_and_here(tmp_path):
    words = [('say "é"', 0.25, 0.5), ("it", 0.5, 0.75), ("again", 1.0, 1.5)]
    (path := tmp_path / "a.TextGrid").write_text(textgrid_text(words, 2.0), "utf-8")
    tier = textgrid.openTextgrid(str(path), includeEmptyIntervals=True).getTier("words")
    assert [(each.label, each.start, each.end) for each in tier.entries if each.label] == words
    assert len(tier.entries) == 6 and list(read_textgrid(path).rows()) == words
