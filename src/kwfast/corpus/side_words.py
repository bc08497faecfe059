"""Which part of a transcript is a side's own: its recording, its channel and its talker."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kwfast.corpus.spans import common_spans, covers
from kwfast.errors import InputError, suggestion
from kwfast.formats.rttm import read_rttm
from kwfast.formats.text import PathLike
from kwfast.formats.transcript import EVERYBODY, NAMELESS, Transcript, Transcripts, recording_name
from kwfast.formats.word_times import read_word_times

_NO_NAMES = (NAMELESS, "-", "<na>", "waveform")  # what tools call audio that came from no file
_FOLDER_AND_SUFFIX = re.compile(r"^.*[/\\]|\.[a-z][a-z0-9]{1,3}$")
_CHANNEL_ENDING = re.compile(r"[-_:.][ab]$")


@dataclass(frozen=True)
class SideWords:
    """What a side says about its words."""

    recording: Path | None
    name: str  # for messages
    channel: int | None
    talker: str | None
    has_other_channels: Callable[[], bool]

    def transcript(self, words: Path | Transcript) -> Transcript:
        found = read_word_times(words) if isinstance(words, Path) else words
        if isinstance(found, Transcripts):
            return self._own_in(found, "words") if found.recordings else Transcript.of([], found.path)
        return self._named_tier(found) if found.talkers_are_tiers else found

    def of_talker(self, transcript: Transcript) -> np.ndarray | None:
        """Which words are the talker's; None if all are, or if the talker is one for kwfast to find."""
        if self.talker is None or self.talker == EVERYBODY:
            return None
        names = transcript.talkers()
        if is_found_talker(self.talker) and self.talker not in names and len(names) < 2:
            return None
        return _talkers_words(transcript, self.talker)

    def turns_in(self, rttm: PathLike) -> np.ndarray:
        """Where the talker speaks alone."""
        if not (found := read_rttm(rttm)).recordings:
            raise InputError("has no SPEAKER lines", rttm)
        listed = self._own_in(found, "turns")
        if self.talker is None and len(names := listed.talkers()) > 1:
            raise InputError(f"has several talkers; choose one of {', '.join(names)}", rttm)
        is_all = self.talker is None or self.talker == EVERYBODY
        own = np.ones(len(listed.text), bool) if is_all else _talkers_words(listed, str(self.talker))
        spans = np.stack([listed.start, listed.end], axis=1)
        if not len(alone := common_spans([spans[own]], spans[~own])):
            raise InputError(f"has no time in which {self.talker or 'its talker'} speaks alone", rttm)
        return alone

    def _own_in(self, found: Transcripts, what: str) -> Transcript:
        names = [self.recording.stem, self.recording.name] if self.recording else []
        channel = self.channel
        if named := [name for name in names if name in found] or self._other_spelling(found):
            name = named[0]
            if name not in names and _CHANNEL_ENDING.search(name):
                channel = None  # the name has settled that
        elif len(found.recordings) > 1:
            raise InputError(f"holds the {what} of several recordings, and none is named as {self.name} is", found.path)
        else:
            (name,) = found.recordings
            if names and name not in _NO_NAMES and not _is_named_after(found.path, names[0]):
                cure = f"if they are this recording's, call the file {names[0]}{Path(found.path).suffix}"
                raise InputError(f"holds the {what} of {name!r}, not of {names[0]!r}; {cure}", found.path)
        transcript = found.choose(name, channel, lambda: bool(named) and self.has_other_channels(), self.talker)
        if transcript is None:
            raise InputError(f"has no {what} for {self.name}, only for another channel", found.path)
        return transcript

    def _other_spelling(self, found: Transcripts) -> list[str]:
        """The recording's name with a folder, another suffix or its channel, as in `sw02001-A`, if just one fits."""
        if self.recording is None:
            return []
        stem = recording_name(self.recording.stem).casefold()
        call = _CHANNEL_ENDING.sub("", stem)  # a file may hold one channel of it
        letters = "ab" if self.channel is None else "ab"[self.channel : self.channel + 1]
        spellings = {stem, call, *(f"{stem}{mark}{letter}" for mark in "-_:." for letter in letters)}
        names = [name for name in found.recordings if call in name and _FOLDER_AND_SUFFIX.sub("", name) in spellings]
        return names if len(names) == 1 else []

    def _named_tier(self, tiers: Transcript) -> Transcript:
        """The talker's tier and other people's. A tier that mostly coincides with the talker's is no one else's."""
        if self.talker not in (names := tiers.talkers()):
            cure = f"name one as the talker: {', '.join(map(repr, names[:12]))}"
            raise InputError(f"has no interval tier named `words` or `SPEAKER - words`; {cure}", tiers.path)
        spans = np.stack([tiers.start, tiers.end], axis=1)
        middles = spans[tiers.talker == self.talker].mean(axis=1)
        others = {name for name in names[:100] if covers(spans[tiers.talker == name], middles).mean() < 0.5}
        return Transcript.of((row for row in tiers.rows() if row[3] == self.talker or row[3] in others), tiers.path)


def is_found_talker(talker: str) -> bool:
    return talker == EVERYBODY or (talker.isdecimal() and len(talker) < 4)


def _is_named_after(path: PathLike, stem: str) -> bool:
    return Path(path).name.casefold().startswith(f"{stem.casefold()}.")


def _talkers_words(transcript: Transcript, talker: str) -> np.ndarray:
    names = transcript.talkers()
    if talker not in names and (talker := recording_name(talker)) not in names:  # a CTM has no room for spaces
        raise InputError(f"has no speaker {talker!r}{suggestion(talker, names) or ', nor any'}", transcript.path)
    return np.asarray(transcript.talker == talker)
