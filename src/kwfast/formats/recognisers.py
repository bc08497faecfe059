"""The JSON of speech recognisers, read by the table in `recogniser_layouts`."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from kwfast.errors import InputError
from kwfast.formats.recogniser_layouts import AWS_SPEAKERS, LAYOUTS, PHRASE_TEXT, SPEAKER_KEYS, UNSET_AT_ZERO, Layout
from kwfast.formats.text import MISSING, PathLike, read_bytes, read_text, require_memory
from kwfast.formats.transcript import (
    MAX_TRANSCRIPT_BYTES,
    NAMELESS,
    Transcript,
    Transcripts,
    are_phrases,
    is_unspaced,
    talker_name,
)

MAX_VALUES = 4_000_000
_MOST_UNTIMED = 1_000_000  # words of phrases without times that are counted, so that memory holds them

_MAKERS = "Whisper, OpenAI, Transformers, whisper.cpp, Vosk, AWS, Google, Azure, Deepgram or AssemblyAI"
_NEXT_DOCUMENT = re.compile(r"[^\s,]")
_CONTROL_TOKEN = re.compile(r"\[_\w+\]|<\|.*\|>")


class _Place(NamedTuple):
    """A value, with the speaker and the channel (from 0) that it or anything around it names."""

    value: Any
    talker: str = ""
    channel: int = 0


class _Word(NamedTuple):
    text: str
    start: float | None
    end: float | None
    talker: str


def is_transcript(path: PathLike) -> bool:
    """Whether a JSON file is a recogniser's, with word times or without. Raises if it is not JSON."""
    documents = _documents(path)
    return bool(_maker(documents) or _untimed_layout(documents) or _is_silent(documents))


def read_json(path: PathLike) -> Transcript | Transcripts:
    """The words with their speakers; by channel if the recogniser heard more than the first."""
    documents = _documents(path)
    if (maker := _maker(documents)) is None:
        if layout := _untimed_layout(documents):
            raise InputError(f"has no word times; {layout.cure}", path)
        if not _is_silent(documents):
            raise InputError(f"holds no word times as {_MAKERS} write them", path)
        return Transcript.of([], path)
    try:
        channels = _words_by_channel(documents, maker)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"is laid out as by {maker}, but a time or a channel is no number: {error}", path) from error
    layout, words = LAYOUTS[maker], [word for words in channels.values() for word in words]
    if are_phrases([word.text for word in words]):
        raise InputError(f"has no word times, only those of phrases; {layout.cure}", path)
    if words and all(word.start is None or word.end is None for word in words):
        keys = " and ".join(f"`{paths.split()[0]}`" for paths in (layout.start, layout.end))
        raise InputError(f"has no usable times: no word has {keys}", path)
    if set(channels) == {0}:  # which may be a mix of all channels, or a copy of any
        return Transcript.of(channels[0], path)
    found = Transcripts(path)
    for channel, words in channels.items():
        found.add(NAMELESS, chr(ord("a") + channel), Transcript.of(words, path))
    return found


def _documents(path: PathLike) -> list[Any]:
    """One result, a list of them, or one after another, as a streaming recogniser gives them."""
    content = read_bytes(path, limit=MAX_TRANSCRIPT_BYTES)
    if (values := sum(map(content.count, b",[{"))) > MAX_VALUES:
        raise InputError(f"has more than the limit of {MAX_VALUES:,} values", path)
    require_memory(200 * values + 9 * len(content), path)
    # whisper.cpp writes each token's bytes, even if they end inside a character.
    is_bytes = b'"transcription"' in content and b'"tokens"' in content
    text = content.decode("utf-8-sig", "surrogateescape") if is_bytes else read_text(path)
    decoder = json.JSONDecoder(strict=False)  # Python's parser takes the NaN of a word that WhisperX could not align
    documents: list[Any] = []
    position = 0
    try:
        while (found := _NEXT_DOCUMENT.search(text, position)) or not position:
            document, position = decoder.raw_decode(text, found.start() if found else 0)
            if not isinstance(document, dict | list):
                raise json.JSONDecodeError("Expecting an object or a list", text, position)
            documents += document if isinstance(document, list) else [document]
    except json.JSONDecodeError as error:
        raise InputError(f"is not JSON: {error.msg}", path, error.lineno) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not JSON that can be read: {error}", path) from error
    return [document for document in documents if document and isinstance(document, dict)]


