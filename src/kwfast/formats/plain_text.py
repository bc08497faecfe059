"""What was said, without word times: a string, a .txt or .lab file, or the cues of SRT or WebVTT subtitles."""

import html
import re
from typing import NamedTuple

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, plain_suffix, read_text

TEXT_SUFFIXES = (".lab", ".txt", ".srt", ".vtt")  # in order of preference
MAX_TEXT_BYTES = 2**23  # about 150 hours of speech

_CLOCK = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2}(?:[.,]\d{1,6})?)"
_TIMING = re.compile(rf"^[ \t]*{_CLOCK} *--> *{_CLOCK}.*\n?", re.MULTILINE)
_MARKUP = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_LABEL_TIMES = re.compile(r"^ *[\d.]+[ \t]+[\d.]+[ \t]+(?=[^\s\d])", re.MULTILINE)  # HTK's, or Audacity's


class Cue(NamedTuple):
    text: str
    middle: float | None = None  # seconds into the recording


def names_text_file(text: str) -> bool:
    """Whether a string is a file's name, and not the words themselves."""
    return text.lower().removesuffix(".gz").endswith(TEXT_SUFFIXES) and "\n" not in text


def read_cues(path: PathLike) -> list[Cue]:
    """Subtitles are known by their content. Any other text is one cue, without a time."""
    text = read_text(path, limit=MAX_TEXT_BYTES)
    if timings := list(_TIMING.finditer(text)):
        return _subtitles(text, timings)
    if plain_suffix(path) in (".srt", ".vtt") and text.strip() not in ("", "WEBVTT"):
        raise InputError("has no cue that starts with its times, as in 00:00:01,000 --> 00:00:03,500", path)
    return [Cue(_LABEL_TIMES.sub("", text) if _LABEL_TIMES.match(text) else text)]


def _subtitles(text: str, timings: list[re.Match[str]]) -> list[Cue]:
    cues, shown = [], list[str]()
    for timing, end in zip(timings, [*(each.start() for each in timings[1:]), len(text)], strict=True):
        body = re.sub(r"\n\d+[ \t]*\n\Z", "\n", text[timing.end() : end]).partition("\n\n")[0]  # less the next number
        lines = [line for each in body.split("\n") if (line := html.unescape(_MARKUP.sub("", each)).strip())]
        clocks = [float((part or "0").replace(",", ".")) for part in timing.groups()]
        start, stop = (3600 * hours + 60 * minutes + seconds for hours, minutes, seconds in (clocks[:3], clocks[3:]))
        # Rolling captions show a line again above the next one, or for a moment alone.
        is_rolled = lines[:1] == shown[-1:] and (len(lines) > 1 or stop - start < 0.1)
        cues.append(Cue(" ".join(lines[is_rolled:]), (start + stop) / 2))
        shown = lines or shown
    return cues
