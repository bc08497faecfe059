"""Finding the files of word times that are named as recordings are."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from kwfast.corpus.sources.draft import Draft, files_under
from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.features import FEATURE_SUFFIXES
from kwfast.formats.text import plain_name, plain_suffix
from kwfast.formats.word_times import WORD_SUFFIXES, holds_words


def word_files_beside(recordings: Iterable[Path]) -> dict[Path, list[Path]]:
    """For `NAME.wav`: `NAME.ctm`, `NAME.wav.json`, `NAME.wav.words.json` and the like, the preferred first."""
    recordings, named = list(recordings), defaultdict(list)
    for path in _candidates({recording.parent for recording in recordings}):
        named[path.parent, _described(path)[0]].append(path)
    return {
        recording: [path for path in named[recording.parent, plain_name(recording.stem)] if _fits(path, recording)]
        for recording in recordings
    }


def find_word_files(draft: Draft, source: Path, words: Path | None) -> None:
    """Give sides the files of word times that are named as their recordings are, and note the files for many sides.

    They are sought in `words`, a file or a folder, or else beside the recordings and at the top of the source.
    """
    if words and not words.is_dir():
        draft.word_files.insert(0, words)
        return
    recordings = {
        side_id: Path(row.get("audio") or row.get("features") or "none") for side_id, row in draft.rows.items()
    }
    files = _preferred_first(files_under(words)) if words else _candidates([source])
    draft.files += files
    found = _word_files_among(files, {*recordings.values()}) if words else word_files_beside({*recordings.values()})
    for side_id, recording in recordings.items():
        if found[recording] and (words or "words" not in draft.rows[side_id]):
            draft.rows[side_id]["words"] = str(found[recording][0])
    used = {own[0] for own in found.values() if own} | {*draft.word_files}
    shared = [path for path in files if path.parent == (words or source) and plain_suffix(path) in (".ctm", ".mlf")]
    draft.word_files[:0] = [path for path in shared if path not in used]


def _word_files_among(files: list[Path], recordings: set[Path]) -> dict[Path, list[Path]]:
    """Those beside a recording, and then those that the last parts of their paths tie to it alone."""
    named = defaultdict[tuple[str, ...], dict[Path, list[Path]]](dict)  # by those parts, then by folder
    for path in files:
        for tail in _tails(path.parent, _described(path)[0]):
            named[tail].setdefault(path.parent, []).append(path)
    owners = defaultdict(set)
    for path in recordings:
        for tail in _tails(path.parent, path.stem):
            owners[tail].add(path)
    found = {}
    for recording in recordings:
        tails = _tails(recording.parent, recording.stem)
        unique = [tail for tail in tails if len(owners[tail]) == len(named[tail]) == 1]
        groups = [
            named[tails[0]].get(recording.parent, []),
            *(group for tail in unique for group in named[tail].values()),
        ]
        found[recording] = [path for path in next(filter(None, groups), []) if _fits(path, recording)]
    return found


def _candidates(folders: Iterable[Path]) -> list[Path]:
    return _preferred_first(path for folder in filter(os.path.isdir, folders) for path in folder.glob("[!.]*"))


def _preferred_first(files: Iterable[Path]) -> list[Path]:
    found = [path for path in files if plain_suffix(path) in WORD_SUFFIXES]
    return sorted(found, key=lambda path: (WORD_SUFFIXES.index(plain_suffix(path)), path))


def _described(path: Path) -> tuple[str, str]:
    """The stem of the recording that a file of word times is named for, and its suffix if that is in the name."""
    name = Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
    stem, suffix = os.path.splitext(name.removesuffix(".words"))  # noqa: PTH122
    if suffix.lower() in AUDIO_SUFFIXES or suffix.lower() in FEATURE_SUFFIXES:
        return plain_name(stem), suffix.lower()
    return plain_name(stem + suffix), ""


def _fits(path: Path, recording: Path) -> bool:
    return _described(path)[1] in ("", recording.suffix.lower()) and holds_words(path)


def _tails(folder: Path, stem: str) -> list[tuple[str, ...]]:
    """A stem, then that with one, two and three of its folders."""
    parts = tuple(map(plain_name, (*folder.parts, stem)))
    return [parts[-depth:] for depth in range(1, 5)]
