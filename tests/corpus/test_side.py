import hashlib
import json

import numpy as np
import pytest
import soundfile

from kwfast.corpus.side import Side
from kwfast.errors import InputError

RATE = 8000
CALL = np.random.default_rng(0).integers(-9000, 9000, (4 * RATE, 2), dtype=np.int16)
WORDS = [("you", 0.5, 1.0), ("know", 1.0, 1.5), ("well", 2.5, 3.0)]


@pytest.fixture
def call(tmp_path):
    soundfile.write(tmp_path / "call.wav", CALL, RATE)
    return tmp_path / "call.wav"


@pytest.fixture
def diarised(tmp_path):
    turns = [("Ann", WORDS[:1]), ("Bob", [("no", 1.0, 1.2)]), ("Ann", [("know", 1.1, 1.5), WORDS[2]])]
    segments = [
        {"speaker": name, "words": [{"word": word, "start": start, "end": end} for word, start, end in words]}
        for name, words in turns
    ]
    (tmp_path / "call.json").write_text(json.dumps({"segments": segments}))
    return tmp_path / "call.json"


def rows(side):
    words = side.read_words(side.duration())
    return list(zip(words.text, words.start, words.end, strict=True))


def test_a_path_bytes_an_array_and_a_function_give_the_same_samples(call):
    sources = [call, str(call), call.read_bytes(), CALL, CALL / 32768, lambda: call, lambda: (CALL, RATE)]
    for audio in sources:
        side = Side(audio, rate=RATE, channel="B", start=1, end=3)
        samples, rate = side.read_audio()
        assert (rate, side.sample_rate(), side.duration(), samples.dtype) == (RATE, RATE, 2, np.float32)
        assert np.array_equal(samples, CALL[RATE : 3 * RATE, 1] / 32768)


def test_the_callers_array_is_never_handed_out():
    given = np.ones(RATE, np.float32)
    assert not np.shares_memory(Side(given, rate=RATE).read_audio()[0], given)


def test_a_lazy_side_is_not_loaded_to_be_identified():
    calls = []

    def load():
        calls.append(1)
        return CALL[:, 0], RATE

    load.digest = "take 1"
    side = Side(load, rate=RATE, words=WORDS)
    first = side.digest()
    load.digest = "take 2"
    assert (side.is_lazy, side.sample_rate(), side.digest() == first, calls) == (True, RATE, False, [])
    side.read_audio()
    assert calls == [1]


def test_the_digest_follows_content_and_choices_and_not_names(call, tmp_path):
    copy = tmp_path / "copy.wav"
    copy.write_bytes(call.read_bytes())
    plain = {"channel": "A", "words": WORDS}
    first = Side(call, **plain).digest()
    assert Side(copy, **plain, gender="f").digest() == first
    changes = [{"channel": "B"}, {"words": WORDS[1:]}, {"segments": [(0, 1)]}, {"start": 1}, {"end": 3}]
    assert len({first, *(Side(call, **plain | change).digest() for change in changes)}) == 6
    assert Side(call, channel="A").recording_digest() == Side(call, **plain).recording_digest()
    soundfile.write(copy, CALL[1:], RATE)
    assert Side(copy, **plain).digest() != first
    assert Side(call).sha256() == {"audio": hashlib.sha256(call.read_bytes()).hexdigest()}


def test_a_side_comes_back_from_its_source(call):
    side = Side(call, channel="B", words=[*WORDS, ("2004", None, None)], segments=[(0, 2)], start=0.25, gender="Female")
    again = Side.from_source(json.loads(json.dumps(side.source())))
    assert (again.digest(), again.information) == (side.digest(), {"gender": "f"})
    assert Side(CALL, rate=RATE).source() is None


def test_an_excerpt_has_its_own_words_in_its_own_time(call):
    side = Side(call, channel="A", words=WORDS, start=1.1, end=2)
    assert rows(side) == [("know", 0, 0.4)]
    assert side.read_words(1e9).text == ("know",)


def test_segments_choose_words_and_time(call):
    side = Side(call, channel="A", words=WORDS, segments=[(2, 3.5), (0, 0.9), (3, 3.75)], start=0.25)
    assert rows(side) == [("you", 0.25, 0.75), ("well", 2.25, 2.75)]
    assert side.kept_spans().tolist() == [[0, 0.65], [1.75, 3.5]]
    assert Side(call).kept_spans() is None


def test_a_talker_has_their_words_and_the_time_when_they_talk_alone(call, diarised):
    side = Side(call, channel="A", words=diarised, talker="Ann")
    words = side.read_words(4)
    assert (words.text, words.follows.tolist()) == (("you", "know", "well"), [False, False, True])
    assert side.kept_spans().tolist() == [[0.5, 1.0], [1.2, 3.0]]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, r"several speakers \(Ann, Bob\)"),
        ({"talker": "Anne"}, "no speaker 'Anne'; did you mean 'Ann'"),
        ({"segments": [(0, 4)]}, "several speakers"),
    ],
)
def test_several_speakers_need_a_choice(call, diarised, choice, message):
    with pytest.raises(InputError, match=message):
        Side(call, channel="A", words=diarised, **choice).read_words(4)


def test_segments_that_hold_one_speaker_are_a_choice(call, diarised):
    assert rows(Side(call, channel="A", words=diarised, segments=[(2, 4)])) == [WORDS[2]]
    assert rows(Side(call, channel="A", words=diarised, end=1)) == [WORDS[0]]


def test_each_channel_takes_its_own_words(call, tmp_path):
    (path := tmp_path / "all.ctm").write_text("call A 0 1 yes\ncall B 0 1 no\nother A 0 1 maybe\n")
    assert [rows(Side(call, channel=channel, words=path))[0][0] for channel in (1, 2)] == ["yes", "no"]
    with pytest.raises(InputError, match="several recordings, and none is named"):
        Side(CALL, rate=RATE, channel="A", words=path).read_words(4)
    path.write_text("call A 0 1 yes\n")
    with pytest.raises(InputError, match="only for another channel"):
        Side(call, channel="B", words=path).read_words(4)


def test_features_stand_in_for_audio():
    frames = np.arange(600.0).reshape(300, 2)
    side = Side(features=frames, start=1, end=2.5)
    assert side.duration() == 1.5
    assert np.array_equal(side.read_features(), frames[100:250])
    frames[107] = np.nan
    with pytest.raises(InputError, match="frame 7 of the features holds NaN"):
        side.read_features()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"audio": None}, "needs audio or features"),
        ({"audio": CALL}, "needs its rate"),
        ({"audio": CALL.T, "rate": RATE}, r"not int16 of shape \(2, 32000\)"),
        ({"audio": CALL, "rate": RATE}, "has 2 channels"),
        ({"audio": [0.0, np.inf], "rate": RATE}, "NaN, infinite"),
        ({"audio": {}}, "cannot be given as dict"),
        ({}, r"absent\.wav: cannot be read"),
        ({"channel": 0}, "counted from 1"),
        ({"words": [("a", 1)]}, r"must be \(word, start, end\)"),
        ({"segments": []}, "one or more"),
        ({"segments": [(2, 1)]}, "0 <= start < end"),
        ({"start": 2, "end": 1}, "0 <= start < end"),
        ({"talker": "Ann"}, "no diarised transcript or RTTM"),
        ({"channel_type": "radio"}, "not tel or mic"),
        ({"keep": [(0, 1)]}, "no argument 'keep'"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Side(**{"audio": "absent.wav"} | arguments).read_audio()
