import subprocess
import sys

import numpy as np
import pytest
import soundfile
import typer
from typer.testing import CliRunner

from kwfast import Side
from kwfast.asr.transcription import FINISHED_SIDES, transcribe_corpus
from kwfast.cli.transcribe import transcribe
from kwfast.corpus.reading import read_corpus
from kwfast.errors import KwfastError
from tests.asr.tones import assert_heard, hear_tones, tones

LEFT, RIGHT = [("5", 0.5, 1.0), ("6", 3.0, 3.5)], [("7", 1.5, 2.0)]
EARLIER = ";; from an aligner\nknown 2 0.5 0.5 café 0.9"
KILLED_ON_THE_SECOND_SIDE = """
import os, signal, sys
from kwfast.asr.transcription import transcribe_corpus
from tests.asr.tones import hear_tones
steps = iter([hear_tones, lambda pieces: os.kill(os.getpid(), signal.SIGKILL)])
transcribe_corpus(sys.argv[1], lambda: lambda pieces: next(steps)(pieces), batch=1)
"""


@pytest.fixture
def corpus(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.column_stack([tones(LEFT, 4), tones(RIGHT, 4)]), 8000)
    soundfile.write(tmp_path / "mono.wav", tones(LEFT, 4), 8000)
    rows = ["known,mono.wav,,", "other end,call.wav,A,", "call,call.wav,B,", "late,mono.wav,,2"]
    (tmp_path / "sides.tsv").write_text(
        "side,audio,channel,start,speaker,set\n" + "".join(f"{row},x,background\n" for row in rows)
    )
    (tmp_path / "words.ctm").write_text(EARLIER, encoding="utf-8")
    return tmp_path


def assert_transcribed(folder):
    entries = read_corpus(folder).entries
    for side, said in {"other end": LEFT, "call": RIGHT, "late": [("6", 1, 1.5)]}.items():
        words = entries[side].side.read_words(entries[side].side.duration())
        assert_heard(list(zip(words.text, words.start, words.end, strict=True)), said)
    assert (folder / "words.ctm").read_text(encoding="utf-8").startswith(EARLIER + "\n")
    assert not (folder / FINISHED_SIDES).exists()


def test_channels_and_excerpts_get_their_own_words_once(corpus):
    (corpus / "words.ctm").chmod(0o600)
    assert transcribe_corpus(corpus, lambda: hear_tones).words == {"other end": 2, "call": 1, "late": 1}
    assert_transcribed(corpus)
    assert (corpus / "words.ctm").stat().st_mode & 0o777 == 0o600
    assert transcribe_corpus(corpus, pytest.fail).words == {}


@pytest.mark.parametrize(("settings", "pieces_left"), [("", 2), ("another model", 3)])
def test_a_killed_run_resumes(corpus, settings, pieces_left, pytestconfig):
    killed = subprocess.run([sys.executable, "-c", KILLED_ON_THE_SECOND_SIDE, corpus], cwd=pytestconfig.rootpath)
    assert killed.returncode == -9
    assert (corpus / "words.ctm").read_text(encoding="utf-8") == EARLIER
    asked = []
    transcribe_corpus(corpus, lambda: lambda pieces: asked.extend(pieces) or hear_tones(pieces), settings=settings)
    assert len(asked) == pieces_left
    assert_transcribed(corpus)


def test_bad_and_silent_recordings_do_not_hold_up_the_rest(corpus):
    (corpus / "damaged.wav").write_text("not audio")
    soundfile.write(corpus / "silent.wav", np.zeros(8000), 8000)
    with (corpus / "sides.tsv").open("a") as sides:
        sides.writelines(f"{name},{name}.wav,,,x,background\n" for name in ("absent", "damaged", "silent"))
    outcome = transcribe_corpus(corpus, lambda: hear_tones)
    assert (list(outcome.unreadable), outcome.words["silent"]) == (["absent", "damaged"], 0)
    assert_transcribed(corpus)


def test_a_second_run_at_the_same_time_is_refused(corpus):
    def load_recogniser():
        with pytest.raises(KwfastError, match="another process"):
            transcribe_corpus(corpus, pytest.fail)
        return hear_tones

    transcribe_corpus(corpus, load_recogniser)
    assert_transcribed(corpus)


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr("kwfast.asr.whisper.Whisper", lambda model, language: hear_tones)
    (app := typer.Typer()).command()(transcribe)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))


def test_single_recordings_get_a_ctm_beside_them_which_is_never_replaced(corpus, command):
    (corpus / "damaged.wav").write_text("not audio")
    result = command(*(corpus / f"{name}.wav" for name in ("damaged", "call", "mono")))
    assert "damaged.wav" in str(result.exception)
    for name, channel, said in ("call", "A", LEFT), ("call", "B", RIGHT), ("mono", None, LEFT):
        assert_heard(
            list(Side(corpus / f"{name}.wav", channel=channel, words=corpus / f"{name}.ctm").transcript().rows()), said
        )
    (corpus / "mono.ctm").write_text("corrected")
    assert "exists already" in command(corpus / "mono.wav").output
    assert (corpus / "mono.ctm").read_text() == "corrected"


def test_one_channel_goes_to_the_named_file(corpus, command):
    assert command(corpus / "call.wav", "--channel", "B", "--out", out := corpus / "new" / "b.ctm").exit_code == 0
    assert out.read_text().split()[1::3] == ["B", "7"]
    assert command(corpus / "call.wav", corpus / "mono.wav", "--out", corpus / "both.ctm").exit_code == 2
