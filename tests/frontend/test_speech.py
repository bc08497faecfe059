import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter1d

from kwfast.frontend.spectrum import power_spectrum
from kwfast.frontend.speech import covered, detect_speech, moving_average, quantile, runs
from tests.frontend.signals import RATE, noise, noisy, talk

SAMPLES, WORDS = talk(20)


def detected(samples):
    return detect_speech(power_spectrum(samples, RATE))


def assert_finds_the_words(speech):
    starts, ends = WORDS.T
    assert speech[covered(starts, ends, len(speech))].mean() > 0.97
    assert speech[~covered(starts - 8, ends + 8, len(speech))].mean() < 0.01


@pytest.mark.parametrize("snr", [80, 40, 20, 5])
def test_finds_speech_in_noise(snr):
    assert_finds_the_words(detected(noisy(SAMPLES, snr)))


def test_a_loud_hum_hides_nothing():
    assert_finds_the_words(
        detected(noisy(SAMPLES, 30) + 0.2 * np.sin(2 * np.pi * 100 * np.arange(len(SAMPLES)) / RATE))
    )


def test_digital_silence_does_not_make_the_noise_speech():
    assert_finds_the_words(detected(np.pad(noisy(SAMPLES, 20), (0, 20 * RATE))))


def test_finds_speech_between_pauses_of_digital_silence():
    assert_finds_the_words(detected(SAMPLES))


@pytest.mark.parametrize("gain", [1e-5, 2**31])
def test_the_gain_does_not_matter(gain):
    np.testing.assert_array_equal(detected(noisy(SAMPLES, 20) * gain), detected(noisy(SAMPLES, 20)))


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(RATE),
        noise(30 * RATE),
        np.sin(np.arange(RATE)),
        noise(5 * RATE) + 300 * (np.arange(5 * RATE) % RATE == 99),
    ],
    ids=["silence", "noise", "tone", "clicks"],
)
def test_other_sounds_are_not_speech(samples):
    assert not detected(samples).any()


def test_agrees_with_forced_alignments_of_real_speech(sides):
    heard, mistaken = [], []
    for side in sides:
        speech, (starts, ends) = side.analysis.speech, side.words.T
        heard.extend(speech[covered(starts, ends, len(speech))])
        mistaken.extend(speech[~covered(starts - 10, ends + 10, len(speech))])
    assert np.mean(heard) > 0.85
    assert np.mean(mistaken) < 0.1


@given(st.lists(st.tuples(st.integers(-5, 40), st.integers(0, 10))), st.integers(0, 30))
def test_spans_and_masks_convert_both_ways(spans, length):
    starts, lengths = np.array(spans, np.int64).reshape(-1, 2).T
    mask = covered(starts, starts + lengths, length)
    assert mask.tolist() == [any(start <= t < start + size for start, size in spans) for t in range(length)]
    np.testing.assert_array_equal(covered(*runs(mask), length), mask)


@given(st.integers(0, 30), st.integers(1, 12))
def test_moving_averages_are_scipy_s(length, width):
    values = noise(length)
    np.testing.assert_allclose(moving_average(values, width), uniform_filter1d(values, width), atol=1e-6)


@given(st.lists(st.floats(-100, 100), min_size=1), st.floats(0, 1))
def test_quantiles_are_numpy_s(values, share):
    assert quantile(np.array(values), share) == pytest.approx(np.quantile(values, share), abs=1e-9)