@cache
def _steps(paths: str) -> list[list[Any]]:
    return [[int(step) if step.isdigit() else step for step in path.split(".") if step] for path in paths.split()]


def _field(value: Any, paths: str) -> Any:
    """What lies at the first of these paths that leads anywhere."""
    for steps in _steps(paths):
        found = value
        for step in steps:
            found = _child(found, step)
        if found is not None:
            return found
    return None


def _child(value: Any, step: str | int) -> Any:
    if isinstance(value, dict):
        return next(iter(value.values())) if step == "?" and len(value) == 1 else value.get(step)
    return value[step] if isinstance(value, list) and isinstance(step, int) and step < len(value) else None


def _values(values: list[Any], paths: str) -> Iterator[Any]:
    """Everything at these paths."""
    for steps in _steps(paths):
        found = values
        for step in steps:
            if step in ("*", "#"):
                found = [item for value in found if isinstance(value, list) for item in value]
            else:
                found = [child for value in found if (child := _child(value, step)) is not None]
        yield from found


def _places(place: _Place, steps: list[Any], layout: Layout) -> Iterator[_Place]:
    """The objects at a path, with what they inherit on the way."""
    value, talker, channel = place
    if isinstance(value, dict):
        for key in SPEAKER_KEYS:
            label = value.get(key)
            if isinstance(label, str | int) and label not in ("", 0 if key in UNSET_AT_ZERO else ""):
                talker = talker_name(label)
                break
        if (number := _field(value, layout.channel)) is not None:
            channel = max(0, int(str(number).removeprefix("ch_")) - layout.first_channel)
        if not steps:
            yield _Place(value, talker, channel)
    if steps and steps[0] in ("*", "#"):
        for position, item in enumerate(value if isinstance(value, list) else ()):
            yield from _places(_Place(item, talker, position if steps[0] == "#" else channel), steps[1:], layout)
    elif steps and (child := _child(value, steps[0])) is not None:
        yield from _places(_Place(child, talker, channel), steps[1:], layout)


def _maker(documents: list[Any]) -> str | None:
    for maker, layout in LAYOUTS.items():
        words = list(_values(list(_values(documents, layout.phrases)), layout.words))
        if layout.has_whole_times and any(isinstance(time, float) and time % 1 for time in _values(words, "start end")):
            continue
        if any(isinstance(_field(word, layout.text), str) and layout.mark in ("", *word) for word in words):
            return maker
    return None


def _untimed_layout(documents: list[Any]) -> Layout | None:
    """A layout whose phrases have text. Text at the very top could be any note."""
    for layout in LAYOUTS.values():
        phrases = () if layout.mark or layout.phrases.startswith(".") else _values(documents, layout.phrases)
        if any(isinstance(text := _field(phrase, PHRASE_TEXT), str) and text.strip() for phrase in phrases):
            return layout
    return None


def _is_silent(documents: list[Any]) -> bool:
    """Whether a recogniser heard nothing."""
    lists = "segments segments.*.words words chunks transcription phrases recognizedPhrases results.items"
    if [] in _values(documents, f"{lists} results.channels.*.alternatives.0.words"):
        return True
    return {"text": ""} in documents and not any(_values(documents, "text"))


