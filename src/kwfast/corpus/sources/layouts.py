"""Telling a source's layout."""

from contextlib import suppress
from pathlib import Path

from kwfast.corpus.reading import LEXICON, SIDES, WORDS, read_protocols, read_side_table
from kwfast.corpus.sources.common_voice import TABLES, read_common_voice
from kwfast.corpus.sources.draft import Draft, files_under
from kwfast.corpus.sources.folders import read_librispeech, read_speaker_folders
from kwfast.corpus.sources.information import table_rows
from kwfast.corpus.sources.kaldi import read_kaldi
from kwfast.corpus.sources.manifests import read_manifests
from kwfast.corpus.sources.nist import read_nist
from kwfast.errors import InputError
from kwfast.formats.audio import AUDIO_SUFFIXES
from kwfast.formats.manifests import manifest_kind
from kwfast.formats.text import file_status, plain_suffix

FOLDERS = "folders of recordings"

_JSON = (".json", ".jsonl")
_LEXICONS = (LEXICON, "lexiconp.txt")


def read_source(source: Path) -> tuple[str, Draft]:
    """The name of the layout of a folder or a manifest, and its draft."""
    if (source / SIDES).exists():
        layout, draft = "a corpus folder", _read_corpus_folder(source)
    else:
        layout, draft = _read_folder(source) if source.is_dir() else _read_file(source)
    if not draft.rows:
        lost = "".join(f"; it holds {len(names):,} {reason}" for reason, names in draft.left_out.items())
        raise InputError(f"looks like {layout}, but lists no recordings{lost}", source)
    draft.lexicon = next((source / name for name in _LEXICONS if (source / name).exists()), None)
    return layout, draft


def _read_file(source: Path) -> tuple[str, Draft]:
    file_status(source)
    if plain_suffix(source) == ".tsv" and (source.parent / "clips").is_dir():
        return "Common Voice", read_common_voice([source])
    if plain_suffix(source) not in _JSON or not (kind := manifest_kind(source)):
        raise InputError("is not a folder, a manifest of NeMo or lhotse, or a table of Common Voice", source)
    kinds = {source: kind}
    if other := {"recordings": "supervisions", "supervisions": "recordings"}.get(kind):
        twin = source.with_name(source.name.replace(kind, other))
        kinds |= {twin: other} if twin != source and twin.exists() else {}
    return "a manifest", read_manifests(kinds)


def _read_folder(source: Path) -> tuple[str, Draft]:
    if lists := [source / "wav.scp"] if (source / "wav.scp").exists() else sorted(source.glob("[!.]*/wav.scp")):
        return "a Kaldi data directory", read_kaldi(source, [path.parent for path in lists])
    files = files_under(source)
    suffixes = set(map(plain_suffix, files))
    tables = [path for path in files if path.name in TABLES and (path.parent / "clips").is_dir()]
    if ".trn" in suffixes and suffixes & {".ndx", ".key", ".csv"}:
        layout, draft = "NIST lists", read_nist(source, files)
    elif tables:
        layout, draft = "Common Voice", read_common_voice(tables)
    elif any(path.name.endswith(".trans.txt") for path in files):
        layout, draft = "LibriSpeech", read_librispeech(source, files)
    elif listed := _read_manifests_among(files, source):
        layout, draft = "manifests", listed
    else:
        layout, draft = FOLDERS, read_speaker_folders(source, files)
    draft.files += files
    return layout, draft


def _read_manifests_among(files: list[Path], source: Path) -> Draft | None:
    """Manifests lie at the top or one folder down. Beside recordings they count only if they name speakers."""
    stems = {path.name.partition(".")[0] for path in files if path.suffix.lower() in AUDIO_SUFFIXES}
    kinds = {}
    for path in files:
        if plain_suffix(path) in _JSON and source in path.parents[:2] and path.name.partition(".")[0] not in stems:
            with suppress(*[InputError] * bool(stems)):  # it is then named among the files that were not used
                if kind := manifest_kind(path):
                    kinds[path] = kind
    if not {*kinds.values()} - {"supervisions"}:  # alone, such a record may as well be a call's metadata
        return None
    draft = read_manifests(kinds)
    return draft if not stems or any("speaker" in row for row in draft.rows.values()) else None


def _read_corpus_folder(source: Path) -> Draft:
    table = read_side_table(source / SIDES, ["side", ("audio", "features")])
    draft = Draft({row["side"]: row for row in table_rows(table)})
    for condition, protocol in read_protocols(source):
        draft.conditions[condition].append(protocol)
    draft.word_files = [source / WORDS] if (source / WORDS).exists() else []
    return draft
