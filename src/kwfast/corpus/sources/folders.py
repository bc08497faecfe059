"""Sources whose folders say who speaks: a folder for each speaker, and LibriSpeech."""

import re
from pathlib import Path

from kwfast.corpus.sources.draft import Draft, name_parts, set_named, texts_by_id
from kwfast.errors import InputError
from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.features import FEATURE_SUFFIXES
from kwfast.formats.text import plain_name, read_text

_WRAPPERS = {"audio", "wav", "wavs", "flac", "sph", "data", "recordings", "speakers"}


def read_speaker_folders(source: Path, files: list[Path]) -> Draft:
    """`[SET/]SPEAKER/[SESSION/]NAME.wav`. Feature files stand in for recordings where there are none."""
    kind, recordings = "audio", [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    if not recordings:
        kind, recordings = "features", [path for path in files if path.suffix.lower() in FEATURE_SUFFIXES]
    if not recordings:
        raise InputError("holds no sides.tsv, wav.scp, .trn file, manifest or recording, such as a .wav file", source)
    # A file beside its conversion is one recording, and the suffixes are in order of preference.
    suffixes = [*AUDIO_SUFFIXES, *FEATURE_SUFFIXES]
    by_preference = sorted(recordings, key=lambda path: -suffixes.index(path.suffix.lower()))
    recordings = sorted({path.with_suffix(""): path for path in by_preference}.values())
    places = _unwrapped([[*map(plain_name, path.relative_to(source).with_suffix("").parts)] for path in recordings])
    ids = [place[-1] for place in places]
    if len({*ids}) < len(ids):
        ids = ["/".join(place) for place in places]
    sets = [""] * len(places)
    if all(len(place) > 2 and len(name_parts(place[0])) == 1 and set_named(place[0]) for place in places):
        sets, places = [set_named(place[0]) for place in places], _unwrapped([place[1:] for place in places])
    draft = Draft()
    for side_id, path, set_name, (*folders, _) in zip(ids, recordings, sets, places, strict=True):
        session = "/".join(folders[:2]) if len(folders) > 1 else ""
        draft.add(side_id, source, **{kind: str(path)}, speaker="".join(folders[:1]), set=set_name, session=session)
    return draft


def _unwrapped(places: list[list[str]]) -> list[list[str]]:
    while all(len(place) > 1 and place[0].lower() in _WRAPPERS for place in places):
        places = [place[1:] for place in places]
    return places


def read_librispeech(source: Path, files: list[Path]) -> Draft:
    """`SUBSET/SPEAKER/CHAPTER/SPEAKER-CHAPTER-NUMBER.flac`. A chapter is a session."""
    genders: dict[str, str] = {}
    for path in [source.parent / "SPEAKERS.TXT", *files]:
        if path.name == "SPEAKERS.TXT" and path.exists():
            genders |= dict(re.findall(r"^(\d+) *\| *([FM]) *\|", read_text(path), re.MULTILINE))
    draft = Draft(lists={path for path in files if path.name.endswith(".trans.txt")})
    texts = {name: text for path in draft.lists for name, text in texts_by_id(path).items()}
    for path in files:
        if path.suffix.lower() in AUDIO_SUFFIXES and (named := re.fullmatch(r"((\d+)-\d+)-\d+", path.stem)):
            subset = set_named("".join(path.relative_to(source).parts[-4:-3]))
            cells = {"gender": genders.get(named[2], "").lower(), "language": "eng", "session": named[1]}
            draft.add(
                path.stem, source, audio=str(path), speaker=named[2], set=subset, text=texts.get(path.stem), **cells
            )
    return draft
