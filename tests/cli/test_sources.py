"""`prepare` on other tools' corpora, and on the ordinary inputs that lose data easily."""

import gzip
import json
import shutil
from itertools import product
from pathlib import Path

import pytest

from kwfast.errors import InputError
from tests.cli.test_data import SPEAKERS, invoke, nist_lists, prepared, record, speaker_folders, speakers, write

TAKES = [f"{speaker}-{take}" for speaker, take in product(SPEAKERS, range(3))]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def awkward(shared):
    return shared / "awkward-files"


def write_records(name, records):
    write(name, map(json.dumps, records))
    if name.endswith(".gz"):
        Path(name).write_bytes(gzip.compress(Path(name).read_bytes()))


def column(corpus, name):
    return {entry.id: entry.side.information.get(name) for entry in corpus.entries.values()}


def excerpt(corpus, side_id):
    side = corpus.entries[side_id].side
    return side.path.name, side.channel, side.start, side.end


def test_recordings_from_phones_are_sides(awkward):
    pytest.importorskip("av")
    corpus = prepared(source=awkward / "calls")
    assert (len(corpus.entries), corpus.entries["s12-1"].speaker) == (27, "s12")


@pytest.mark.parametrize(
    ("table", "genders"), [("quote-spans-rows.tsv", "fm"), ("gender-spellings.tsv", "f"), ("by-speaker.csv", "fm")]
)
def test_every_row_of_an_awkward_table_counts(awkward, table, genders):
    found = column(prepared(f"--information {awkward / table}", awkward / "manifest.json"), "gender")
    assert (len(found), {*found.values()}, found["s01-1"]) == (24, {*genders}, genders[-1])


@pytest.mark.parametrize(("table", "message"), [("gbk-names.csv", ":2: .*UTF-8"), ("sides.xlsx", ": is a workbook")])
def test_a_table_that_cannot_be_read_says_why(awkward, table, message):
    with pytest.raises(InputError, match=table + message):
        prepared(f"--information {awkward / table}", awkward / "manifest.json")


@pytest.mark.parametrize("source", ["manifest.json", "sidecars", "kaldi-ffmpeg"])
def test_an_awkward_source_is_a_whole_corpus(awkward, source):
    entries = prepared(source=awkward / source).entries
    assert (len(entries), entries["s03-1"].speaker, entries["s03-1"].side.path.name) == (24, "s03", "s03-1.wav")
    assert not any(entry.side.has_words for entry in entries.values())


@pytest.mark.parametrize("corpus", ["nbsp-speaker", "nbsp-speaker-control"])
def test_an_odd_space_hides_no_leak(awkward, corpus):
    assert "the speaker 'Speaker One' is in two sets" in invoke(f"check {awkward / corpus}").stdout


def test_every_file_is_used_or_named():
    speaker_folders()
    for name in ("000/a.xyz", "001/001-0.mp3", "002/none.ctm", "002/002-0.txt", "Thumbs.db"):
        write(f"source/{name}", ["x"])
    write("source/all.ctm", ["003-0 1 0 1 a", "003-O 1 0 1 b"])
    corpus = prepared(lost=["a.xyz", "001-0.mp3", "none.ctm", "003-o"])
    assert len(corpus.entries) == 24
    assert "No problems" not in invoke("check corpus").stdout
    for name in ("000/a.xyz", "001/001-0.mp3", "002/none.ctm", "all.ctm"):
        Path("source", name).unlink()
    prepared("--replace")


def test_check_names_words_that_go_unused():
    speaker_folders()
    prepared()
    write("corpus/words.ctm", ["000-0 1 0 0.2 [noise]", "000-0 1 0.2 0.2 a"])
    assert "No problems" in invoke("check corpus").stdout
    write("corpus/words.ctm", ["000-0 1 0 0.2 a", "000-0 1 0.2 0.2 b", "000-0 1 9 0.2 c", "ooo-1 1 0 1 a"])
    printed = invoke("check corpus").stdout
    assert ("1 (000-0 loses 1)" in printed, "1 (ooo-1)" in printed, "No problems" in printed) == (True, True, False)


@pytest.mark.parametrize("name", ["003-1.wav.words.json", "003-1.wav.json", "003-1.words.json"])
@pytest.mark.parametrize(("folder", "arguments"), [("source/003", ""), ("elsewhere", "--words elsewhere")])
def test_a_transcript_named_for_the_whole_file(name, folder, arguments):
    speaker_folders()
    write(f"{folder}/003-1.json", ['{"call": 7}'])
    write(f"{folder}/{name}", ['{"segments": [{"words": [{"text": "Hello", "start": 0.25, "end": 0.75}]}]}'])
    assert prepared(arguments).entries["003-1"].side.read_words(1).text == ("hello",)


