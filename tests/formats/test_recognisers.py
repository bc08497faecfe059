"""Each recogniser's JSON, laid out as its maker documents it."""

import json

import numpy as np
import pytest

from kwfast import InputError, Side
from kwfast.formats.word_times import holds_words

# Word, start, end, and who says it or on which channel, from 0.
SAID = [("hello", 0.0, 0.5, 0), ("there", 0.5, 1.25, 0), ("hi", 2.0, 2.5, 1), ("again", 3.0, 3.75, 0)]
TURNS = [(0, SAID[:2]), (1, SAID[2:3]), (0, SAID[3:])]


def seconds(words, name="word", space=""):
    return [{name: space + word, "start": a, "end": b} for word, a, b, _ in words]


def whisper(label):
    return {"segments": [{"text": "", "words": seconds(words, space=" "), **label(who)} for who, words in TURNS]}


def assembly_ai(label):
    words = [{"text": word, "start": int(a * 1000), "end": int(b * 1000), **label(who)} for word, a, b, who in SAID]
    return {"text": "", "audio_duration": 4, "utterances": None, "words": words}


def whisper_cpp(label):
    def token(text, a, b):
        return {"text": text, "offsets": {"from": int(a * 1000), "to": int(b * 1000)}, "id": 1, "t_dtw": -1}

    def tokens(words):
        halves = [(token(f" {word[:1]}", a, a + 0.25), token(word[1:], a + 0.25, b)) for word, a, b, _ in words]
        ending = [token(".", words[-1][2], words[-1][2] + 0.2), token("[_TT_150]", 4, 4)]
        return [token("[_BEG_]", 0, 0), *(half for pair in halves for half in pair), *ending]

    segments = [{"text": " a b c", "tokens": tokens(words), **label(who)} for who, words in TURNS]
    return {"result": {"language": "en"}, "transcription": segments}


def aws_items(words, label):
    items = [
        {"start_time": str(a), "end_time": str(b), "alternatives": [{"content": word}], **label(who)}
        for word, a, b, who in words
    ]
    return [*items, {"type": "punctuation", "alternatives": [{"content": "."}]}]


def aws(label):
    return {"results": {"transcripts": [{"transcript": "a b c"}], "items": aws_items(SAID, label)}}


def older_aws(label):
    segments = [{"items": [{"start_time": str(word[1]), **label(who)} for word in words]} for who, words in TURNS]
    return {"results": {"speaker_labels": {"segments": segments}, "items": aws_items(SAID, unlabelled)}}


def aws_channels(_):
    channels = [
        {"channel_label": f"ch_{number}", "items": aws_items([word for word in SAID if word[3] == number], unlabelled)}
        for number in (0, 1)
    ]
    return {"results": {"channel_labels": {"channels": channels}}}


def google_result(words, label, start="startTime", end="endTime", time="{}s".format):
    found = [{"word": word, end: time(b), **({start: time(a)} if a else {}), **label(who)} for word, a, b, who in words]
    return {"alternatives": [{"transcript": "a b c", "words": found}, {"words": [{"word": "other"}]}]}


def google(label):
    return {"results": [google_result(words, unlabelled) | label(who) for who, words in TURNS]}


def google_with_speakers(label):
    first = google(lambda who: {"speaker_tag": 0})["results"]
    return {"done": True, "response": {"results": [*first, google_result(SAID, label)]}}


def google_v2(label):
    results = [google_result(words, label, "startOffset", "endOffset") for _, words in TURNS]
    return {"results": {"gs://calls/call.wav": {"inlineResult": {"transcript": {"results": results}}}}}


def google_from_node(label):
    def time(value):
        return {"seconds": str(int(value)), "nanos": int(value % 1 * 1e9)}

    return [{"results": [google_result(SAID, label, time=time)]}, None, None]


def lengths(words, keys, unit):
    return [dict(zip(keys.split(), (word, a * unit, (b - a) * unit), strict=True)) for word, a, b, _ in words]


def azure_batch(label, words="words", text="word"):
    def best(said):
        return [
            {"lexical": "a b", words: lengths(said, f"{text} offsetInTicks durationInTicks", 1e7)},
            {"lexical": "c"},
        ]

    return {"recognizedPhrases": [{"channel": 0, "nBest": best(said), **label(who)} for who, said in TURNS]}


