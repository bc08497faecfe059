"""Folders and feature files in the commands that take recordings."""

import json
import os
import shutil
from pathlib import Path

import pytest

import kwfast
from kwfast.cli.recordings import sides_of
from kwfast.formats.features import FEATURE_SUFFIXES


@pytest.mark.parametrize("model", ["run/model.h5", "pretrained"])
def test_a_flat_folder_is_enrolled_and_searched(command, model):
    if model == "pretrained" and not os.environ.get("KWFAST_ENCODER"):
        pytest.skip("needs a speaker encoder")
    for folder, take in (("known", 0), ("calls", 1)):
        Path(folder).mkdir()
        for name in ("eval00", "eval01"):
            shutil.copy(f"audio/{name}-{take}.wav", f"{folder}/{name}.wav")
    Path("known/eval00.json").write_text('{"direction": "inbound"}')
    assert "Enrolled 2 speakers" in command(f"enroll list.h5 known --model {model}")
    assert kwfast.WatchList("list.h5").names == ["eval00", "eval01"]
    answers = json.loads(command("identify list.h5 calls --json"))
    found = [(each["recording"], each["candidates"][0]["name"]) for each in answers]
    assert found == [("calls/eval00.wav", "eval00"), ("calls/eval01.wav", "eval01")]


def test_folders_inside_are_speakers_and_other_files_are_named(command):
    Path("known/ann").mkdir(parents=True)
    for take in range(2):
        shutil.copy(f"audio/eval00-{take}.wav", "known/ann")
    Path("known/ann/memo.xyz").touch()
    command("enroll list.h5 --corpus known --model run/model.h5")
    command("enroll list.h5 again known/ann")
    assert [len(kwfast.WatchList("list.h5").sources(name)) for name in ("ann", "again")] == [2, 2]
    assert "or lists: 1 (known/ann/memo.xyz)" in command("identify absent.h5 known", status=2)


def test_the_clips_of_common_voice_are_not_one_speaker(command):
    Path("voices/clips").mkdir(parents=True)
    Path("voices/validated.tsv").write_text("client_id\tpath\na\t1.mp3\n")
    assert "holds Common Voice" in command("enroll list.h5 voices --model run/model.h5", status=2)


def test_a_converted_recording_keeps_its_word_times(tmp_path):
    (tmp_path / "a.mp3.ctm").write_text("a.mp3 1 0 1 own\n")
    assert sides_of([tmp_path / "a.mp3.wav"], None, None, None, None, {})[0].has_words


@pytest.mark.parametrize("suffix", FEATURE_SUFFIXES)
def test_features_are_not_taken_for_audio(tmp_path, suffix):
    (side,) = sides_of([tmp_path / f"a{suffix}"], None, None, None, None, {})
    assert (side.has_features, side.has_audio) == (True, False)


@pytest.mark.parametrize("name", ["a.b.json", "a.b.wav.json", "a.b.wav.words.json"])
def test_word_times_beside_a_recording(tmp_path, name):
    for each, word in {"a.json": "other", "a.b.mp3.json": "other", name: "own"}.items():
        (tmp_path / each).write_text(json.dumps({"segments": [{"words": [{"text": word, "start": 0, "end": 1}]}]}))
    (side,) = sides_of([tmp_path / "a.b.wav"], None, None, None, None, {})
    assert side.read_words(1).text == ("own",)
