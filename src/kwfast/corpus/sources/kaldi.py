"""A Kaldi data directory, or a folder of them named for their sets."""

import math
from contextlib import suppress
from pathlib import Path

import polars as pl

from kwfast.corpus.corpus import Protocol
from kwfast.corpus.sources.draft import Draft, found_near, linked_speakers, set_named, texts_by_id
from kwfast.errors import InputError
from kwfast.formats.audio import channel_index, read_header
from kwfast.formats.kaldi import read_list, read_wav_scp
from kwfast.formats.text import plain_name


def read_kaldi(source: Path, directories: list[Path]) -> Draft:
    """Every utterance is a side."""
    draft, protocols = Draft(), []
    members = {directory: _add_directory(draft, source, directory) for directory in directories}
    for directory in dict.fromkeys([source, *directories]):
        draft.word_files += [path for path in sorted(directory.glob("*ctm")) if path.is_file()]
        if (directory / "trials").is_file():
            protocols.append(draft.add_trials(directory / "trials"))
        draft.files += sorted(directory.glob("trials?*"))
    for protocol in protocols:
        _join_enrolments_to_tests(draft, protocol, list(members.values()))
    _link_speakers(draft, protocols)
    lacking = [path.parent for path in sorted(source.glob("[!.]*/utt2spk")) if path.parent not in members]
    draft.leave_out("data directories with no wav.scp", [] if source in members else lacking)
    return draft


def _join_enrolments_to_tests(draft: Draft, protocol: Protocol, directories: list[list[str]]) -> None:
    """NIST calls enrolment training, so a directory such as `sre10_train` belongs to the set that tests its models."""
    tested, enrolled = set(protocol.trials["side"].unique()), set(protocol.enrolment_pairs()["side"])
    sets = {draft.rows[side_id].get("set", "eval") for side_id in tested}
    for side_ids in directories if len(sets) == 1 else ():
        if tested.isdisjoint(side_ids) and not enrolled.isdisjoint(side_ids):
            for side_id in side_ids:
                draft.rows[side_id]["set"] = min(sets)


def _link_speakers(draft: Draft, protocols: list[Protocol]) -> None:
    """An utterance that is its own speaker has an unknown one, whom the target trials then give."""
    links = []
    for protocol in protocols:
        if all(draft.rows[side_id]["speaker"] == side_id for side_id in protocol.trials["side"].unique()):
            links += [protocol.enrolment_pairs(), protocol.trials.filter("is_target").select("model", "side")]
    for side_id, speaker in linked_speakers(pl.concat(links)).items() if links else ():
        draft.rows[side_id]["speaker"] = speaker


def _add_directory(draft: Draft, source: Path, directory: Path) -> list[str]:
    """Add a directory's sides, and return their ids."""

    def optional(name: str, layout: str) -> dict[str, list[str]]:
        lines = read_list(directory / name, layout) if (directory / name).exists() else ()
        return {fields[0]: fields[1:] for _, fields in lines}

    speakers = {fields[0]: fields[1] for _, fields in read_list(directory / "utt2spk", "utterance speaker")}
    genders = optional("spk2gender", "speaker gender")
    own_genders, languages = optional("utt2gender", "utterance gender"), optional("utt2lang", "utterance language...")
    originals = optional("reco2file_and_channel", "recording file channel")
    recordings, texts = {}, texts_by_id(directory / "text") if (directory / "text").is_file() else {}
    for name, (file, channel) in read_wav_scp(directory / "wav.scp").items():
        path = found_near(file, directory)
        with suppress(InputError):  # the check names a file that cannot be read
            if channel is None and name in originals and read_header(path).channels > 1:
                channel = originals[name][1]
        recordings[name] = str(path), channel

    segments = _segments(directory / "segments", recordings) if (directory / "segments").exists() else None
    segments = segments or {name: (name, None, None) for name in recordings}
    set_name = "" if directory == source else set_named(directory.name)
    for utterance, (name, start, end) in segments.items():
        if utterance not in speakers:
            raise InputError(f"gives no speaker for {utterance!r}", directory / "utt2spk")
        (audio, channel), speaker, side_id = recordings[name], speakers[utterance], plain_name(utterance)
        (gender,), (language,) = (
            own_genders.get(utterance) or genders.get(speaker, [""]),
            languages.get(utterance, [""]),
        )
        cells = {"channel": channel, "start": start, "end": end, "gender": gender, "language": language}
        cells["text"] = texts.get(utterance)
        draft.add(side_id, directory, audio=audio, speaker=plain_name(speaker), set=set_name, **cells)
        draft.aliases[side_id] = [(name, None)]
        if name in originals:
            draft.aliases[side_id].append((originals[name][0], channel_index(originals[name][1])))
    draft.leave_out("utterances in utt2spk that have no audio", sorted(speakers.keys() - segments.keys()))
    used = {name for name, _, _ in segments.values()}
    draft.leave_out("recordings in wav.scp that have no segment", sorted(recordings.keys() - used))
    return list(map(plain_name, segments))


def _segments(path: Path, recordings: dict) -> dict[str, tuple[str, float | None, float | None]]:
    segments: dict[str, tuple[str, float | None, float | None]] = {}
    for number, (utterance, name, *times) in read_list(path, "utterance recording start end"):
        if name not in recordings:
            raise InputError(f"the recording {name!r} is not in wav.scp", path, number)
        try:
            start, end = map(float, times)
        except ValueError:
            start = end = math.nan
        if not 0 <= start < (math.inf if end == -1 else end):
            raise InputError("needs seconds with 0 <= start < end, or an end of -1 for the file's end", path, number)
        segments[utterance] = name, start or None, None if end == -1 else end
    return segments