def azure_fast(label):
    keys = "text offsetMilliseconds durationMilliseconds"
    return {"phrases": [{"text": "a b", "words": lengths(words, keys, 1000), **label(who)} for who, words in TURNS]}


def azure_sdk(label):
    return [{"NBest": [{"Words": lengths(words, "Word Offset Duration", 1e7)}], **label(who)} for who, words in TURNS]


def deepgram(label, channels=(SAID,)):
    words = [[{"word": word, "start": a, "end": b, **label(who)} for word, a, b, who in said] for said in channels]
    return {"metadata": {}, "results": {"channels": [{"alternatives": [{"words": each}]} for each in words]}}


def unlabelled(who):
    return {}


def labelled(key, *names):
    return lambda who: {key: names[who]}


VOSK = [{"result": seconds(words), "text": "a b"} for _, words in TURNS] + [{"text": ""}]
PLAIN = {
    "OpenAI": {"text": "a b c", "segments": [{"text": "a b c", "start": 0, "end": 4}], "words": seconds(SAID)},
    "seconds in AssemblyAI's layout": {"words": seconds(SAID, "text")},
    "Whisper's segments alone": whisper(unlabelled)["segments"],
    "Transformers": {"chunks": [{"text": f" {word}", "timestamp": [a, b]} for word, a, b, _ in SAID]},
    "whisper.cpp -ml 1": {
        "transcription": [t for each in whisper_cpp(unlabelled)["transcription"] for t in each["tokens"]]
    },
    "Vosk's list": VOSK,
    "Vosk's lines": "\n".join(map(json.dumps, [{"partial": "hel"}, *VOSK])),
    "Vosk's printed results": "\n".join(json.dumps(each, indent=2) for each in VOSK),
    "Vosk's alternatives": {"alternatives": [{"result": seconds(SAID)}, {"result": seconds(SAID[:1])}]},
    "Vosk's words alone": seconds(SAID),
    "vosk-transcriber": {"monologues": [{"speaker": {"id": "unknown", "name": None}, "terms": seconds(SAID, "text")}]},
    "Google from Node": google_from_node(unlabelled),
    "Azure as displayed": azure_batch(unlabelled, "displayWords", "displayText"),
}
DIARISED = [
    (whisper, "speaker", "SPEAKER_00", "SPEAKER_01"),
    (whisper_cpp, "speaker", "0", "1"),
    (assembly_ai, "speaker", "A", "B"),
    (aws, "speaker_label", "spk_0", "spk_1"),
    (older_aws, "speaker_label", "spk_0", "spk_1"),
    (google_with_speakers, "speakerTag", 1, 2),
    (google_v2, "speakerLabel", "0", "1"),
    (azure_batch, "speaker", 1, 2),
    (azure_fast, "speaker", 0, 1),
    (azure_sdk, "SpeakerId", "Guest-1", "Guest-2"),
    (deepgram, "speaker", 0, 1),
]
STEREO = {
    "AssemblyAI": assembly_ai(labelled("channel", "1", "2")),
    "AWS": aws(labelled("channel_label", "ch_0", "ch_1")),
    "AWS by channel": aws_channels(None),
    "Google": google(labelled("channelTag", 1, 2)),
    "Azure batch": azure_batch(labelled("channel", 0, 1)),
    "Azure fast": azure_fast(labelled("channel", 0, 1)),
    "Deepgram": deepgram(unlabelled, [[*SAID[:2], SAID[3]], SAID[2:3]]),
}


@pytest.fixture
def side(saved):
    def side(content, **options):
        path = saved("call.json", content if isinstance(content, str | bytes) else json.dumps(content))
        return Side(np.zeros((32000, 2)), rate=8000, words=path, **options)

    return side


def heard(side):
    words = side.read_words(4)
    assert words.skipped == 0
    return list(zip(words.text, words.start, words.end, strict=True))


def said(*whom):
    return [word[:3] for word in SAID if word[3] in whom]


