import json

import pytest
import soundfile

from kwfast.corpus.reading import read_corpus
from kwfast.formats.word_times import read_word_times
from tests.jobs import words_of


@pytest.fixture
def said(simulated_sides, tmp_path):
    """The words of call.wav, which call.txt beside it holds too."""
    words = words_of(side := simulated_sides["eval00-1"])
    soundfile.write(tmp_path / "call.wav", *side.read_audio())
    (tmp_path / "call.txt").write_text(" ".join(word for word, _, _ in words).capitalize() + ".")
    return words


def test_align_prints_ctm_and_writes_either_format(command, said, tmp_path):
    printed = command("align run/model.h5 call.wav")
    assert [line.split()[4] for line in printed.splitlines()] == [word for word, _, _ in said]
    assert float(printed.splitlines()[2].split()[2]) == pytest.approx(said[2][1], abs=0.06)
    for _ in range(2):  # its own output needs no flag
        command(f"align run/model.h5 call.wav --text '{(tmp_path / 'call.txt').read_text()}' --out out.ctm")
    command("align run/model.h5 call.wav --text call.txt --out out.TextGrid")
    assert (tmp_path / "out.ctm").read_text() == printed
    assert list(read_word_times(tmp_path / "out.TextGrid").text) == [word for word, _, _ in said]
    (tmp_path / "mine.ctm").write_text("mine")
    assert "would be lost" in command("align run/model.h5 call.wav --out mine.ctm", status=2)
    assert "has no text" in command("align run/model.h5 audio/eval00-0.wav", status=2)


def test_verify_finds_the_text_beside_a_recording(command, said):
    def verified(options=""):
        return json.loads(command(f"verify run/model.h5 call.wav --enroll audio/eval00-0.wav --json {options}"))

    assert verified()["text_llr"] > 0 > verified("--text 'my voice is my password'")["text_llr"]
    assert verified("--text none")["text_llr"] is verified("--words none")["text_llr"] is None
    printed = command("verify run/model.h5 call.wav --enroll audio/eval00-0.wav")
    assert "says its text: llr +" in printed and "evidence along time" in printed


SOURCES = {
    "beside": lambda name, text: {f"{name[:6]}/{name}.{'lab' if name.endswith('0') else 'txt'}": f"{text}\n"},
    "subtitles": lambda name, text: {f"{name[:6]}/{name}.srt": f"1\n00:00:00,000 --> 00:00:05,000\n{text}\n"},
    "kaldi": lambda name, text: {
        "wav.scp": f"{name} {name[:6]}/{name}.wav\n",
        "utt2spk": f"{name} {name[:6]}\n",
        "text": f"{name} {text}\n",
    },
    "nemo": lambda name, text: {
        "all.json": json.dumps({"audio_filepath": f"{name[:6]}/{name}.wav", "label": name[:6], "text": text}) + "\n"
    },
    "librispeech": lambda name, text: {f"{name[:6]}/{name[:8]}.trans.txt": f"{name} {text.upper()}\n"},
}


@pytest.mark.parametrize("layout", SOURCES)
def test_prepare_takes_the_text_of_each_layout(command, simulated_sides, tmp_path, layout):
    texts = {}
    for number, side in enumerate(simulated_sides.values()):
        name = f"{100_000 + number // 4}-1-{number % 4}"
        texts[name] = [word for word, _, _ in words_of(side)]
        (folder := tmp_path / "source" / name[:6]).mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.wav").symlink_to(side.path)
        for file, line in SOURCES[layout](name, '"' + " ".join(texts[name])).items():
            with (tmp_path / "source" / file).open("a") as opened:
                opened.write(line)
    assert "No problems" in command("prepare source --out prepared --same-session")
    assert {id: entry.side.read_text() for id, entry in read_corpus(tmp_path / "prepared").entries.items()} == texts
    if layout == "kaldi":
        assert {line.split()[0] for line in command("align run/model.h5 prepared").splitlines()} == texts.keys()
