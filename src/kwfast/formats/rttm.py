"""NIST's RTTM: who speaks when."""

import math
from collections.abc import Iterable

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_text
from kwfast.formats.transcript import Transcript, Transcripts, recording_name

_MOST_BYTES = 2**26


def read_rttm(path: PathLike) -> Transcripts:
    """Each turn as a word without text. Lines of other types than SPEAKER are passed over."""
    turns: dict[tuple[str, str], list[tuple[float, float, str]]] = {}
    for number, line in enumerate(read_text(path, limit=_MOST_BYTES).split("\n"), 1):
        if (fields := line.split())[:1] != ["SPEAKER"]:
            continue
        try:
            start, length, talker = float(fields[3]), float(fields[4]), fields[7]
        except (IndexError, ValueError):
            start = length = math.nan
        if not (0 <= start < math.inf and 0 <= length < math.inf):
            raise InputError("expected SPEAKER, file, channel, start, duration, <NA>, <NA> and a name", path, number)
        turns.setdefault((fields[1], fields[2].lower()), []).append((start, start + length, talker))
    if not turns:
        raise InputError("has no SPEAKER lines", path)
    found = Transcripts(path)
    for (name, channel), rows in turns.items():
        starts, ends, talkers = zip(*rows, strict=True)
        texts = np.full(len(rows), "", object)
        found.add(name, channel, Transcript(texts, np.array(starts), np.array(ends), np.array(talkers, object), path))
    return found


def rttm_lines(recording: str, channel: str, turns: Iterable[tuple[float, float, str]]) -> list[str]:
    """For `(start, end, talker)`. The format has no room for spaces in names."""
    return [
        f"SPEAKER {recording_name(recording)} {channel} {start:.2f} {end - start:.2f} <NA> <NA> "
        f"{recording_name(talker)} <NA> <NA>"
        for start, end, talker in sorted(turns)
    ]
