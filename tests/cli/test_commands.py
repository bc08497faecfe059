import hashlib
import json
import subprocess
import sys

import pytest

import kwfast
from tests.jobs import assert_same_scores


def test_the_demo_runs_and_eval_agrees_with_it(command, tmp_path):
    assert "simulated" in command("demo --out demo")
    found = json.loads(
        command("eval demo/scores/short.eval.tsv --key demo/corpus/conditions/short/eval.trials.tsv --json")
    )
    reported = json.loads((tmp_path / "demo/metrics.json").read_text())["conditions"]["short"]["eval"]["llr"]
    assert found["eer"] == pytest.approx(reported["eer"]) and found["eer"] < 0.1


def test_the_demo_leaves_a_users_corpus_alone(command):
    assert "not the demo's" in command("demo --out .", status=2)


def test_train_then_score(command, tmp_path, finished_run):
    command("train corpus --out model.h5")
    assert "short eval" in command("score model.h5 corpus --out scored")
    assert_same_scores(finished_run, tmp_path / "scored")
    assert (
        json.loads(command("info model.h5 --json"))["Model"]
        == json.loads(command("info scored --json"))["Store of model"]
    )


def test_verify_records_what_it_used(command, default_model, simulated_sides):
    known, test = simulated_sides["eval00-0"], simulated_sides["eval00-1"]
    of_known, of_test = (side.information["channel_type"] for side in (known, test))
    line = (
        f"verify run/model.h5 audio/eval00-1.wav --words corpus/words.ctm --info channel_type={of_test} "
        f"--enroll audio/eval00-0.wav --enroll-words corpus/words.ctm --enroll-info channel_type={of_known}"
    )
    record, expected = json.loads(command(f"{line} --json --p-target 0.5")), default_model.verify(known, test)
    assert record["llr"] == pytest.approx(expected.llr, abs=1e-4) and record["decision"] == "accept"
    assert record["inputs"]["test"]["sha256"]["audio"] == hashlib.sha256(test.path.read_bytes()).hexdigest()
    assert (record["model"], record["version"]) == (default_model.identity, kwfast.__version__)
    assert record["test_seconds"] == expected.test_seconds and len(record["evidence"]) == len(expected.evidence)
    assert f"log10 LR {expected.log10_lr:+.2f}" in command(line)


def test_a_watch_list_from_enrolling_to_forgetting(command):
    assert "give --model" in command("enroll list.h5 first audio/eval00-0.wav", status=2)
    command("enroll list.h5 first audio/eval00-0.wav audio/eval00-1.wav --model run/model.h5")
    assert "lists 'first' already" in command("enroll list.h5 first audio/eval00-2.wav", status=2)
    command("enroll list.h5 first audio/eval00-2.wav --add")
    assert "lists 9" in command("enroll list.h5 --corpus corpus --set dev")
    assert "llr +" in command("verify list.h5 audio/eval00-3.wav --name first")
    (answer,) = json.loads(command("identify list.h5 audio/eval00-3.wav --json"))
    assert answer["candidates"][0]["name"] == "first"
    assert "lists 9" in command("rebuild list.h5 run/model.h5")
    assert "Removed from list.h5" in command("forget first list.h5")
    assert "none of them" in command("identify list.h5 audio/eval00-3.wav")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run nowhere --out out", "nowhere"),
        ("run corpus --out out --recipe defualt", "did you mean 'default'"),
        ("run corpus --out corpus/sides.tsv/out", "cannot be written"),
        ("verify run/model.h5 missing.wav --enroll audio/eval00-0.wav", "missing.wav"),
        ("verify corpus/sides.tsv audio/eval00-1.wav --enroll audio/eval00-0.wav", "not a kwfast model"),
        ("verify run/model.h5 audio/eval00-1.wav --enroll audio/eval00-0.wav --segments soon", "segments are times"),
        ("verify run/model.h5 audio/eval00-1.wav --enroll audio/eval00-0.wav --info channel=B", "argument 'channel'"),
        ("train corpus --out corpus/sides.tsv", "would be lost"),
        ("tune corpus --out run/model.h5", "must end in .toml"),
        ("demo --out run", "not the demo's"),
        ("info corpus", "is a corpus"),
        ("calibrate run/model.h5 corpus --out run", "would be overwritten"),
    ],
)
def test_bad_input_exits_with_2_and_is_named(command, line, message):
    assert message in command(line, status=2)


def test_help_imports_nothing_heavy():
    imported = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kwfast", "--help"], capture_output=True, text=True, check=True
    )
    assert "verify" in imported.stdout and "typer" in imported.stderr and "numpy" not in imported.stderr


def test_escape_codes_in_names_never_reach_the_terminal(command, tmp_path):
    name = "call\x1b]0;title\x07\x9b2J"
    (tmp_path / f"{name}.wav").symlink_to("audio/eval00-0.wav")
    printed = [
        command(f"enroll '{name}.h5' first '{name}.wav' --model run/model.h5"),
        command(f"identify '{name}.h5' '{name}.wav'"),
        command(f"forget first '{name}.h5'"),
        command(f"info '{name}.missing'", status=2),
    ]
    assert all(r"call\x1b]0;title" in text and text.replace("\n", "").isprintable() for text in printed)
