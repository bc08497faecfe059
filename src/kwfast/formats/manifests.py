"""NeMo's and lhotse's manifests: JSON records, one to a line or all in an array."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

import msgspec

from kwfast.errors import InputError
from kwfast.formats.text import MAX_LINES, PathLike, read_text, require_memory

MAX_MANIFEST_BYTES = 2**29

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Name = str | int
Record = TypeVar("Record")

_BETWEEN_RECORDS = re.compile(r"[\s\[\],\ufeff]*")
_KINDS = {  # the fields that tell each kind of record
    "nemo": {"audio_filepath"},
    "recordings": {"id", "sources", "sampling_rate"},
    "supervisions": {"id", "recording_id", "start", "duration"},
    "cuts": {"id", "type", "supervisions"},
    "mixed cuts": {"id", "type", "tracks"},
}


class NemoUtterance(msgspec.Struct):
    audio_filepath: str
    offset: Seconds | None = None
    duration: Seconds | None = None
    label: Name | None = None
    speaker: Name | None = None
    speaker_id: Name | None = None
    lang: str | None = None
    channel_selector: Name | None = None  # a channel from 0, or "average"
    ctm_filepath: str | None = None
    rttm_filepath: str | None = None


class AudioSource(msgspec.Struct):
    type: str
    channels: list[int]
    source: str


class Recording(msgspec.Struct):
    id: Name
    sources: list[AudioSource]
    transforms: list[dict[str, Any]] | None = None


class AlignedItem(msgspec.Struct, array_like=True):
    symbol: str
    start: float  # from the recording's start, even within a cut
    duration: float


class Supervision(msgspec.Struct):
    id: Name
    recording_id: Name
    start: Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]  # within a cut, from the cut's start
    duration: Seconds
    channel: int | list[int] = 0
    speaker: Name | None = None
    text: str | None = None
    gender: str | None = None
    language: str | None = None
    custom: dict[str, Any] | None = None
    alignment: dict[str, list[AlignedItem | dict[str, Any]]] | None = None


class Cut(msgspec.Struct):
    """A mixed cut, a padding cut and a cut of features alone have no recording."""

    id: Name
    start: Seconds = 0
    duration: Seconds = 0
    channel: int | list[int] = 0
    supervisions: list[Supervision] = []
    recording: Recording | None = None


def manifest_kind(path: PathLike) -> str | None:
    """By the first record: "nemo", or lhotse's "recordings", "supervisions" or "cuts". None for other JSON."""
    _, first = next(read_records(path), (0, {}))
    return next((kind.split()[-1] for kind, fields in _KINDS.items() if fields <= first.keys()), None)


def read_records(path: PathLike) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record, and the line that it starts on."""
    text = read_text(path, limit=MAX_MANIFEST_BYTES)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"has more than the limit of {MAX_LINES:,} lines", path)
    require_memory(2 * len(text) + 100 * text.count(",") + 2000 * text.count("}\n"), path)
    decode, line, start, end = json.JSONDecoder().raw_decode, 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            record, end = decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"is not JSON: {getattr(error, 'msg', 'it is too deep or long')}", path, line) from None
        if not isinstance(record, dict):
            raise InputError("each record of a manifest must be a JSON object", path, line)
        yield line, record


def read_manifest(path: PathLike, kind: type[Record]) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Each record as a `kind`, and as written."""
    for line, record in read_records(path):
        filled = {name: value for name, value in record.items() if value != ""}
        try:
            yield msgspec.convert(filled, kind, strict=False), filled
        except msgspec.ValidationError as error:
            raise InputError(str(error), path, line) from None
