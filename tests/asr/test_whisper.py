import os
import sys
from difflib import SequenceMatcher
from types import SimpleNamespace

import numpy as np
import pytest

from kwfast.asr.recognition import RATE
from kwfast.asr.whisper import Whisper, token_words
from kwfast.cli.transcribe import transcribe
from kwfast.corpus.reading import read_corpus
from kwfast.errors import InputError, KwfastError

SPECIAL = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|de|>", "<|transcribe|>", "<|notimestamps|>"]
VOCABULARY = [" yes", " no", ",", *(f" {number}" for number in range(300)), *SPECIAL]


def ids(*tokens):
    return [VOCABULARY.index(token) for token in tokens]


class Network:
    """Stands in for CTranslate2's model. It hears German, says what it is told to, and gives each token 0.2 s."""

    device, is_multilingual, n_mels = "cpu", True, 80

    def encode(self, features, to_cpu):
        assert features.shape == [1, 80, 3000]
        return features

    def detect_language(self, encoded):
        return [[("<|de|>", 0.9), ("<|en|>", 0.1)]]

    def generate(self, encoded, prompts, beam_size):
        assert encoded.shape[0] == len(prompts)
        self.prompts = prompts
        return [SimpleNamespace(sequences_ids=[ids(*text)]) for text in self.texts]

    def align(self, encoded, prompt, texts, frames):
        return [SimpleNamespace(alignments=[(min(step // 10, len(texts[0])), step) for step in range(frames // 2)])]


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    from tokenizers import Tokenizer, models

    monkeypatch.setattr("ctranslate2.models.Whisper", lambda *_, **__: Network())
    Tokenizer(models.WordLevel({token: n for n, token in enumerate(VOCABULARY)})).save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "model.bin").touch()
    return str(tmp_path)


def test_words_are_timed_and_loops_are_given_back(stand_in):
    whisper = Whisper(stand_in)
    whisper.network.texts = [[" yes", "<|en|>", ",", " 7"], [], [" yes", " no"] * 12, VOCABULARY[3:227]]
    assert whisper([np.zeros(RATE)] * 4) == [[("yes", 0, 0.2), ("7", 0.4, 0.6)], [], None, None]


def test_a_piece_shorter_than_two_steps_of_the_encoder_has_no_words(stand_in):
    whisper = Whisper(stand_in)
    whisper.network.texts = [[" yes"]]
    assert whisper([np.zeros(RATE * 3 // 100)]) == [[]]


@pytest.mark.parametrize(("language", "token"), [(None, "<|de|>"), ("en", "<|en|>")])
def test_the_language_is_detected_unless_it_is_given(stand_in, language, token):
    whisper = Whisper(stand_in, language)
    whisper.network.texts = [[]]
    whisper([np.zeros(RATE)])
    assert whisper.network.prompts == [ids("<|startoftranscript|>", token, "<|transcribe|>", "<|notimestamps|>")]


def test_an_unknown_language_is_refused(stand_in):
    with pytest.raises(InputError, match="did you mean 'en'"):
        Whisper(stand_in, "eng")


@pytest.mark.parametrize(
    ("name", "repository"),
    [
        ("openai/whisper-small", "Systran/faster-whisper-small"),
        ("openai/whisper-base.en", "Systran/faster-whisper-base.en"),
        ("openai/whisper-large", "Systran/faster-whisper-large-v1"),
        ("someone/converted", "someone/converted"),
    ],
)
def test_a_name_fetches_the_converted_model_without_telemetry(stand_in, monkeypatch, name, repository):
    fetched = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: fetched.append(name) or stand_in)
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    Whisper(name)
    assert fetched == [repository]
    assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"


def test_a_transformers_folder_is_refused_with_the_command_that_converts_it(tmp_path):
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(InputError, match=f"ct2-transformers-converter --model {tmp_path} "):
        Whisper(str(tmp_path))


def test_a_damaged_model_is_refused(tmp_path):
    for name in ("model.bin", "tokenizer.json"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="cannot be loaded as a Whisper model"):
        Whisper(str(tmp_path))


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        ([b' "', b"Uh", b"-", b"huh", b",", b" don", b"'t", b"."], [("Uh-huh", 1, 4), ("don't", 5, 7)]),
        ([b"caf", b"\xc3", b"\xa9", b" -", b" 3", b".", b"5"], [("café", 0, 3), ("3.5", 4, 7)]),
        ([b"\xe4\xbd", b"\xa0", "好".encode(), "。".encode()], [("你", 0, 2), ("好", 2, 3)]),
    ],
)
def test_tokens_join_into_words(pieces, words):
    def decode(tokens):
        return b"".join(pieces[token] for token in tokens).decode(errors="replace")

    assert token_words(list(range(len(pieces))), decode) == words


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with pytest.raises(KwfastError, match=r"pip install 'kwfast\[transcribe\]'"):
        Whisper("openai/whisper-tiny")


@pytest.mark.skipif("KWFAST_TEST_WHISPER" not in os.environ, reason="KWFAST_TEST_WHISPER names no model")
def test_a_real_model_finds_the_words_of_a_forced_alignment(shared, tmp_path, capsys):
    aligned = read_corpus(shared / "libri-sides").select("background")[0].side
    (tmp_path / "sides.tsv").write_text(f"side\taudio\tspeaker\tset\tend\none\t{aligned.path}\tx\tbackground\t10\n")
    transcribe([tmp_path], model=os.environ["KWFAST_TEST_WHISPER"])
    assert "Added" in capsys.readouterr().out

    found, said = read_corpus(tmp_path).entries["one"].side.read_words(10), aligned.read_words(aligned.duration())
    blocks = SequenceMatcher(None, found.text, said.text).get_matching_blocks()
    ours, theirs = np.array([(a + step, b + step) for a, b, size in blocks for step in range(size)]).T
    assert len(ours) > 0.8 * np.count_nonzero(said.end < 10)
    assert np.median(np.abs([found.start[ours] - said.start[theirs], found.end[ours] - said.end[theirs]])) < 0.15
