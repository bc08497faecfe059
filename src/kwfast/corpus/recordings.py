"""Telling which sides come from one recording, even under two file names."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from kwfast.corpus.digests import content_digest, joint_digest
from kwfast.corpus.side import Side
from kwfast.errors import InputError


def recording_keys(sides: Sequence[Side]) -> list[Hashable]:
    """A key for each side, equal where the files have the same bytes. Only files that look alike are read whole."""
    paths = {side.path for side in sides if side.path}
    keys: dict[Path, Hashable] = dict.fromkeys(paths)
    tests: list[Callable[[Path], Hashable]] = [lambda path: path.stat().st_size, _middle, content_digest]
    for test in tests:
        for path in paths:
            try:
                keys[path] = keys[path], test(path)
            except (OSError, ValueError, InputError):  # the fault is reported when the side is read
                keys[path] = path
        counts = Counter(keys.values())
        paths = {path for path in paths if counts[keys[path]] > 1}
    return [keys[side.path] if side.path else _key_in_memory(side) for side in sides]


def _middle(path: Path) -> Hashable:
    if not path.is_file():
        return path
    with path.open("rb", buffering=0) as file:
        file.seek(path.stat().st_size // 2)
        return joint_digest(file.read(512))


def _key_in_memory(side: Side) -> Hashable:
    return id(side) if side.is_lazy else side.recording_digest()
