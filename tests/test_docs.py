"""The examples in the manual and in examples/, run after the demo as a reader would run them."""

import os
import re
import runpy
import shlex
import sys
import textwrap
from pathlib import Path

import pytest

import kwfast
from kwfast.cli.main import app
from kwfast.recipes.files import load_recipe

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")], key=lambda page: page.name == "privacy.md")  # it forgets


@pytest.fixture(scope="module", autouse=True)
def after_the_demo(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("reader"))
        app(["demo", "--out", "demo"], standalone_mode=False)
        yield


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("evaluate_corpus", r"default +short +EER \d\.\d%"),
        ("verify_callers", r"(?s)\+\d\.\d, accept.*list: eval00.*reject.*none of them"),
        ("hmm_kernels", r"(?s)finds (9\d|100)%.*same voice: \+.*another voice: -"),
        ("own_vectors", r"short: dev EER [123]?\d\.\d%"),
    ],
)
def test_an_example(name, expected, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "demo/corpus"])
    runpy.run_path(ROOT / "examples" / f"{name}.py")
    assert re.search(expected, capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_and_examples_work(page):
    text, names = page.read_text(encoding="utf-8"), {"kwfast": kwfast}
    for target in re.findall(r"\]\(([^)#]+)[^)]*\)", text):
        assert (page.parent / target).exists(), target
    for language, indented in re.findall(r"```(\w+)\n(.*?) *```", text, re.DOTALL):
        code = textwrap.dedent(indented)
        if language != "toml" and "pretrained" in code and not os.environ.get("KWFAST_ENCODER"):
            continue  # it would download the encoder
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "toml":
            Path("example.toml").write_text(code, encoding="utf-8")
            assert load_recipe("example.toml").systems
        else:
            for line in code.replace("\\\n", "").splitlines():
                if re.match(r"kwfast (?!demo).*( demo\b|callers\.db)|kwfast recipe", line):
                    assert not app(shlex.split(line, comments=True)[1:], standalone_mode=False)
