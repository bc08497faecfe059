import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from kwfast.cli.evaluate import evaluate, fuse
from kwfast.errors import InputError
from kwfast.evaluation.breakdown import assess
from kwfast.evaluation.metrics import Costs, measure
from kwfast.formats.scores import read_scores, write_scores
from kwfast.formats.tables import write_table
from kwfast.formats.trials import write_trials
from tests.evaluation.simulated_trials import simulated_trials

IDS = ("model", "side")
FUSE = "fuse ours.tsv theirs.txt --dev ours.tsv --dev theirs.txt --key key.tsv --out fused.tsv"


def run(command):
    app = typer.Typer()
    app.command("eval")(evaluate)
    app.command()(fuse)
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def trials(tmp_path, monkeypatch):
    """Writes a key, two score files in other orders, and a corpus, into the current folder.

    The outside system is 3 x llr + 7 of independent evidence, so the true fusion is llr + (outside - 7) / 3.
    """
    monkeypatch.chdir(tmp_path)
    trials = simulated_trials(speakers=60, sides=4, systems=1)
    trials = trials.with_columns(outside=3 * simulated_trials(1, speakers=60, sides=4)["llr"] + 7)
    write_trials("key.tsv", trials.select(*IDS, "is_target", "channel"))
    write_scores("ours.tsv", trials.select(*IDS, "llr", "system0").sort("llr"))
    trials.select(*IDS, "outside").reverse().write_csv("theirs.txt", separator=" ", include_header=False)
    sides = trials.select("side", "gender", speaker="test_speaker", audio="side", set=pl.lit("dev")).unique()
    write_table("sides.tsv", sides)
    Path("conditions/short").mkdir(parents=True, exist_ok=True)
    write_trials("conditions/short/dev.trials.tsv", trials.select(*IDS, "is_target"))
    write_table("conditions/short/dev.enroll.tsv", sides.select("side", model="side"))
    return trials


@pytest.mark.parametrize(
    ("arguments", "column", "costs"),
    [
        ("ours.tsv", "llr", Costs()),
        ("theirs.txt", "outside", Costs()),
        ("ours.tsv --column System0 --p-target 0.2 --c-miss 1 --c-fa 2", "system0", Costs(0.2, 1, 2)),
    ],
)
def test_eval_joins_by_id(trials, arguments, column, costs):
    found = json.loads(run(f"eval {arguments} --key key.tsv --json"))
    assert found.items() >= vars(measure(trials[column], trials["is_target"], costs)).items()


def test_eval_breaks_down_by_columns_of_the_key_and_the_sides(trials):
    command = "eval ours.tsv --key key.tsv --sides sides.tsv --by Channel --by gender"
    found, text = json.loads(run(f"{command} --json"))["by"], run(command)
    for name, value in ("channel", "tel-mic"), ("gender", "f"):
        expected = assess(trials.filter(**{name: value}), "llr", Costs())
        assert found[name][value]["eer"] == expected.metrics.eer
        assert found[name][value]["intervals"]["eer"] == pytest.approx(expected.intervals["eer"])
        row = next(line for line in text.splitlines() if line.startswith(f"{name}={value}"))
        assert f" {100 * expected.metrics.eer:.2f} " in row


def test_eval_keeps_empty_cells_and_counts_what_the_key_leaves_out(trials):
    write_scores("ours.tsv", trials.select(*IDS, llr=pl.when(pl.col("side") != "7").then("llr")))
    write_trials("key.tsv", trials.select(*IDS, is_target=pl.when(pl.col("model") != "0").then("is_target")))
    found = json.loads(run("eval ours.tsv --key key.tsv --json"))
    assert (found["empty"], found["ignored"], found["targets"] + found["nontargets"]) == (119, 119, len(trials) - 119)


@pytest.mark.parametrize("command", ["eval ours.tsv --key key.tsv", FUSE])
def test_missing_trials_are_named(trials, command):
    write_scores("ours.tsv", trials.select(*IDS, "llr")[12:])
    with pytest.raises(InputError, match=r"(?s)ours.tsv: lacks 12 of the 28,560 trials:\n  0 1\n  0 2\n.*and 2 more"):
        run(command)


