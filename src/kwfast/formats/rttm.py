"""NIST's RTTM: who speaks when, and sometimes what they say."""

import math
from collections.abc import Iterable

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, plain_name, read_lines
from kwfast.formats.transcript import (
    MAX_TRANSCRIPT_BYTES,
    Transcript,
    Transcripts,
    channel_label,
    recording_name,
    talker_name,
)

MAX_LINES = 1_000_000
TURNS, WORDS = "SPEAKER", "LEXEME"  # types of line


def read_rttm(path: PathLike, kind: str = TURNS) -> Transcripts:
    """The lines of one type. A turn is a word without text."""
    found = Transcripts(path)
    rows: dict[tuple[str, str], list[tuple[str, float, float, str]]] = {}
    for number, line in read_lines(path, limit=MAX_TRANSCRIPT_BYTES, most=MAX_LINES):
        if (fields := line.split())[0].upper() != kind:
            continue
        try:
            start, length = (float(time.replace(",", ".")) for time in fields[3:5])
            # Some tools leave the spaces in a name, which then runs up to the two last fields.
            talker = "_".join(fields[7:-2]) if len(fields) > 10 and fields[-2:] == ["<NA>", "<NA>"] else fields[7]
        except (IndexError, ValueError):
            start = length = math.nan
        if not (0 <= start < math.inf and 0 <= length < math.inf):
            raise InputError(f"expected {kind}, file, channel, start, duration, <NA>, <NA> and a name", path, number)
        word, talker = ("", plain_name(talker)) if kind == TURNS else (fields[5], talker_name(talker))
        rows.setdefault((found.key(fields[1]), channel_label(fields[2])), []).append(
            (word, start, start + length, talker)
        )
    for (name, channel), words in rows.items():
        found.add(name, channel, Transcript.of(words, path))
    return found


def rttm_lines(recording: str, channel: str, turns: Iterable[tuple[float, float, str]]) -> list[str]:
    """For `(start, end, talker)`. The format has no room for spaces in names."""
    return [
        f"SPEAKER {recording_name(recording)} {channel} {start:.2f} {end - start:.2f} <NA> <NA> "
        f"{recording_name(talker)} <NA> <NA>"
        for start, end, talker in sorted(turns)
    ]