def test_talkers_in_a_shared_ctm_survive():
    speaker_folders()
    write("source/all.ctm", ["003-1 1 0 0.4 mine 1 lex agent", "003-1 1 0.5 0.4 theirs 1 lex caller"])
    write("talkers.csv", ["side,talker", "003-1,agent"])
    assert prepared("--information talkers.csv").entries["003-1"].side.read_words(1).text == ("mine",)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("train train train train test test test test", [4, 0, 4]),
        ("eval eval eval eval eval eval eval eval", [0, 0, 8]),
        ("dev dev dev dev Eval Eval Eval Eval", [0, 4, 4]),
        ("background background background background", [4, 2, 2]),
    ],
)
def test_the_sets_of_a_table_are_kept(stated, expected):
    speaker_folders()
    write("sets.csv", ["Speaker ID,set", *map(",".join, zip(SPEAKERS, stated.split(), strict=False))])
    found = list(speakers(prepared("--information sets.csv")).values())
    assert list(map(len, found)) == expected
    assert next(filter(None, found)) >= set(SPEAKERS[:4])


def test_tables_add_up_and_sex_is_gender():
    speaker_folders()
    write("people.csv", ["speaker,sex", *(f"{name},Female" for name in [*SPEAKERS, "gone"])])
    write("calls.csv", ["side,room", "000-1.wav,hall"])
    corpus = prepared("--information people.csv --information calls.csv", lost=["gone"])
    assert ({*column(corpus, "gender").values()}, column(corpus, "room")["000-1"]) == ({"f"}, "hall")


def test_nemo_excerpts_and_splits_that_share_speakers():
    record(f"audio/{speaker}/{take}.wav" for speaker, take in product(SPEAKERS, "ab"))
    rows = [
        {"audio_filepath": f"audio/{name}/a.wav", "duration": 1.04, "label": name, "text": "x"} for name in SPEAKERS
    ]
    parts = [
        {"audio_filepath": f"audio/{name}/b.wav", "offset": offset, "duration": 0.4, "label": name, "lang": "de"}
        for name, offset in product(SPEAKERS, (0, 0.5))
    ]
    for name, records in {"all": rows + parts, "dev": rows, "train": parts}.items():
        write_records(f"source/{name}.json", records)
    corpus = prepared()
    assert (len(corpus.entries), list(map(len, speakers(corpus).values()))) == (24, [4, 2, 2])
    assert excerpt(corpus, "001/a") == ("a.wav", None, 0, None)
    assert excerpt(corpus, "001/b_0.50-0.90") == ("b.wav", None, 0.5, 0.9)
    assert corpus.entries["001/b_0.50-0.90"].side.information == {"language": "de"}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"duration": 1}', "missing .*audio_filepath"),
        ('{"audio_filepath": "b", "offset": -1}', "offset"),
        ("{", "JSON"),
    ],
)
def test_a_bad_record_is_named_by_its_line(second, message):
    write("list.json", ['{"audio_filepath": "a.wav"}', "", second])
    with pytest.raises(InputError, match=rf"list\.json:3: .*{message}"):
        prepared(source="list.json")


def lhotse_records():
    """Channel 1, counted from 0, of each call from 0.25 to 0.75 s."""
    record((f"calls/{name}.wav" for name in TAKES), channels=2)
    for name in TAKES:
        source = {"type": "file", "channels": [0, 1], "source": f"calls/{name}.wav"}
        recording = {"id": name, "sources": [source], "sampling_rate": 2000, "num_samples": 2000, "duration": 1.0}
        said = {"id": f"{name}-b", "recording_id": name, "start": 0.25, "duration": 0.5, "channel": 1}
        said |= {"speaker": name[:3], "gender": "F", "alignment": {"word": [["HI", 0.5, 0.125, None]]}}
        yield recording, said


