import shutil
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer
from typer.testing import CliRunner

from kwfast.cli.data import check, prepare
from kwfast.corpus.reading import read_corpus, read_left_out
from kwfast.errors import InputError

SPEAKERS = [f"{number:03d}" for number in range(8)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(command):
    app = typer.Typer()
    app.command()(prepare)
    app.command()(check)
    return CliRunner().invoke(app, command)


def prepared(arguments="", source="source", out="corpus", lost=()):
    """The corpus, which must lack the `lost` names, or that many, and nothing else."""
    result = invoke(f"prepare {source} --out {out} {arguments}")
    if result.exception:
        raise result.exception
    names = [Path(name).name for names in read_left_out(Path(out)).values() for name in names]
    assert len(names) == lost if isinstance(lost, int) else sorted(names) == sorted(lost)
    assert ("No problems" in result.output) == (not lost)
    assert not lost or all(name in result.stdout for name in names[:10])
    return read_corpus(out)


def write(name, lines=()):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def record(names, channels=1):
    """A second of noise under each name, different for each."""
    for name in names:
        write(name)
        noise = np.random.default_rng(list(name.encode())).integers(-999, 999, (2000, channels), np.int16)
        soundfile.write(name, noise, 2000, format="NIST" if name.endswith(".sph") else None)


def speaker_folders(root="source", speakers=SPEAKERS, takes=3):
    record(f"{root}/{speaker}/{speaker}-{take}.wav" for speaker, take in product(speakers, range(takes)))


def trials(corpus):
    """Each trial's enrolled entries, tested entry and label."""
    for protocol in (protocol for protocols in corpus.conditions.values() for protocol in protocols.values()):
        for model, side, label in protocol.trials[:, :3].iter_rows():
            yield [corpus.entries[each] for each in protocol.enrolments[model]], corpus.entries[side], label


def speakers(corpus):
    return {name: {entry.speaker for entry in corpus.select(name)} for name in ("background", "dev", "eval")}


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.tsv")}


def test_speaker_folders_get_disjoint_sets_and_trials_across_sessions():
    record(f"source/wav/{speaker}/day{day}/{take}.wav" for speaker, day, take in product(SPEAKERS, range(3), "ab"))
    write("source/wav/000/day0/a.ctm", ["a 1 0 0.5 hello"])
    write("source/wav/000/day0/._a.wav")
    corpus = prepared()
    assert [len(names) for names in speakers(corpus).values()] == [4, 2, 2]
    assert sorted(set.union(*speakers(corpus).values())) == SPEAKERS
    assert [entry.id for entry in corpus.entries.values() if entry.side.has_words] == ["000/day0/a"]
    assert {(len(enrolled), label) for enrolled, _, label in trials(corpus)} == {*product((1, 3), (True, False))}
    for enrolled, tested, label in trials(corpus):
        assert label == (enrolled[0].speaker == tested.speaker)
        assert tested.side.path.parent not in {entry.side.path.parent for entry in enrolled}


@pytest.mark.parametrize(("count", "sizes"), [(11, [3, 6, 2]), (16, [6, 6, 4]), (32, [16, 8, 8])])
def test_dev_gets_enough_speakers_to_calibrate(count, sizes):
    speaker_folders(speakers=range(count), takes=2)
    assert [len(names) for names in speakers(prepared()).values()] == sizes


def test_a_copy_of_a_recording_never_meets_it():
    speaker_folders()
    for speaker in SPEAKERS:
        shutil.copy(f"source/{speaker}/{speaker}-0.wav", f"source/{speaker}/{speaker}-copy.wav")
    for enrolled, tested, _ in trials(prepared()):
        assert tested.side.path.read_bytes() not in {entry.side.path.read_bytes() for entry in enrolled}


def test_the_seed_decides_and_nothing_is_replaced_unasked():
    speaker_folders()
    first = speakers(prepared())
    prepared(out="again")
    assert files("again") == files("corpus")
    with pytest.raises(InputError, match="give --replace"):
        prepared("--seed 1")
    assert files("again") == files("corpus")
    assert speakers(prepared("--seed 1 --replace")) != first


def test_a_corpus_round_its_recordings_can_be_moved():
    speaker_folders("corpus/audio")
    prepared(source="corpus/audio")
    Path("corpus").rename("moved")
    assert invoke("check moved").stdout.endswith("No problems.\n")


def test_calls_need_a_channel():
    record((f"source/{speaker}/{take}.wav" for speaker, take in product(SPEAKERS, "ab")), channels=2)
    assert invoke("prepare source --out first").stdout.count("has 2 channels") == 16
    assert {entry.side.channel for entry in prepared("--channel B").entries.values()} == {1}


def test_one_session_a_speaker_needs_consent():
    record(f"source/{speaker}/day/{take}.wav" for speaker, take in product(SPEAKERS, "ab"))
    with pytest.raises(InputError, match="--same-session"):
        prepared()
    assert not Path("corpus").exists()
    assert all(tested not in enrolled for enrolled, tested, _ in trials(prepared("--same-session")))


@pytest.mark.parametrize("words", ["all.ctm", "aligned"])
def test_word_times_from_elsewhere(words):
    speaker_folders()
    write("all.ctm", ["003-1 1 0.25 0.5 Hello"])
    write("aligned/003/003-1.json", ['{"segments": [{"words": [{"word": "Hello", "start": 0.25, "end": 0.75}]}]}'])
    found = prepared(f"--words {words}").entries["003-1"].side.read_words(1)
    assert (found.text, *found.start, *found.end) == (("hello",), 0.25, 0.75)


def test_feature_files_in_place_of_audio():
    for seed, (speaker, take) in enumerate(product(SPEAKERS, "ab")):
        write(f"source/{speaker}/{take}.npy")
        np.save(f"source/{speaker}/{take}.npy", np.random.default_rng(seed).normal(size=(50, 3)))
    assert prepared().entries["007/b"].side.read_features().shape == (50, 3)


def test_a_voxceleb_list_becomes_the_eval_trials():
    record(f"source/id{speaker}/{video}/1.wav" for speaker, video in product(SPEAKERS, "xy"))
    write("list.txt", ["1 id000/x/1.wav id000/y/1.wav", "0 id000/x/1.wav id001/y/1.wav"])
    corpus = prepared("--trials list.txt")
    protocol = corpus.conditions["trials"]["eval"]
    assert protocol.enrolments == {"id000/x/1.wav": ("id000/x/1",)}
    assert protocol.trials.select("side", "is_target").rows() == [("id000/y/1", True), ("id001/y/1", False)]
    assert speakers(corpus)["eval"] == {"id000", "id001"}
    assert len(corpus.conditions["trials"]["dev"].trials) > 0


def test_librispeech():
    subsets = {"train-clean-100": ["19", "26"], "dev-clean": ["84", "174"], "test-other": ["367", "533"]}
    for subset, speaker, chapter in ((name, *pair) for name in subsets for pair in product(subsets[name], "12")):
        stem = f"source/LibriSpeech/{subset}/{speaker}/{chapter}/{speaker}-{chapter}"
        record([f"{stem}-0000.flac", f"{stem}-0001.flac"])
        write(f"{stem}.trans.txt")
    write("source/LibriSpeech/SPEAKERS.TXT", [";ID  |SEX| SUBSET", "19   | F | train-clean-100  | 25.19 | A Name"])
    corpus = prepared()
    assert list(speakers(corpus).values()) == [set(names) for names in subsets.values()]
    assert corpus.entries["19-2-0001"].side.information == {"gender": "f", "language": "eng", "session": "19-2"}


def test_a_kaldi_directory_with_its_own_trials():
    utterances = [f"{speaker}-{take}" for speaker, take in product(SPEAKERS, "ab")]
    record((f"calls/{name}.sph" for name in utterances), channels=2)
    write("source/wav.scp", (f"{name} sph2pipe -f wav -p -c 2 calls/{name}.sph |" for name in utterances))
    write("source/utt2spk", (f"{name} {name[:3]}" for name in utterances))
    write("source/reco2file_and_channel", (f"{name} call{name} B" for name in utterances))
    write("source/trials", ["000 000-b target", "000 001-a nontarget"])
    write("source/ctm", ["call000-a A 0 1 other", "call000-a B 0 1 own"])
    corpus = prepared()
    side = corpus.entries["000-a"].side
    assert (side.channel, side.read_words(1).text) == (1, ("own",))
    assert corpus.conditions["trials"]["eval"].enrolments == {"000": ("000-a",)}
    assert speakers(corpus)["eval"] == {"000", "001"}


@pytest.mark.parametrize("file", ["/", "x" * 300 + "/a.wav"], ids=["no name", "too long"])
def test_an_impossible_path_is_one_sides_problem(file):
    speaker_folders("calls")
    names = [path.stem for path in Path("calls").rglob("*.wav")]
    write("source/wav.scp", [f"000-bad {file}", *(f"{name} calls/{name[:3]}/{name}.wav" for name in names)])
    write("source/utt2spk", (f"{name} {name[:3]}" for name in ["000-bad", *names]))
    with pytest.raises(InputError, match="has 1 problem; `kwfast run --skip-bad`"):
        prepared()


def nist_lists(models):
    record((f"source/data/{name}{model}.sph" for name, model in product(("tr", "te"), models)), channels=2)
    write("source/short2.trn", (f"{model} TR{model}.sph:A" for model in models))
    write("source/short2-short3.ndx", (f"{model} m te{other}:B" for model, other in product(models, models)))


def test_nist_lists_with_a_key_are_shared_among_the_sets():
    nist_lists(SPEAKERS)
    key = (f"{model},te{other},b,{'non' * (model != other)}target,Y" for model, other in product(SPEAKERS, SPEAKERS))
    write("source/keys/short2-short3.key", ["model,segment,channel,type,flag", *key])
    corpus = prepared(lost=56)
    assert corpus.conditions["short2-short3"]["eval"].trials["flag"].to_list() == ["Y"] * 4
    assert [len(names) for names in speakers(corpus).values()] == [4, 2, 2]
    found = [(enrolled.id, tested.id, label) for (enrolled,), tested, label in trials(corpus)]
    assert len(found) == 8
    assert all(label == (enrolled[2:5] == tested[2:5]) for enrolled, tested, label in found)


def test_blind_nist_lists_take_their_background_from_elsewhere():
    nist_lists(["8", "9"])
    with pytest.raises(InputError, match="--background"):
        prepared()
    speaker_folders("others")
    corpus = prepared("--background others")
    assert [entry.id for entry in corpus.select("eval")] == ["te8:b", "te9:b", "tr8:a", "tr9:a"]
    assert corpus.conditions["short2-short3"]["eval"].trials["is_target"].to_list() == [None] * 4
    assert speakers(corpus)["dev"] < set(SPEAKERS)


def test_six_splits_of_a_corpus():
    speaker_folders(speakers=range(12), takes=9)
    write("source/words.ctm", ["3-1 1 0 1 hello"])
    prepared(out="usual")
    corpus = prepared("--protocol boakye2004 --tested-splits 4,5,6", source="usual")
    places = Counter((entry.side.information["split"], entry.set) for entry in corpus.entries.values())
    assert places == dict.fromkeys(zip("123456", [*["background"] * 3, "dev", "eval", "eval"], strict=True), 18)
    sizes = {name: {*map(len, each["eval"].enrolments.values())} for name, each in corpus.conditions.items()}
    assert sizes == {"1-side": {1}, "2-sides": {2}, "4-sides": {4}, "8-sides": {8}}
    assert corpus.entries["3-1"].side.read_words(1).text == ("hello",)
    again = prepared("--protocol boakye2004 --tested-splits 4,5,6 --replace", source="usual", out="usual")
    assert (again.conditions.keys(), again.entries["3-1"].side.has_words) == (sizes.keys(), True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--protocol boakye2004", "six splits need at least 12 speakers"),
        ("--protocol boakye2004 --tested-splits 1,7", "numbers from 1 to 6"),
        ("--words other.ctm", r"other\.ctm: names no side"),
        ("--information other.csv", r"other\.csv:2: the source has no side 'x'; its ids look like '000-0'"),
        ("--trials other.txt", r"other\.txt:1: 'x' names no side"),
        ("--lexicon absent", "absent: cannot be read"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(arguments, message):
    speaker_folders()
    write("other.ctm", ["x 1 0 1 a"])
    write("other.csv", ["side,gender", "x,f"])
    write("other.txt", ["000-0 x target"])
    with pytest.raises(InputError, match=message):
        prepared(arguments)
    assert not Path("corpus").exists()


def test_check_lists_problems_and_coverage():
    speaker_folders()
    write("source/words.ctm", ["000-0 1 0 0.5 you", "000-0 1 0.5 0.5 know"])
    prepared()
    Path("source/001/001-0.wav").unlink()
    result = invoke("check corpus --keywords 'You know,so what' --recipe boakye2004")
    counts = {line.rsplit(None, 4)[0]: line.split()[-4:] for line in result.stdout.splitlines() if line}
    assert (counts["you know"][0], counts["so what"], counts["um"]) == ("1", ["0"] * 4, ["0"] * 4)
    assert "sides.tsv:5: side '001-0'" in result.stdout
    assert isinstance(result.exception, InputError)
    assert "has 1 problem; `kwfast run --skip-bad`" in str(result.exception)
