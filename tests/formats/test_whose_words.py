"""Which words are a side's own."""

import numpy as np
import pytest
import soundfile

from kwfast import InputError, Side
from kwfast.corpus.reading import read_corpus
from kwfast.formats.ctm import ctm_lines
from tests.corpus.rewriting import textgrid

TALK = [("so", 0, 1, "Ann"), ("yes", 1, 2, "Ann"), ("no", 3, 4, "Bob")]


@pytest.fixture
def awkward(shared):
    def side(audio, words, **options):
        return Side(shared / "awkward-files" / audio, words=shared / "awkward-files" / words, **options)

    return side


def words_of(side):
    return side.read_words(side.duration())


@pytest.mark.parametrize(
    ("name", "lost", "skipped"),
    [
        ("openai-api.json", "", 0),
        ("vosk.json", "", 0),
        ("count-omits-blanks.TextGrid", "", 0),
        ("elan-tier.TextGrid", "", 0),
        ("one-word-reversed.json", "to", 1),
        ("last-word-overruns.json", "", 1),
    ],
)
def test_awkward_transcripts(awkward, name, lost, skipped):
    right, found = words_of(awkward("clip20.opus", "clip20-right.ctm")), words_of(awkward("clip.wav", name))
    expected = [row for row in zip(right.text[:19], right.start, right.end, strict=False) if row[0] != lost]
    assert (list(zip(found.text, found.start, found.end, strict=True)), found.skipped) == (expected, skipped)


@pytest.mark.parametrize("name", ["two-talkers-rt09.ctm", "two-talkers-nemo.ctm"])
def test_awkward_talkers(awkward, name):
    agent, caller = (awkward("two-talkers.opus", name, talker=talker) for talker in ("agent", "caller"))
    assert (len(words_of(agent)), len(words_of(caller))) == (15, 56)
    assert agent.kept_spans().max() <= caller.kept_spans().min()
    with pytest.raises(InputError, match=r"several speakers \(agent, caller\)"):
        words_of(awkward("two-talkers.opus", name))


@pytest.mark.parametrize(
    ("audio", "name", "message"),
    [
        ("clip20.opus", "another-call.ctm", "words of 'another-call', not of 'clip20'"),
        ("clip.wav", "no-usable-times.json", "has no usable times"),
    ],
)
def test_awkward_refusals(awkward, audio, name, message):
    with pytest.raises(InputError, match=message):
        words_of(awkward(audio, name))


def test_awkward_turns(awkward):
    side = awkward("clip.wav", "turns.rttm", talker="caller")
    assert (side.kept_spans().tolist(), side.has_words) == ([[0.4, 5.9]], False)


@pytest.mark.parametrize(
    ("file", "name", "channel", "is_own"),
    [
        ("words.ctm", "/data/CALL.flac", None, True),
        ("words.ctm", "call-B", "B", True),
        ("words.ctm", "call-B", "A", False),
        ("words.ctm", "another-call", None, False),
        ("words.ctm", "call.2", None, False),
        ("call.ctm", "utterance1", None, True),
        ("call2.ctm", "call2", None, False),
    ],
)
def test_whose_a_lone_recordings_words_are(saved, file, name, channel, is_own):
    side = Side("call.wav", channel=channel, words=saved(file, f"{name} 1 0 1 so\n"))
    if is_own:
        assert side.read_words(5).text == ("so",)
    else:
        with pytest.raises(InputError, match=r"not of 'call'; .* call the file call\.ctm"):
            side.read_words(5)


@pytest.mark.parametrize(
    ("name", "content", "bob"),
    [
        ("call.ctm", ctm_lines("call", TALK), "Bob"),
        ("call.ctm", "call Ann 0 1 so 0\ncall Bob 3 1 no 0\ncall Ann 1 1 yes 0", "Bob"),
        ("call.ctm", "call 19 0 1 so\ncall 19 1 1 yes\ncall 1272 3 1 no", "1272"),
        ("call.ctm", "call A 0 1 so\ncall A 1 1 yes\ncall B 3 1 no", "B"),
        ("call.rttm", "".join(f"LEXEME call 1 {a} {b - a} {word} lex {who} <NA>\n" for word, a, b, who in TALK), "Bob"),
        ("call.rttm", "SPEAKER <NA> 1 0 2 <NA> <NA> Ann\nSPEAKER <NA> 1 3 1 <NA> <NA> Bob B <NA> <NA>", "Bob B"),
        ("call.TextGrid", "\n".join(textgrid({"words@Ann": [("so", 0, 2)], "words@Bob": [("no", 3, 4)]})), "Bob"),
    ],
)
def test_ways_to_name_talkers(saved, name, content, bob):
    side = Side("call.wav", words=saved(name, content), talker=bob)
    assert side.kept_spans().tolist() == [[3, 4]]
    assert not side.has_words or side.read_words(5).text == ("no",)


def test_an_impossible_word_takes_no_time_from_another_talker():
    side = Side(np.zeros(40000), rate=8000, words=[*TALK, ("oh", 2, 200, "Ann")], talker="Bob")
    assert side.kept_spans().tolist() == [[3, 4]]


def test_a_name_is_one_talker_in_any_unicode_form(saved):
    path = saved("call.ctm", "call 1 0 1 so NA lex Zoë\ncall 1 1 1 yes NA lex Zoe\u0308\n".encode())
    assert Side("call.wav", words=path, talker="Zoe\u0308").read_words(5).text == ("so", "yes")


def test_other_tools_eighth_column_is_no_speaker(saved):
    edits = saved("call.ctm", "call 1 0 1 so 1.0 so cor\ncall 1 1 1 yes 1.0 no sub\n")
    assert Side("call.wav", words=edits).read_words(5).text == ("so", "yes")


def test_a_tier_is_named_as_the_talker(saved):
    tiers = {"mots": [("oui", 0, 1), ("non", 3, 4)], "sons": [("w", 0, 1), ("n", 3, 4)], "autre": [("ah", 1.5, 2)]}
    path = saved("call.TextGrid", "\n".join(textgrid(tiers)))
    side = Side("call.wav", words=path, talker="mots")
    assert (side.read_words(5).text, side.kept_spans().tolist()) == (("oui", "non"), [[0, 1], [3, 4]])
    with pytest.raises(InputError, match="name one as the talker: 'autre', 'mots', 'sons'"):
        Side("call.wav", words=path).read_words(5)


def test_talkers_in_a_corpus_ctm_count_from_the_sides_start_and_travel_with_it(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.zeros(80000), 8000)
    (tmp_path / "sides.tsv").write_text("side,audio,start,talker,speaker,set\nlate,call.wav,5,Bob,bob,background\n")
    (tmp_path / "words.ctm").write_text(ctm_lines("late", TALK))
    side = read_corpus(tmp_path).entries["late"].side
    for each in side, Side.from_source(side.source()):
        assert (each.kept_spans().tolist(), words_of(each).text) == ([[3, 4]], ("no",))
