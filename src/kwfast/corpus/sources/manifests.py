"""Sources that NeMo's or lhotse's manifests describe."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from kwfast.corpus.side import ARGUMENTS
from kwfast.corpus.sources.draft import Draft, found_near, set_named, text_cell
from kwfast.errors import InputError
from kwfast.formats.audio import read_header
from kwfast.formats.kaldi import file_read_by
from kwfast.formats.manifests import AlignedItem, Cut, NemoUtterance, Recording, Supervision, read_manifest
from kwfast.formats.tables import column_name
from kwfast.formats.text import plain_name

_NO_SPEAKER = ("infer", "UNK")  # NeMo's labels for a recording that is yet to be recognised
_NOT_INFORMATION = {*ARGUMENTS, *NemoUtterance.__struct_fields__, "side", "id", "use"}
_SHORT_OF_END, _PAST_END = 0.01, 0.5  # seconds by which a rounded duration still means the end of the file


@dataclass
class _Part:
    """A side before it has an id of its own."""

    name: str
    manifest: Path
    audio: Path
    start: float
    end: float | None
    cells: dict[str, Any]
    words: list[tuple[str, float, float]] = field(default_factory=list)
    recording: str | None = None


def read_manifests(kinds: Mapping[Path, str]) -> Draft:
    """Every utterance or supervision is a side. A manifest's name may give its set."""
    draft, parts = Draft(lists=set(kinds)), list[_Part]()
    of_kind = {kind: [path for path in kinds if kinds[path] == kind] for kind in set(kinds.values())}
    for path in of_kind.get("nemo", []):
        parts += _nemo_parts(path, draft)
    for path in of_kind.get("cuts", []):
        parts += _cut_parts(path, draft)
    if "cuts" in of_kind:  # they are made from the other two kinds
        draft.lists -= {*of_kind.get("recordings", []), *of_kind.get("supervisions", [])}
    else:
        parts += _supervised_parts(of_kind.get("recordings", []), of_kind.get("supervisions", []), draft)
    _name_apart(parts)
    for part in parts:
        cells = {"audio": str(part.audio), "start": part.start or None, "end": _end(part), **part.cells}
        side_id, set_name = plain_name(part.name), cells.pop("set", None) or set_named(part.manifest.name)
        draft.add_again(side_id, part.manifest, set_named(str(set_name)) or set_name, cells)
        if part.words:
            draft.words[side_id] = part.words
        if part.recording:
            draft.aliases[side_id] = [(part.recording, None)]
    draft.drop_sets_that_share_speakers()
    return draft


def _nemo_parts(path: Path, draft: Draft) -> Iterator[_Part]:
    for each, written in read_manifest(path, NemoUtterance):
        audio, start = found_near(each.audio_filepath, path.parent), each.offset or 0
        names = [name for name in (each.speaker, each.speaker_id, each.label) if name not in (None, *_NO_SPEAKER)]
        cells = {"language": each.lang, **_information(written), "speaker": _text(next(iter(names), None))}
        cells["text"] = text_cell(written.get("text"))
        if str(each.channel_selector).isdecimal():
            cells["channel"] = str(int(str(each.channel_selector)) + 1)
        if each.ctm_filepath:
            cells["words"] = str(found_near(each.ctm_filepath, path.parent))
        if each.rttm_filepath:
            draft.leave_out("speaker turns, which a corpus does not hold", [each.rttm_filepath])
        yield _Part(audio.stem, path, audio, start, start + each.duration if each.duration else None, cells)


def _supervised_parts(recording_paths: list[Path], supervision_paths: list[Path], draft: Draft) -> Iterator[_Part]:
    recordings = {each.id: each for path in recording_paths for each, _ in read_manifest(path, Recording)}
    if recordings and not supervision_paths:
        raise InputError("names no speakers: put lhotse's supervisions beside it", recording_paths[0])
    used = set()
    for path in supervision_paths:
        for each, _ in read_manifest(path, Supervision):
            if each.recording_id not in recordings:
                raise InputError(f"the recording {each.recording_id!r} is in no manifest of recordings beside it", path)
            used.add(each.recording_id)
            end = each.start + each.duration
            yield from _lhotse_part(path, recordings[each.recording_id], each, max(0, each.start), end, draft)
    draft.leave_out("recordings with no supervision", [name for name in recordings if name not in used])


