"""The JSON of Whisper, whisper-timestamped and WhisperX."""

import json

import msgspec

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_text
from kwfast.formats.transcript import MAX_TRANSCRIPT_BYTES, Transcript


class _Word(msgspec.Struct):
    word: str | None = None
    text: str | None = None  # whisper-timestamped's name for it
    start: float | None = None
    end: float | None = None
    speaker: str | int | None = None


class _Segment(msgspec.Struct):
    text: str | None = None
    words: list[_Word] | None = None
    speaker: str | int | None = None


class _Document(msgspec.Struct):
    segments: list[_Segment]


def read_whisper(path: PathLike) -> Transcript:
    """The words of `segments[].words[]`, with their speakers where the transcript is diarised."""
    text = read_text(path, limit=MAX_TRANSCRIPT_BYTES)
    try:  # Python's parser takes the NaN that WhisperX writes for a word that it could not align
        segments = msgspec.convert(json.loads(text), _Document, strict=False).segments
    except json.JSONDecodeError as error:
        raise InputError(f"is not JSON: {error.msg}", path, error.lineno) from error
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise InputError(f"is not Whisper's JSON, with `segments[].words[]`: {error}", path) from error
    if segments and all(segment.words is None for segment in segments):
        raise InputError("has no word times; run Whisper with `--word_timestamps True`", path)

    words: list[tuple[str, float | None, float | None]] = []
    talkers = []
    for segment in segments:
        untimed = [_Word(text=each) for each in (segment.text or "").split()]
        for place, word in enumerate(segment.words or untimed):
            written = word.word or word.text or "<unk>"
            if place and written.startswith(("-", "'")) and words[-1][0].startswith(" "):  # " Uh", "-huh"
                words[-1] = (words[-1][0] + written, words[-1][1], word.end)
            else:
                speaker = segment.speaker if word.speaker is None else word.speaker
                words.append((written, word.start, word.end))
                talkers.append("" if speaker is None else str(speaker))
    return Transcript.of(words, path, talkers)