@pytest.mark.parametrize("maker", PLAIN)
def test_words(side, maker):
    assert heard(side(PLAIN[maker])) == said(0, 1)
    assert side(PLAIN[maker]).transcript().talker is None


@pytest.mark.parametrize(("layout", "key", "first", "second"), DIARISED)
def test_speakers(side, layout, key, first, second):
    content = layout(labelled(key, first, second))
    assert heard(side(content, talker=first)) == said(0)
    assert heard(side(content, talker=second)) == said(1)
    assert side(content, talker=second).kept_spans().tolist() == [[2, 2.5]]
    assert heard(side(content, talker="all")) == said(0, 1)
    with pytest.raises(InputError, match="several speakers"):
        heard(side(content))


@pytest.mark.parametrize("maker", STEREO)
def test_channels(side, maker):
    assert [heard(side(STEREO[maker], channel=channel)) for channel in "AB"] == [said(0), said(1)]
    with pytest.raises(InputError, match="has words on channels A and B: name the channel"):
        heard(side(STEREO[maker]))


def test_a_silent_channel_does_not_get_the_others_words(side):
    assert heard(side(deepgram(unlabelled, [SAID, []]), channel="B")) == []


def test_a_transcript_with_one_speaker_leaves_numbers_to_the_talkers_that_are_found(side):
    content = deepgram(labelled("speaker", 0, 0))
    assert [side(content, talker=number).found_talker for number in (0, 2)] == [None, 2]


def test_tokens_that_end_inside_a_character_and_tokens_of_a_noise(side):
    pieces = [b" caf\xc3", b"\xa9", b" [", b"BL", b"ANK", b"]", b" \xe4\xbd", b"\xa0", b"\xe5\xa5\xbd"]
    token = b'{"text": "%s", "offsets": {"from": %d, "to": %d}}'
    tokens = b",".join(token % (piece, 100 * at, 100 * at + 100) for at, piece in enumerate(pieces))
    words = side(b'{"transcription": [{"tokens": [%s]}]}' % tokens).read_words(4)
    assert (words.text, words.end.tolist(), words.skipped) == (("café", "你", "好"), [0.2, 0.8, 0.9], 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"chunks": [{"text": " hello there again", "timestamp": [0, 2]}]}, 'phrases; set return_timestamps="word"'),
        ({"transcription": [{"text": " hello there you", "offsets": {"from": 0, "to": 900}}]}, "run it with -ojf"),
        ({"results": [{"alternatives": [{"transcript": "hello"}]}]}, "set `enableWordTimeOffsets`"),
        ({"recognizedPhrases": [{"nBest": [{"lexical": "hello"}]}]}, "set `wordLevelTimestampsEnabled`"),
        ({"results": {name: {"transcript": google(unlabelled)} for name in "ab"}}, "holds no word times"),
        ({"words": [{"word": "a", "start": "soon", "end": 1}]}, "is no number"),
        ({"words": [{"word": "a", "start": [1], "end": 1}]}, "is no number"),
        ({"words": [{"word": word, "start": a * 1000, "end": b * 1000} for word, a, b, _ in SAID]}, "not in seconds"),
        ({"words": [{"text": "a", "start": at, "end": at + 1} for at in range(3)]}, "no usable times"),
    ],
)
def test_faults_are_named(side, content, message):
    with pytest.raises(InputError, match=f"call.json: .*{message}"):
        heard(side(content))


@pytest.mark.parametrize("content", [{"text": "", "segments": []}, [{"text": ""}], deepgram(unlabelled, [[]])])
def test_a_recogniser_may_hear_nothing(side, content):
    assert heard(side(content)) == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"call": 1, "result": "answered", "words": 120, "text": "rang back", "speaker": "Ann"}', False),
        ('{"segments": [{"start": 0, "end": 9, "kind": "hold"}], "results": [1]}', False),
        ('{"words": ["refund"], "channel": "web", "transcription": "pending"}', False),
        ("[]", False),
        ('{"segments": [{"text": "no times were asked for"}]}', True),
        ('{"segments": [{"words": [{"word": "cut', True),
        (json.dumps(VOSK), True),
    ],
)
def test_a_calls_metadata_is_no_transcript(saved, content, expected):
    assert holds_words(saved("call.json", content)) is expected
