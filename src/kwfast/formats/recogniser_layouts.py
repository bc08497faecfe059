"""Where each speech recogniser's JSON keeps its words.

A path is keys and list positions, joined by dots. `*` is each item of a list, `#` is each item with its position as
the channel, and `?` is the only value of an object. Spaces part alternatives.
"""

from typing import NamedTuple


class Layout(NamedTuple):
    phrases: str  # paths from the top; "." is the top itself
    words: str  # a path from a phrase
    text: str = "word text"  # paths from a word
    start: str = "start"
    end: str = "end"
    per_second: int = 1  # of its unit of time
    end_is_duration: bool = False
    channel: str = ""  # keys of a word or of anything that holds it
    first_channel: int = 0
    mark: str = ""  # a key of a word, which tells this layout from a later one
    has_whole_times: bool = False  # which tells milliseconds from a later layout's seconds
    has_tokens: bool = False  # parts of words, of which the first starts with a space
    cure: str = "ask the recogniser for them"  # for a file without word times


_GOOGLE_RESULTS = " ".join(
    f"{operation}{batch}results.*.alternatives.0"
    for operation in ("", "response.")
    for batch in ("", "results.?.transcript.", "results.?.inlineResult.transcript.")
)
_WHISPER_CPP = Layout("transcription.*", "tokens.*", "text", "offsets.from", "offsets.to", 1000, has_tokens=True)
_ASSEMBLY_AI = Layout(".", "words.*", "text", per_second=1000, channel="channel", first_channel=1, has_whole_times=True)
_AWS = Layout("results", "items.*", "alternatives.0.content", "start_time", "end_time", channel="channel_label")
_AZURE = Layout(
    "recognizedPhrases.*.nBest.0",
    "words.*",
    "word displayText",
    "offsetInTicks",
    "durationInTicks",
    10_000_000,
    end_is_duration=True,
    channel="channel",
    cure="set `wordLevelTimestampsEnabled`",
)

# The first that finds a word is taken.
LAYOUTS = {
    "whisper.cpp's server": Layout("segments.*", "words.*", mark="t_dtw", has_tokens=True),
    "Whisper": Layout("segments.*", "words.*", cure="run Whisper with `--word_timestamps True`"),  # and its offspring
    "AssemblyAI": _ASSEMBLY_AI,
    "OpenAI": Layout(".", "words.*"),
    "AssemblyAI's utterances": _ASSEMBLY_AI._replace(phrases="utterances.*"),
    "Transformers": Layout(".", "chunks.*", "text", "timestamp.0", "timestamp.1", cure='set return_timestamps="word"'),
    "whisper.cpp": _WHISPER_CPP,
    "whisper.cpp without tokens": _WHISPER_CPP._replace(phrases=".", words="transcription.*", cure="run it with -ojf"),
    "Vosk": Layout(". alternatives.0", "result.*"),
    "vosk-transcriber": Layout("monologues.*", "terms.*"),
    "AWS, by channel": _AWS._replace(phrases="results.channel_labels.channels.*"),
    "AWS": _AWS,
    "Google": Layout(
        _GOOGLE_RESULTS,
        "words.*",
        "word",
        "startTime startOffset start_time start_offset",
        "endTime endOffset end_time end_offset",
        channel="channelTag channel_tag",
        first_channel=1,
        cure="set `enableWordTimeOffsets`",
    ),
    "Azure, batch": _AZURE,
    "Azure, batch, as displayed": _AZURE._replace(words="displayWords.*"),
    "Azure, fast": _AZURE._replace(
        phrases="phrases.*", text="text", start="offsetMilliseconds", end="durationMilliseconds", per_second=1000
    ),
    "Azure's SDK": Layout(
        "NBest.0", "Words.*", "Word", "Offset", "Duration", 10_000_000, end_is_duration=True, channel="Channel"
    ),
    "Deepgram": Layout("results.channels.#.alternatives.0", "words.*", "word"),
    "a list of words": Layout(".", ".", "word", mark="start"),
}

UNSET_AT_ZERO = ("speakerTag", "speaker_tag")
SPEAKER_KEYS = ("speaker", "speaker_label", "speakerLabel", "speaker_id", "SpeakerId", *UNSET_AT_ZERO)
PHRASE_TEXT = "text transcript lexical Lexical"
AWS_SPEAKERS = "results.speaker_labels.segments.*.items.*"  # older files name speakers only here
