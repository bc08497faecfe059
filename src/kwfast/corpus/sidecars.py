"""Files of word times that are named after a recording."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.features import FEATURE_SUFFIXES
from kwfast.formats.text import plain_name, plain_suffix
from kwfast.formats.word_times import WORD_SUFFIXES, holds_words


def word_files_beside(recordings: Iterable[Path]) -> dict[Path, list[Path]]:
    """For `NAME.wav`: `NAME.ctm`, `NAME.wav.json`, `NAME.wav.words.json` and the like, the preferred first."""
    recordings, named = list(recordings), defaultdict(list)
    for path in word_files_in({recording.parent for recording in recordings}):
        named[path.parent, recording_described(path)[0]].append(path)
    return {
        recording: [path for path in named[recording.parent, plain_name(recording.stem)] if describes(path, recording)]
        for recording in recordings
    }


def word_files_in(folders: Iterable[Path]) -> list[Path]:
    return preferred_first(path for folder in filter(os.path.isdir, folders) for path in folder.glob("[!.]*"))


def preferred_first(files: Iterable[Path]) -> list[Path]:
    found = [path for path in files if plain_suffix(path) in WORD_SUFFIXES]
    return sorted(found, key=lambda path: (WORD_SUFFIXES.index(plain_suffix(path)), path))


def recording_described(path: Path) -> tuple[str, str]:
    """The stem of the recording that a file of word times is named for, and its suffix if that is in the name."""
    name = Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
    stem, suffix = os.path.splitext(name.removesuffix(".words"))  # noqa: PTH122
    if suffix.lower() in AUDIO_SUFFIXES or suffix.lower() in FEATURE_SUFFIXES:
        return plain_name(stem), suffix.lower()
    return plain_name(stem + suffix), ""


def describes(path: Path, recording: Path) -> bool:
    return recording_described(path)[1] in ("", recording.suffix.lower()) and holds_words(path)
