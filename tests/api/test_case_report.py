"""Case reports of simulated voices, in a real browser."""

import hashlib
import shutil

import numpy as np
import pytest
import soundfile

import kwfast
from kwfast.corpus.simulated_speech import Voice, speak
from tests.jobs import remade, words_of
from tests.scenes import RATE, conversation, ringing

HOSTILE = "<script>document.title='x'</script>\"'><img src=x onerror=alert(1)>{{7*7}}"
PLAYING = "[...document.querySelectorAll('audio')].map(each => each.paused ? null : each.currentTime)"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, default_model, tmp_path):
    """Writes a report, and gives its result and its page. No page may fail, or ask for anything outside itself."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request",
        lambda request: (
            request.url.endswith("case.html") or request.url.startswith("data:") or faults.append(request.url)
        ),
    )

    def write(known, questioned, **options):
        result = kwfast.case_report(tmp_path / "case.html", default_model, known, questioned, **options)
        page.goto((tmp_path / "case.html").as_uri())
        assert page.pdf(path=tmp_path / "case.pdf", prefer_css_page_size=True).startswith(b"%PDF")
        return result, page

    yield write
    page.close()
    assert not faults


def now_playing(page, recording):
    """The time that this recording has reached, once it plays."""
    for _ in range(500):
        if (time := page.evaluate(PLAYING)[recording]) is not None:
            return time
        page.wait_for_timeout(10)
    pytest.fail("nothing was played")


def test_a_match_plays_a_word_from_both_recordings(opened, default_model, simulated_sides, tmp_path):
    known, questioned = simulated_sides["eval00-0"], simulated_sides["eval00-1"]
    result, page = opened(known, questioned, population="simulated voices")
    assert result == default_model.verify(known, questioned)
    finding, text = page.inner_text(".finding"), page.inner_text("body")
    assert "support for the proposition that the speakers are the same" in finding
    assert f"{result.log10_lr:+.2f}" in finding and "population: simulated voices" in text
    assert all(hashlib.sha256(side.path.read_bytes()).hexdigest() in text for side in (known, questioned))
    assert default_model.identity in text and "Cllr" in text and "generic" not in text
    assert (tmp_path / "case.html").stat().st_mode & 0o077 == 0

    word = result.shared_words[-1]
    page.get_by_role("button", name=word, exact=True).first.click()
    heard = [now_playing(page, recording) for recording in (0, 1)]
    for time, side in zip(heard, (questioned, known), strict=True):
        assert any(start - 0.1 < time < end + 0.1 for each, start, end in words_of(side) if each == word)


def test_a_non_match_without_audio(opened, simulated_sides, tmp_path):
    result, page = opened(simulated_sides["eval00-0"], simulated_sides["eval01-1"], audio=False)
    assert result.llr < -1 and "that the speakers are different" in page.inner_text(".finding > p")
    assert "base64" not in (tmp_path / "case.html").read_text("utf-8") and not page.locator("[data-play]").count()


def test_an_unusable_pair_says_so_first(opened, simulated_sides):
    side = simulated_sides["eval00-0"]
    result, page = opened(side, remade(side))
    assert result.reason == "shared_audio" and page.inner_text(".finding").startswith("There is no usable evidence")
    text = page.inner_text("body")
    assert (
        "Also in a known recording" in text
        and "Where the evidence lies" not in text
        and "times as probable if" not in text
    )


def test_a_call_of_two_talkers_shows_what_was_cut_and_plays_a_stretch(opened):
    rng = np.random.default_rng(0)
    his, hers = (speak(rng, Voice.draw(rng, gender), "tel", 30)[0] / 2**15 for gender in "mf")
    call = np.hstack([ringing(6), conversation([his[: 18 * RATE], hers], [6, 4])[0]])
    result, page = opened(kwfast.Side(hers[15 * RATE :], rate=RATE), kwfast.Side(call, rate=RATE))
    assert "talker 2" in page.inner_text(".finding") and result.llr > 0
    assert all(use in page.inner_text("article") for use in ("Used", "Another talker", "Music, tones or noise"))
    page.locator("[aria-label='The evidence along time'] rect").first.dispatch_event("click")
    assert now_playing(page, 0) == pytest.approx(result.timeline[0].start, abs=0.5) and result.timeline[0].start > 11


def test_hostile_names_and_words_stay_text(opened, simulated_sides, tmp_path):
    side, name = simulated_sides["eval00-1"], "<b>x\"'&amp;.wav"
    soundfile.write(tmp_path / name, *side.read_audio())
    words = [('a<i>b"c' if number == 3 else word, *times) for number, (word, *times) in enumerate(words_of(side))]
    questioned = kwfast.Side(tmp_path / name, words=words, remark=HOSTILE)
    _, page = opened(simulated_sides["eval00-0"], questioned, population=HOSTILE, command=HOSTILE)
    text = page.inner_text("body")
    assert name in text and text.count(HOSTILE) == 2 and 'a<i>b"c' in text
    assert page.title() == "Forensic voice comparison" and not page.locator("img").count()


def test_the_validation_is_that_of_the_out_of_fold_trials(default_model):
    whole, altered = default_model.validation
    costs = [np.logaddexp(0, sign * whole.llrs(sign < 0)).mean() / np.log(2) for sign in (-1, 1)]
    assert np.mean(costs) == pytest.approx(whole.cllr, abs=0.01) and whole.cllr < altered.cllr < 1
    assert altered.ranges["seconds"][0] < whole.ranges["seconds"][0] and whole.speakers == 8


def test_only_an_earlier_report_is_replaced(default_model, simulated_sides, tmp_path):
    (path := tmp_path / "case.html").write_text("mine")
    with pytest.raises(kwfast.InputError, match="would be lost"):
        kwfast.case_report(path, default_model, simulated_sides["eval00-0"], simulated_sides["eval00-1"])
    assert path.read_text() == "mine"
