import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from kwfast.evaluation import plots
from kwfast.evaluation.metrics import Costs, SortedScores, measure
from kwfast.evaluation.report import KeywordRow, Section, write_det_plot, write_report
from tests.evaluation.simulated_trials import simulated_trials

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = '<script src="x">&{{ 7 * 7 }}</script>'


@pytest.fixture
def page(tmp_path):
    def written(*sections, keywords=(), facts=None):
        write_report(tmp_path / "report.html", sections, keywords, facts or {})
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return written


@pytest.fixture(scope="module")
def gaussians():
    """Calibrated scores, N(±2, 2²), at evenly spaced quantiles."""
    deviates = norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    return SortedScores(2 + 2 * deviates, -2 + 2 * deviates, 0)


def test_the_page_holds_every_plot_and_figure_and_nothing_from_outside(page):
    trials = simulated_trials(systems=2)
    keywords = [KeywordRow("you know", 1234, 0.0125, 0.321), KeywordRow("um", 0, 0)]
    html = page(Section("short", "dev", trials, ("system0", "system1")), keywords=keywords)
    titles = re.findall('aria-label="(.*?)"', html)
    assert titles == ["DET curves", "Score distributions", "Tippett plot", "Calibration"]
    for part in trials, trials.filter(gender="f"), trials.filter(channel="tel-mic"):
        assert f"<td>{100 * measure(part['llr'], part['is_target']).eer:.2f}" in html
    assert f"<td>{100 * measure(trials['system1'], trials['is_target']).eer:.2f}</td>" in html
    assert all(f">{cell}<" in html for cell in ("you know", "1,234", "1.25", "0.321"))
    assert not re.search(r'<script|src=|url\(|href="[^#]|speaker\d', html)


def test_users_text_stays_text(page):
    trials = simulated_trials().with_columns(pl.col("llr").alias(MARKUP), pl.col("gender").replace("f", MARKUP))
    section = Section(MARKUP, MARKUP, trials, (MARKUP,), [MARKUP])
    html = page(section, keywords=[KeywordRow(MARKUP, 1, 1)], facts={MARKUP: MARKUP})
    assert "<script" not in html
    assert html.count("&lt;script src=&#34;x&#34;&gt;&amp;{{ 7 * 7 }}") == 10


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"is_target": None}, "have no label"),
        ({"is_target": True}, "labelled trials are targets"),
        ({"is_target": False}, "labelled trials are non-targets"),
        ({"is_target": None, "llr": None}, "There are no scores"),
        ({"system0": None}, "no scores"),
        ({"llr": 0.0}, ">50.00<"),
        ({"llr": pl.col("is_target") * 2e6 - 1e6}, ">0.00<"),
    ],
)
def test_odd_sections_still_make_a_sound_page(page, change, said):
    html = page(Section("short", "eval", simulated_trials(systems=1).with_columns(**change), ("system0",)))
    assert said in html
    assert not re.search(r"\b(nan|inf)\b", html)


def test_a_page_without_trials_says_so(page):
    assert "No trials were scored" in page()


def test_gaussian_scores_make_a_straight_det_curve(gaussians):
    plot = plots.det_plot([gaussians])
    curve = plot.lines[-1]
    shown = (np.abs([curve.x, curve.y]) < 3).all(axis=0)
    assert shown.sum() > 50
    np.testing.assert_allclose((curve.x + curve.y)[shown], -2, atol=0.01)
    assert {label: tick for tick, label in plot.x.ticks.items()}["5"] == pytest.approx(norm.ppf(0.05))


def test_tippett_curves_cross_and_are_to_base_10(gaussians):
    _, targets, others, case = plots.tippett_plot(gaussians.targets, gaussians.nontargets, np.log(100)).lines
    np.testing.assert_allclose(targets.y, 100 * norm(2, 2).cdf(targets.x * np.log(10)), atol=0.01)
    np.testing.assert_allclose(others.y, 100 * norm(-2, 2).sf(others.x * np.log(10)), atol=0.01)
    assert case.x == pytest.approx([2, 2])


@pytest.mark.parametrize(("shift", "gap"), [(0, 0), (2, norm.cdf(-2) + 0.5 - 2 * norm.cdf(-1))])
def test_the_calibration_gap_opens_when_scores_are_shifted(gaussians, shift, gap):
    shifted = SortedScores(gaussians.targets + shift, gaussians.nontargets + shift, 0)
    _, least, actual, _ = plots.calibration_plot(shifted, Costs()).lines
    assert np.interp(0, least.x, least.y) == pytest.approx(2 * norm.cdf(-1), abs=0.001)
    assert np.interp(0, actual.x, actual.y - least.y) == pytest.approx(gap, abs=0.001)


def test_a_standalone_det_plot_is_valid_svg_whose_curves_cross_the_diagonal_at_the_eer(tmp_path):
    trials = simulated_trials(systems=1)
    write_det_plot(tmp_path / "det.svg", {MARKUP + "\0": trials["llr"], "b": trials["system0"]}, trials["is_target"])
    image = ElementTree.parse(tmp_path / "det.svg")
    texts = list(image.iter(SVG + "text"))
    assert [text.text for text in texts[-2:]] == [MARKUP, "b"]

    *_, fused = image.iter(SVG + "polyline")
    x, y = np.array([point.split(",") for point in fused.get("points").split()], float).T
    ticks = [next(float(text.get("x")) for text in texts if text.text == label) for label in ("5", "20")]
    deviate = np.interp(x[np.abs(x + y - 400).argmin()], ticks, norm.ppf([0.05, 0.2]))
    assert norm.cdf(deviate) == pytest.approx(measure(trials["llr"], trials["is_target"]).eer, abs=0.01)
