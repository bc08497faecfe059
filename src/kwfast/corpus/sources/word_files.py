"""Giving a source's sides their files of word times or of plain text."""

from collections import Counter, defaultdict
from pathlib import Path

from kwfast.corpus.sidecars import (
    describes,
    preferred_first,
    recording_stems,
    text_files_beside,
    word_files_beside,
    word_files_in,
)
from kwfast.corpus.sources.draft import Draft, files_under
from kwfast.formats.text import plain_name, plain_suffix


def find_word_files(draft: Draft, source: Path, words: Path | None) -> None:
    """Give sides the files of word times that are named as their recordings are, and note the files for many sides.

    They are sought in `words`, a file or a folder, or else beside the recordings and at the top of the source.
    """
    if words and not words.is_dir():
        draft.word_files.insert(0, words)
        return
    recordings = _recordings(draft)
    files = preferred_first(files_under(words)) if words else word_files_in([source])
    draft.files += files
    found = _word_files_among(files, {*recordings.values()}) if words else word_files_beside({*recordings.values()})
    for side_id, recording in recordings.items():
        if found[recording] and (words or "words" not in draft.rows[side_id]):
            draft.rows[side_id]["words"] = str(found[recording][0])
    used = {own[0] for own in found.values() if own} | {*draft.word_files}
    shared = [path for path in files if path.parent == (words or source) and plain_suffix(path) in (".ctm", ".mlf")]
    draft.word_files[:0] = [path for path in shared if path not in used]


def find_text_files(draft: Draft) -> None:
    """Give a side that has no text the one beside its recording, if it is the whole of that recording."""
    recordings = _recordings(draft)
    found, sides = text_files_beside({*recordings.values()}), Counter(recordings.values())
    for side_id, recording in recordings.items():
        if recording in found and sides[recording] == 1 and not draft.rows[side_id].keys() & {"start", "end"}:
            draft.rows[side_id].setdefault("text", str(found[recording]))


def _recordings(draft: Draft) -> dict[str, Path]:
    return {side_id: Path(row.get("audio") or row.get("features") or "none") for side_id, row in draft.rows.items()}


def _word_files_among(files: list[Path], recordings: set[Path]) -> dict[Path, list[Path]]:
    """Those beside a recording, and then those that the last parts of their paths tie to it alone."""
    named = defaultdict[tuple[str, ...], dict[Path, list[Path]]](dict)  # by those parts, then by folder
    for path in files:
        for tail in (tail for stem in recording_stems(path) for tail in _tails(path.parent, stem)):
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
        found[recording] = [path for path in next(filter(None, groups), []) if describes(path, recording)]
    return found


def _tails(folder: Path, stem: str) -> list[tuple[str, ...]]:
    """A stem, then that with one, two and three of its folders."""
    parts = tuple(map(plain_name, (*folder.parts, stem)))
    return [parts[-depth:] for depth in range(1, 5)]
