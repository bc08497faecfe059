"""Giving each side its words from a file that holds many sides' words."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from kwfast.corpus.side import Side
from kwfast.errors import InputError
from kwfast.formats.transcript import Transcript, Transcripts, recording_name


class WordFinder:
    """Looks a side up by its id, with times from the side's start, or else by its recording and channel."""

    def __init__(self, sides: Mapping[str, Side]) -> None:
        self._sides = sides
        self._files: dict[str, set[Path]] = defaultdict(set)
        for side in sides.values():
            if side.path:
                self._files[recording_name(side.path.stem)].add(side.path)
        spellings = defaultdict(set)
        for name in [*map(recording_name, sides), *self._files]:
            spellings[name.casefold()].add(name)
        ids = set(map(recording_name, sides))
        # Letter case counts only where it is all that tells two sides, or two files, apart.
        self.exact = frozenset(
            name
            for names in spellings.values()
            if len(names & ids) > 1 or sum(name in self._files for name in names) > 1
            for name in names
        )

    def find(
        self, transcripts: Transcripts, side_id: str, aliases: Iterable[tuple[str, int | None]] = ()
    ) -> Transcript | None:
        """The side's words, if there are any.

        `aliases` are further names of its recording, each with its channel there, or None if it has only this one.
        """
        side = self._sides[side_id]
        stem = side.path.stem if side.path else ""
        for name, channel in [(side_id, None), *aliases]:
            if name not in transcripts:
                continue
            if channel is not None:
                return transcripts.choose(name, channel, side.has_other_channels, side.talker)
            key = transcripts.key(name)
            whole_file = key == transcripts.key(stem) or len(transcripts.recordings[key]) > 1
            own = transcripts.choose(name, side.channel if whole_file else None, lambda: False, side.talker)
            return own and replace(own, from_side_start=name == side_id)
        for name in [stem, side.path.name] if side.path else []:
            if name in transcripts:
                if len(files := self._files[recording_name(stem)]) > 1:
                    both = " and ".join(sorted(map(str, files))[:2])
                    raise InputError(f"{name!r} could be {both}: use side ids in the first field", transcripts.path)
                return transcripts.choose(name, side.channel, side.has_other_channels, side.talker)
        return None