def _words_by_channel(documents: list[Any], maker: str) -> dict[int, list[_Word]]:
    layout = LAYOUTS[maker]
    listed = {_field(item, "start_time"): _field(item, "speaker_label") for item in _values(documents, AWS_SPEAKERS)}
    channels: dict[int, list[_Word]] = defaultdict(list)
    for document in documents:
        for phrase in (each for steps in _steps(layout.phrases) for each in _places(_Place(document), steps, layout)):
            places = list(_places(phrase, _steps(layout.words)[0], layout))
            if not places:  # its channel exists all the same, and its words count as skipped
                untimed = "" if layout.has_tokens else str(_field(phrase.value, PHRASE_TEXT) or "")
                room = max(0, _MOST_UNTIMED - len(words := channels[phrase.channel]))
                words += [_Word(text, None, None, phrase.talker) for text in untimed.split(maxsplit=room)[:room]]
            for position, (value, talker, channel) in enumerate(places):
                text = str(written) if (written := _field(value, layout.text)) is not None else "<unk>"
                word = _Word(text, *_times(value, layout), talker or talker_name(listed.get(value.get("start_time"))))
                words = channels[channel]
                if position and words and text.startswith(("-", "'")) and words[-1].text.startswith(" "):
                    word = _joined(words.pop(), word)  # " Uh", "-huh"
                words.append(word)
    if max(channels) >= 26:
        raise ValueError(f"the channel {max(channels)}")
    if layout.has_tokens:
        return {channel: _whole_words(tokens) for channel, tokens in channels.items()}
    return {channel: _without_repeats(words) if maker == "Google" else words for channel, words in channels.items()}


def _times(word: dict[str, Any], layout: Layout) -> tuple[float | None, float | None]:
    start, end = _field(word, layout.start), _field(word, layout.end)
    if start is None and end is not None and layout is LAYOUTS["Google"]:
        start = 0  # it leaves a zero out
    start, end = (None if time is None else _number(time) for time in (start, end))
    if layout.end_is_duration and end is not None:
        end = None if start is None else start + end
    return start and start / layout.per_second, end and end / layout.per_second


def _number(time: Any) -> float:
    """Google writes "1.200s", or seconds and nanoseconds apart."""
    if isinstance(time, dict):
        return float(time.get("seconds", 0)) + float(time.get("nanos", 0)) / 1e9
    if isinstance(time, str):
        return math.nan if time.lower() in ("", *MISSING) else float(time.removesuffix("s"))
    return float(time)


def _joined(word: _Word, piece: _Word) -> _Word:
    """Punctuation aligns with the pause after a word, so it does not lengthen it."""
    is_spoken = piece.end is not None and (any(map(str.isalnum, piece.text)) or not piece.text.isascii())
    return word._replace(text=word.text + piece.text, end=piece.end if is_spoken else word.end)


def _whole_words(tokens: list[_Word]) -> list[_Word]:
    """In a script without spaces, a word is the fewest tokens that make whole characters."""
    pieces: list[_Word] = []
    is_cut = False  # inside a character
    for token in tokens:
        if token.text and not _CONTROL_TOKEN.fullmatch(token.text):
            piece = _joined(pieces.pop(), token) if is_cut and len(pieces[-1].text) < 32 else token
            text = re.sub("[\udc80-\udcff]+", _as_utf8, piece.text)
            pieces.append(piece._replace(text=text))
            is_cut = "\udc80" <= text[-1] <= "\udcff"
    has_spaces = any(piece.text[0].isspace() for piece in pieces)
    words: list[_Word] = []
    for piece in pieces:
        continues = has_spaces and words and not (piece.text[0].isspace() or is_unspaced(piece.text[0]))
        words.append(_joined(words.pop(), piece) if continues and len(words[-1].text) < 200 else piece)
    return words


def _as_utf8(match: re.Match[str]) -> str:
    return match[0].encode(errors="surrogateescape").decode(errors="surrogateescape")


def _without_repeats(words: list[_Word]) -> list[_Word]:
    """Google's v1 gives every word a second time to name its speaker."""
    named = {word[:3] for word in words if word.talker}
    return [word for word in words if word.talker or word[:3] not in named]
