"""Sharing speakers out among the sets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from kwfast.corpus.corpus import Entry
from kwfast.corpus.recordings import recording_keys
from kwfast.errors import InputError

SPLITS = 6

_DEV_PAIRS, _FEWEST_BACKGROUND = 3, 3  # fewest dev speaker pairs to calibrate, and background speakers to train


class Speaker(NamedTuple):
    name: str
    gender: str
    sides: int
    testable: bool  # has sides that can meet in a target trial


def speakers_of(entries: Sequence[Entry], *, may_share_sessions: bool, seed: int) -> list[Speaker]:
    """The known speakers, in a random order that depends only on their names and the seed."""
    occasions, genders = defaultdict(list), dict[str, str]()
    owners = defaultdict(set)
    for entry, file in zip(entries, recording_keys([entry.side for entry in entries]), strict=True):
        if entry.speaker:
            owners[file, entry.side.channel or 0, entry.side.start, entry.side.talker].add(entry.speaker)
            occasions[entry.speaker].append((entry.side.information.get("session", file), file))
            genders[entry.speaker] = genders.get(entry.speaker) or entry.side.information.get("gender", "")
    # A few speakers who share a recording stay in the background together, so that it is not in two sets.
    tied = {name for names in owners.values() if len(names) > 1 for name in names}
    speakers = []
    for name, sides in sorted(occasions.items()):
        apart = all(len(set(kind)) > 1 for kind in zip(*sides, strict=True))
        is_held = name in tied and 2 * len(tied) <= len(occasions)
        testable = (len(sides) > 1 if may_share_sessions else apart) and not is_held
        speakers.append(Speaker(name, genders[name], len(sides), testable))
    return [speakers[place] for place in np.random.default_rng(seed).permutation(len(speakers))]


def share_out(speakers: list[Speaker], sets: Iterable[str], *, has_background: bool) -> dict[str, str]:
    """A set for each speaker: dev and eval, if they are among `sets`, get a quarter each, and background the rest.

    Tested speakers come in pairs of one gender, so that each has non-target trials. In a small corpus dev gets
    more than its quarter, if that lets it calibrate.
    """
    tested = [name for name in sets if name != "background"]
    by_gender = defaultdict(list)
    for speaker in speakers:
        if speaker.testable:
            by_gender[speaker.gender].append(speaker.name)
    pairs = [list(zip(names[::2], names[1::2], strict=False)) for _, names in sorted(by_gender.items())]
    mixed = [pair for pair in chain.from_iterable(zip_longest(*pairs)) if pair]
    if not has_background and 2 * len(mixed) == len(speakers):
        mixed = mixed[:-1]
    if len(mixed) < len(tested):
        needed = f"two speakers of one gender for {' and two for '.join(tested)}, each with two recordings"
        found = f"{len(speakers)} speakers, {sum(speaker.testable for speaker in speakers)} with such recordings"
        cure = "--same-session lets trials stay within a session or recording"
        raise InputError(f"a corpus needs a background, {needed} of different sessions; there are {found}. {cure}")
    each = min(max(1, round(len(speakers) / 8)), len(mixed) // max(1, len(tested)))
    counts = dict.fromkeys(tested, each)
    spare = min(len(mixed), (len(speakers) - (0 if has_background else _FEWEST_BACKGROUND)) // 2) - _DEV_PAIRS
    if "dev" in tested and each < _DEV_PAIRS and spare >= len(tested) - 1:
        counts = dict.fromkeys(tested, min(each, spare)) | {"dev": _DEV_PAIRS}
    places = [name for name, count in counts.items() for _ in range(count)]
    chosen = {name: place for place, pair in zip(places, mixed, strict=False) for name in pair}
    return {speaker.name: chosen.get(speaker.name, "background") for speaker in speakers}


def six_splits(speakers: list[Speaker]) -> dict[str, int]:
    """A split from 1 to 6 for each speaker, dealt so that the splits have like genders and numbers of sides."""
    if len(speakers) < 2 * SPLITS:
        raise InputError(f"six splits need at least {2 * SPLITS} speakers, and there are {len(speakers)}")
    dealt = sorted(speakers, key=lambda speaker: (speaker.gender, not speaker.testable, -speaker.sides))
    return {speaker.name: place % SPLITS + 1 for place, speaker in enumerate(dealt)}
