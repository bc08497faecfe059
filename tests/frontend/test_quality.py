from dataclasses import astuple

import numpy as np
import pytest

from kwfast.frontend.features import analyse
from kwfast.frontend.quality import Quality, words_fit
from kwfast.frontend.signal import Signal
from kwfast.frontend.speech import covered
from tests.frontend.signals import RATE, band_passed, noise, noisy, talk

SAMPLES, WORDS = talk(40)


def heard(samples):
    return analyse(Signal(samples, RATE), [], pitch=False)


@pytest.mark.parametrize("snr", [5, 15, 30])
def test_measures_the_snr_of_the_speech_in_the_telephone_band(snr):
    mixed = noisy(SAMPLES, snr)
    spoken = band_passed(SAMPLES, 200, 3400)[covered(*(80 * WORDS.T), len(SAMPLES))]
    expected = 10 * np.log10(spoken.var() / band_passed(mixed - SAMPLES, 200, 3400).var())
    assert heard(mixed).quality.snr == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(("low", "high"), [(300, 2000), (400, 2500), (500, 3000)])
def test_finds_the_band_of_real_speech_even_under_wider_noise(sides, low, high):
    for side in sides[::6]:
        quality = heard(noisy(band_passed(side.samples, low, high), 30)).quality
        assert quality.low == pytest.approx(low, abs=100)
        assert quality.high == pytest.approx(high, abs=200)


def test_the_gain_does_not_matter():
    quiet, loud = (astuple(heard(noisy(SAMPLES, 20) * gain).quality) for gain in (1e-4, 2**31))
    assert quiet == pytest.approx(loud, abs=0.01)


def test_no_speech_measures_zero():
    assert heard(noise(RATE)).quality == Quality(0, 0, 0, 0, 0, 0)


def test_real_speech_is_varied_and_not_tonal(sides, phrases):
    for side in sides + phrases:
        assert side.analysis.quality.variety > 2
        assert side.analysis.quality.tonality < 15


def test_bursts_of_noise_lack_variety_and_keypad_tones_are_tonal():
    times = np.arange(10 * RATE) / RATE
    keys = np.array([[697, 1209], [852, 1477], [941, 1336]])[times.astype(int) % 3]
    on = times % 1 < 0.5
    assert 0 < heard(noisy(on * noise(len(times), seed=1), 30)).quality.variety < 2
    assert heard(noisy(on * np.sin(2 * np.pi * keys.T * times).sum(axis=0), 30)).quality.tonality > 15


def recognised(words):
    """The true times, and the kinds of error that recognisers make."""
    rng = np.random.default_rng(0)
    yield words
    yield np.sort(words + rng.integers(-10, 11, words.shape), axis=1)
    yield np.column_stack([words[:, 0], [*words[1:, 0], words[-1, 1]]])  # stretched over the pauses
    yield words[rng.random(len(words)) < 0.7]
    yield words[rng.random(len(words)) < 0.1]
    yield words + 20
    yield words - 20


def test_simulated_words_fit_only_where_they_were_said():
    speech = heard(noisy(SAMPLES, 20)).speech
    assert all(words_fit(words, speech) for words in recognised(WORDS))
    assert not words_fit(WORDS, speech[100:])
    assert not words_fit(WORDS, np.zeros_like(speech))


def test_true_and_recognised_times_are_never_refused(sides, phrases):
    for side in sides + phrases:
        assert all(words_fit(words, side.analysis.speech) for words in recognised(side.words))


def test_true_times_are_not_refused_in_heavy_noise(sides):
    assert all(words_fit(side.words, heard(noisy(side.samples, 0)).speech) for side in sides[::2])


@pytest.mark.parametrize("frames", [100, 300, 1000])
def test_a_trimmed_file_is_refused(sides, frames):
    assert sum(words_fit(side.words, side.analysis.speech[frames:]) for side in sides) <= 1


def test_another_recording_is_nearly_always_refused(sides):
    assert sum(words_fit(side.words, sides[n - 1].analysis.speech) for n, side in enumerate(sides)) <= 2


def test_the_other_channel_of_a_conversation_is_refused(sides):
    for caller, callee in zip(sides[:8], sides[-8:], strict=True):
        length = min(len(caller.samples), len(callee.samples))
        turn = np.arange(length) % (10 * RATE)  # they take turns, and overlap for a second
        ours, theirs = caller.samples[:length] * (turn < 6 * RATE), callee.samples[:length] * (turn > 5 * RATE)
        words = caller.words[(caller.words % 1000 < 600).all(axis=1) & (caller.words[:, 1] < length // 80)]
        assert words_fit(words, heard(noisy(ours, 30)).speech)
        assert not words_fit(words, heard(noisy(theirs, 30)).speech)


def test_clipping_takes_the_headroom_of_real_speech(sides):
    for side in sides[::6]:
        rail = np.quantile(abs(side.samples), 0.98)
        assert side.analysis.quality.headroom > 1.5
        assert heard(np.clip(side.samples, -rail, rail)).quality.headroom == 0
