"""A Kaldi data directory, or a folder of them named for their sets."""

import math
import os
from contextlib import suppress
from pathlib import Path

from kwfast.corpus.sources.draft import Draft, composed, set_named
from kwfast.errors import InputError
from kwfast.formats.audio import channel_index, read_header
from kwfast.formats.kaldi import read_list, read_wav_scp


def read_kaldi(source: Path, directories: list[Path]) -> Draft:
    """Every utterance is a side."""
    draft = Draft()
    for directory in directories:
        _add_directory(draft, directory, "" if directory == source else set_named(directory.name))
    for directory in dict.fromkeys([source, *directories]):
        draft.word_files += [path for path in sorted(directory.glob("*ctm")) if path.is_file()]
        if (directory / "trials").is_file():
            draft.add_trials(directory / "trials")
    return draft


def _add_directory(draft: Draft, directory: Path, set_name: str) -> None:
    def optional(name: str, layout: str) -> dict[str, list[str]]:
        lines = read_list(directory / name, layout) if (directory / name).exists() else ()
        return {fields[0]: fields[1:] for _, fields in lines}

    speakers = {fields[0]: fields[1] for _, fields in read_list(directory / "utt2spk", "utterance speaker")}
    genders = optional("spk2gender", "speaker gender")
    originals = optional("reco2file_and_channel", "recording file channel")
    recordings = {}
    for name, (file, channel) in read_wav_scp(directory / "wav.scp").items():
        path = _located(file, directory)
        with suppress(InputError):  # the check names a file that cannot be read
            if channel is None and name in originals and read_header(path).channels > 1:
                channel = originals[name][1]
        recordings[name] = str(path), channel

    segments = _segments(directory / "segments", recordings) if (directory / "segments").exists() else None
    for utterance, (name, start, end) in (segments or {name: (name, None, None) for name in recordings}).items():
        if utterance not in speakers:
            raise InputError(f"gives no speaker for {utterance!r}", directory / "utt2spk")
        (audio, channel), speaker, side_id = recordings[name], speakers[utterance], composed(utterance)
        cells = {"channel": channel, "start": start, "end": end, "gender": genders.get(speaker, [""])[0]}
        draft.add(side_id, directory, audio=audio, speaker=composed(speaker), set=set_name, **cells)
        draft.aliases[side_id] = [(name, None)]
        if name in originals:
            draft.aliases[side_id].append((originals[name][0], channel_index(originals[name][1])))


def _segments(path: Path, recordings: dict) -> dict[str, tuple[str, float | None, float | None]]:
    segments: dict[str, tuple[str, float | None, float | None]] = {}
    for number, (utterance, name, *times) in read_list(path, "utterance recording start end"):
        if name not in recordings:
            raise InputError(f"the recording {name!r} is not in wav.scp", path, number)
        try:
            start, end = map(float, times)
        except ValueError:
            start = end = math.nan
        if not 0 <= start < (math.inf if end == -1 else end):
            raise InputError("needs seconds with 0 <= start < end, or an end of -1 for the file's end", path, number)
        segments[utterance] = name, start or None, None if end == -1 else end
    return segments


def _located(file: str, directory: Path) -> Path:
    """Kaldi's paths start from the folder in which its recipe runs: one above the directory, or the current one."""
    places = [folder / file for folder in (directory, *directory.parents, Path.cwd())]
    return next(filter(os.path.exists, places), places[-1])
