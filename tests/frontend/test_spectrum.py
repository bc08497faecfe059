import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast._ext.spectral import band_energies
from kwfast.errors import InputError
from kwfast.frontend.spectrum import power_spectrum, resample
from tests.acoustic.instruction_sets import every_instruction_set  # noqa: F401
from tests.frontend import oracle
from tests.frontend.signals import noise


@given(st.sampled_from([2000, 4000, 8000, 11025, 16000, 22050, 44100, 48000]), st.floats(0, 0.4))
def test_power_agrees_with_numpy(rate, seconds):
    samples = noise(int(seconds * rate))
    expected, power = oracle.power_spectrum(samples, rate), power_spectrum(samples, rate)
    assert power.shape == expected.shape
    np.testing.assert_allclose(power, expected, rtol=1e-4, atol=1e-6 * expected.max(initial=0))


@pytest.mark.parametrize(("length", "frames"), [(0, 0), (199, 0), (200, 1), (279, 1), (280, 2)])
def test_only_whole_frames_count(length, frames):
    assert power_spectrum(noise(length), 8000).shape == (frames, 129)


@pytest.mark.parametrize("rate", [0, 8, 10**9])
def test_an_impossible_rate_is_refused(rate):
    with pytest.raises(InputError, match="sampled at"):
        power_spectrum(noise(1000), rate)


@given(st.integers(0, 50), st.integers(17, 140), st.integers(1, 9))
def test_band_energies_are_a_matrix_product(frames, bins, bands):
    rng = np.random.default_rng(frames)
    power = rng.random((frames, bins), np.float32)
    weights = rng.random((bands, bins), np.float32) * (rng.random((bands, bins)) < 0.05)
    np.testing.assert_allclose(band_energies(power, weights), weights @ power.T, rtol=1e-5)


def test_resampling_adds_no_delay():
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    np.testing.assert_allclose(resample(tone(44100), 44100, 8000)[200:-200], tone(8000)[200:-200], atol=1e-3)