def _cut_parts(path: Path, draft: Draft) -> Iterator[_Part]:
    for cut, _ in read_manifest(path, Cut):
        if cut.recording is None:
            draft.leave_out("cuts that are mixed, padded or without a recording", [cut.id])
            continue
        for each in cut.supervisions or [Supervision(cut.id, cut.recording.id, 0, cut.duration, cut.channel)]:
            start, end = max(0, each.start), min(cut.duration, each.start + each.duration)
            yield from _lhotse_part(path, cut.recording, each, cut.start + start, cut.start + end, draft)


def _lhotse_part(
    path: Path, recording: Recording, said: Supervision, start: float, end: float, draft: Draft
) -> Iterator[_Part]:
    """The side of a supervision, unless it has to be left out."""
    channels = [said.channel] if isinstance(said.channel, int) else said.channel
    source = next((each for each in recording.sources if channels[:1] and channels[0] in each.channels), None)
    if source is None:
        raise InputError(f"the recording {recording.id!r} lacks the channel of {said.id!r}", path)
    read = file_read_by(source.source) if source.type == "command" else None
    if any(each.get("name") != "Resample" for each in recording.transforms or ()):
        draft.leave_out("copies whose audio lhotse alters as it reads", [said.id])
    elif source.type != "file" and not read:
        draft.leave_out("utterances whose audio is a URL, a command or an archive, and no file", [said.id])
    elif end <= start:
        draft.leave_out("utterances of no length", [said.id])
    else:
        file, channel = read or (source.source, None)
        if len(source.channels) > 1 and len({*channels} & {*source.channels}) == 1:
            channel = str(source.channels.index(channels[0]) + 1)
        known = {"speaker": _text(said.speaker), "gender": said.gender, "language": said.language, "channel": channel}
        cells = _information(said.custom or {}) | {name: value for name, value in known.items() if value}
        cells["text"] = text_cell(said.text)
        words = list(_aligned_words(path, said, start, end))
        yield _Part(str(said.id), path, found_near(file, path.parent), start, end, cells, words, str(recording.id))


def _aligned_words(path: Path, said: Supervision, start: float, end: float) -> Iterator[tuple[str, float, float]]:
    """With times from the side's start."""
    for item in (said.alignment or {}).get("word", []):
        try:  # before version 1.8 an item was an object
            word = msgspec.convert([*item.values()], AlignedItem) if isinstance(item, dict) else item
        except msgspec.ValidationError as error:
            raise InputError(f"the alignment of {said.id!r}: {error}", path) from None
        if word.symbol.strip() and start <= word.start + word.duration / 2 < end:
            yield word.symbol, max(word.start, start) - start, min(word.start + word.duration, end) - start


def _information(fields: Mapping[str, Any]) -> dict[str, Any]:
    named = {column_name(name): value for name, value in fields.items() if isinstance(value, str | int | float)}
    return {name: _text(value) for name, value in named.items() if name and name not in _NOT_INFORMATION}


def _text(value: object) -> str | None:
    return None if value is None else plain_name(str(value))


def _name_apart(parts: list[_Part]) -> None:
    """Where names are not enough, add the files' folders; and then, for one file's parts, their times or channels."""
    if len({part.name for part in parts}) < len({(part.name, part.audio) for part in parts}):
        root = os.path.commonpath([part.audio.parent for part in parts])
        for part in parts:
            part.name = (part.audio.parent.relative_to(root) / part.name).as_posix()
    for ending in (lambda part: f"{part.start:.2f}-{part.end or 0:.2f}", lambda part: part.cells.get("channel") or "1"):
        counts = Counter(name for name, _ in {(part.name, ending(part)) for part in parts})
        for part in parts:
            part.name += f"_{ending(part)}" * (counts[part.name] > 1)


def _end(part: _Part) -> float | None:
    with suppress(InputError):  # the check names a file that cannot be read
        header = read_header(part.audio)
        if part.end and -_SHORT_OF_END < part.end - header.frames / header.rate <= _PAST_END:
            return None
    return part.end and round(part.end, 6)
