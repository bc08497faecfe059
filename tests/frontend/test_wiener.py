import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.frontend.spectrum import power_spectrum
from kwfast.frontend.speech import detect_speech
from kwfast.frontend.wiener import wiener_filter
from tests.acoustic.instruction_sets import every_instruction_set  # noqa: F401
from tests.frontend import oracle
from tests.frontend.signals import RATE, noisy, talk


@given(st.integers(12, 60), st.sampled_from([33, 129, 257]))
def test_agrees_with_the_formulas(frames, bins):
    rng = np.random.default_rng(frames)
    speech = rng.permutation(frames) >= 10
    power = rng.uniform(0.5, 1.5, (frames, bins))
    power[speech] *= 10 ** rng.uniform(-0.5, 3, (frames - 10, 1)) * rng.exponential(size=(frames - 10, bins))
    expected = oracle.wiener(power, power[~speech].mean(axis=0))
    np.testing.assert_allclose(wiener_filter(power, speech), expected, rtol=1e-3)


@pytest.mark.parametrize("snr", [0, 5, 10])
def test_raises_the_snr_and_comes_nearer_the_clean_spectrum(snr):
    samples, _ = talk(10)
    clean, power = power_spectrum(samples, RATE), power_spectrum(noisy(samples, snr), RATE)
    filtered, spoken = wiener_filter(power, detect_speech(power)), clean.any(axis=1)

    def measured_snr(spectrum):
        return 10 * np.log10(spectrum[spoken].mean() / spectrum[~spoken].mean() - 1)

    assert measured_snr(filtered) - measured_snr(power) > 12
    assert np.linalg.norm(filtered**0.5 - clean**0.5) < np.linalg.norm(power**0.5 - clean**0.5)


def test_keeps_the_energy_of_clean_speech():
    power = power_spectrum(noisy(talk(10)[0], 50), RATE)
    assert wiener_filter(power, detect_speech(power)).sum() == pytest.approx(power.sum(), rel=0.1)