@pytest.mark.parametrize("source", ["source", "source/a_supervisions.jsonl.gz", "cuts.json"])
def test_lhotse(source):
    recordings, supervisions = map(list, zip(*lhotse_records(), strict=True))
    recordings.append(recordings[0] | {"id": "fast", "transforms": [{"name": "Speed", "kwargs": {"factor": 1.1}}]})
    supervisions.append(supervisions[0] | {"id": "fast-b", "recording_id": "fast"})
    write_records("source/a_recordings.jsonl.gz", recordings)
    write_records("source/a_supervisions.jsonl.gz", supervisions)
    cut = {"start": 0.125, "duration": 0.75, "channel": 1, "type": "MonoCut"}
    cuts = [
        cut | {"id": said["id"], "recording": recording, "supervisions": [said | {"start": 0.125}]}
        for recording, said in zip(recordings, supervisions, strict=True)
    ]
    write("cuts.json", [json.dumps(cuts, indent=2)])
    corpus = prepared(source=source, lost=["fast-b"])
    assert (len(corpus.entries), excerpt(corpus, "003-1-b")) == (24, ("003-1.wav", 1, 0.25, 0.75))
    entry = corpus.entries["003-1-b"]
    words = entry.side.read_words(0.5)
    assert (entry.speaker, entry.side.information) == ("003", {"gender": "f"})
    assert (words.text, *words.start, *words.end) == (("hi",), 0.25, 0.375)


def test_common_voice():
    record(f"source/de/clips/{name}.flac" for name in [*TAKES, "rejected"])
    sentences = ['"Shut the gate', '"Yes," he said', 'and the door."']
    rows = [f"{name[:3]}\t{name}.flac\t{sentences[int(name[-1])]}\tmale_masculine\tde" for name in TAKES]
    for name, own in {"validated": rows, "train": rows[:3], "dev": rows[12:18], "test": rows[18:-1]}.items():
        write(f"source/de/{name}.tsv", ["client_id\tpath\tsentence\tgender\tlocale", *own])
    corpus = prepared(lost=["rejected.flac"])
    assert list(speakers(corpus).values()) == [{*SPEAKERS[:4]}, {"004", "005"}, {"006", "007"}]
    assert (len(corpus.entries), corpus.entries["007-2"].side.information) == (24, {"gender": "m", "language": "de"})


@pytest.mark.parametrize("has_background", [True, False])
def test_kaldis_sre10_train_is_enrolment(has_background):
    people = [f"9{name}" for name in SPEAKERS]
    directories = {
        "sre10_train": {f"{name}-a": name for name in people},
        "sre10_test": {f"t{name}": f"t{name}" for name in people},
    }
    directories |= {"train": {name: name[:3] for name in TAKES}} if has_background else {}
    for directory, speaker_of in directories.items():
        record(f"audio/{name}.wav" for name in speaker_of)
        write(f"source/{directory}/wav.scp", (f"{name} audio/{name}.wav" for name in speaker_of))
        write(f"source/{directory}/utt2spk", map(" ".join, speaker_of.items()))
    write("source/sre10_test/trials", (f"{a} t{b} {'non' * (a != b)}target" for a, b in product(people, people)))
    corpus = prepared(lost=0 if has_background else 56)
    assert len(corpus.conditions["trials"]["eval"].trials) == (64 if has_background else 4)
    assert corpus.entries["t9003"].speaker == "9003"


def test_what_kaldis_lists_lack_is_named():
    record(f"audio/{name}.wav" for name in TAKES)
    write("source/wav.scp", (f"{name} audio/{name}.wav" for name in [*TAKES, "uncut"]))
    write("source/segments", (f"{name} {name} 0 -1" for name in TAKES))
    write("source/utt2spk", (f"{name} {name[:3]}" for name in [*TAKES, "unheard"]))
    prepared(lost=["uncut", "unheard"])


@pytest.mark.parametrize("header", [[], ["segment_id,language,speech_type,channel_type"], ["a,b,c,d"]])
def test_nist_header_tables_and_flags(header):
    nist_lists(["8", "9"])
    speaker_folders("others")
    key = [f"{a},te{b},b,{'non' * (a != b)}target,{'NY'[a == '8']}" for a, b in product("89", "89")]
    write("source/keys/short2-short3.key", ["m,s,c,t,English only", *key])
    rows = ["TR8.sph,USE,phonecall,phn", "te8.sph,THA,interview,mic-05"]
    write("source/keys/NIST_SRE08_header_info.all.csv", header + rows)
    shutil.copy("source/data/te8.sph", "source/data/spare.sph")
    corpus = prepared("--background others", lost=["spare.sph"])
    found = [corpus.entries[side].side.information for side in ("tr8:a", "te8:b")]
    assert [(each["language"], each["channel_type"]) for each in found] == [("use", "tel"), ("tha", "mic")]
    assert corpus.conditions["short2-short3"]["eval"].trials["english_only"].to_list() == [*"YYNN"]