def test_fuse_recovers_the_true_weights_of_an_outside_system(trials):
    weights = [float(line.split()[-1]) for line in run(FUSE).splitlines()[1:]]
    assert weights == pytest.approx([1, 1 / 3], rel=0.25)
    both = trials.join(read_scores("fused.tsv"), on=IDS, suffix="_fused")
    best = measure(both["llr"] + (both["outside"] - 7) / 3, both["is_target"]).cllr
    assert measure(both["llr_fused"], both["is_target"]).cllr == pytest.approx(best, abs=0.02)


def test_fuse_takes_chosen_columns_and_gives_zero_without_evidence(trials):
    write_scores("new.tsv", pl.DataFrame({"model": "x", "side": ["y", "z"], "system0": [None, 9.0]}))
    assert "system0 of new.tsv" in run("fuse new.tsv --dev ours.tsv --key key.tsv --out fused.tsv --column system0")
    silent, loud = read_scores("fused.tsv")["llr"]
    assert silent == 0 and loud > 4


@pytest.mark.parametrize("classes", ["12", "Gender"])
def test_side_information_removes_a_shift_between_classes(trials, classes):
    write_scores("ours.tsv", trials.select(*IDS, llr=pl.col("llr") + 4 * (pl.col("gender") == "f")))
    cllr = []
    for options in "", f"--corpus . --classes {classes}":
        run(f"fuse ours.tsv --dev ours.tsv --key key.tsv --out fused.tsv {options}")
        cllr.append(measure(read_scores("fused.tsv")["llr"], trials["is_target"]).cllr)
    assert cllr[1] < measure(trials["llr"], trials["is_target"]).cllr + 0.03 < cllr[0] - 0.05


def test_fuse_writes_a_submission(trials):
    run(f"{FUSE} --corpus . --submission sre08.txt --train-condition 8conv")
    fields = np.loadtxt("sre08.txt", str)
    expected = read_scores("fused.tsv").join(trials.select(*IDS, "gender"), on=IDS, maintain_order="left")
    assert (fields[:, :3] == ["8conv", "n", "short3"]).all()
    assert (fields[:, 3:6] == expected.select("gender", *IDS).to_numpy()).all()
    assert ((fields[:, 7] == "t") == (expected["llr"] > math.log(9.9)).to_numpy()).all()


def test_a_model_name_in_two_conditions_needs_the_condition(trials):
    Path("conditions/other").mkdir(parents=True, exist_ok=True)
    write_trials("conditions/other/dev.trials.tsv", trials.select(*IDS, "is_target"))
    write_table("conditions/other/dev.enroll.tsv", trials.select("model", side=pl.lit("0")).unique())
    with pytest.raises(InputError, match="name one with --condition"):
        run(f"{FUSE} --corpus . --classes 12")
    run(f"{FUSE} --corpus . --condition other --submission sre08.txt")
    assert set(np.loadtxt("sre08.txt", str, usecols=3)) == {"f"}


def test_fuse_is_never_fitted_on_eval(trials, tmp_path):
    (tmp_path / "sides.tsv").write_text((tmp_path / "sides.tsv").read_text().replace("\tdev", "\teval"))
    with pytest.raises(InputError, match="eval set"):
        run(f"{FUSE} --corpus .")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval ours.tsv --key key.tsv --column lrl", "no score column 'lrl'; did you mean 'llr'"),
        ("eval ours.tsv --key key.tsv --by chanel", "did you mean 'channel'"),
        ("eval ours.tsv --key ours.tsv", "labels no trial"),
        ("eval ours.tsv --key targets.txt", "targets.txt: needs both"),
        ("eval two.txt --key key.tsv", "choose from score_1, score_2"),
        ("eval ours.tsv --key key.tsv --sides one.tsv", "does not list the test side '2'"),
        (f"{FUSE} --dev ours.tsv", "not 2 and 3"),
        (f"{FUSE} --column system", "did you mean 'system0'"),
        (f"{FUSE} --classes 4", "need --corpus"),
        (f"{FUSE} --corpus . --classes gendre", "did you mean 'gender'"),
        (f"{FUSE} --corpus . --condition shorts", "did you mean 'short'"),
        (f"{FUSE} --out ./theirs.txt", "would be overwritten"),
    ],
)
def test_mistakes_are_named(trials, tmp_path, command, message):
    for name, text in {"targets.txt": "0 1 target", "two.txt": "0 1 0.5 0.7", "one.tsv": "side,room\n1,a"}.items():
        (tmp_path / name).write_text(text + "\n")
    with pytest.raises(InputError, match=message):
        run(command)
