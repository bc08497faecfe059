"""Files of word times or of plain text that are named after a recording."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.features import FEATURE_SUFFIXES
from kwfast.formats.plain_text import TEXT_SUFFIXES
from kwfast.formats.text import plain_name, plain_suffix
from kwfast.formats.word_times import WORD_SUFFIXES, holds_words


def word_files_beside(recordings: Iterable[Path]) -> dict[Path, list[Path]]:
    """For `NAME.wav`: `NAME.ctm`, `NAME.wav.json`, `NAME.wav.words.json` and the like, the preferred first."""
    recordings, named = list(recordings), defaultdict(list)
    for path in word_files_in({recording.parent for recording in recordings}):
        for stem in recording_stems(path):
            named[path.parent, stem].append(path)
    return {
        recording: [path for path in named[recording.parent, plain_name(recording.stem)] if describes(path, recording)]
        for recording in recordings
    }


def text_files_beside(recordings: Iterable[Path]) -> dict[Path, Path]:
    """For each `NAME.wav` that has one: `NAME.txt`, `NAME.wav.srt` or the like."""
    recordings = list(recordings)
    files = word_files_in({recording.parent for recording in recordings}, TEXT_SUFFIXES)
    named = {(path.parent, _stem(path)): path for path in reversed(files)}
    found = {
        each: named.get((each.parent, plain_name(each.name))) or named.get((each.parent, plain_name(each.stem)))
        for each in recordings
    }
    return {recording: path for recording, path in found.items() if path}


def word_files_in(folders: Iterable[Path], suffixes: Sequence[str] = WORD_SUFFIXES) -> list[Path]:
    files = (path for folder in filter(os.path.isdir, folders) for path in folder.glob("[!.]*"))
    return preferred_first(files, suffixes)


def preferred_first(files: Iterable[Path], suffixes: Sequence[str] = WORD_SUFFIXES) -> list[Path]:
    found = [path for path in files if plain_suffix(path) in suffixes]
    return sorted(found, key=lambda path: (suffixes.index(plain_suffix(path)), path))


def recording_stems(path: Path) -> set[str]:
    """The stems of the recordings that a file of word times may be named after."""
    name = _stem(path).removesuffix(".words")
    stem, dot, suffix = name.rpartition(".")
    has_suffix = (dot + suffix).lower() in (*AUDIO_SUFFIXES, *FEATURE_SUFFIXES)
    return {_stem(path), name, stem if has_suffix else name}


def describes(path: Path, recording: Path) -> bool:
    names = {
        plain_name(name).casefold() + ending for name in (recording.stem, recording.name) for ending in ("", ".words")
    }
    return _stem(path).casefold() in names and holds_words(path)


def _stem(path: Path) -> str:
    return plain_name(Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem)
