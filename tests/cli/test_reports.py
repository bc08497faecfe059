import tomllib
from xml.etree import ElementTree

import kwfast
from kwfast.recipes.files import load_recipe
from tests.jobs import QUICK


def test_verify_writes_a_case_report_with_its_command(command, tmp_path):
    line = "verify run/model.h5 audio/eval00-1.wav --enroll audio/eval00-0.wav"
    assert command(f"{line} --report case.html") == command(line)
    assert f"kwfast {line} --report case.html" in (tmp_path / "case.html").read_text("utf-8")
    command("enroll list.h5 ann audio/eval00-0.wav --model run/model.h5")
    command("verify list.h5 audio/eval00-1.wav --name ann --report case.html --no-audio")
    page = (tmp_path / "case.html").read_text("utf-8")
    assert "Known: <bdi>eval00-0.wav" in page and "<audio" not in page


def test_a_run_keeps_its_recipe_and_its_plots(finished_run, default_model):
    assert load_recipe(finished_run / "recipe-used.toml") == load_recipe("default")
    for name in ("det", "distribution", "tippett", "calibration"):
        assert ElementTree.parse(finished_run / f"plots/short.eval.{name}.svg").getroot().tag.endswith("svg")
    assert ("<h2>Keywords" in (finished_run / "report.html").read_text("utf-8")) == bool(default_model.keywords)


def test_recipe_prints_the_built_in_ones(command):
    for name in command("recipe").split():
        assert load_recipe(tomllib.loads(command(f"recipe {name}"))) == load_recipe(name)
    assert "did you mean 'icsi2008'" in command("recipe icsi208", status=2)


def test_a_recipe_sets_the_number_of_states(simulated_corpus):
    units = {"kind": "words", "frontends": ["mfcc"], "keyword_count": 3, "states": 4, "sound_states": 1}
    recipe = QUICK | {"units": {"gmm": units}, "augmentation": {"channels": 0}}
    words = kwfast.train(simulated_corpus, recipe).extractors["gmm"]
    assert len(words.means[0]) == 3 * 4 + len(words.inventory.symbols)
