import numpy as np
import pytest

from kwfast.augmentation.signals import istft, mixed, shaped, stft
from tests.frontend.signals import noise


def test_noise_is_added_at_the_stated_snr():
    samples = noise(8000)
    added = mixed(samples, 30 * noise(8000, seed=1), 12) - samples
    assert 20 * np.log10(np.linalg.norm(samples) / np.linalg.norm(added)) == pytest.approx(12, abs=1e-3)


def test_a_filter_has_the_stated_gain_and_no_delay():
    low, high = np.sin(2 * np.pi * np.outer([500, 3000], np.arange(8000) / 8000))
    found = shaped(low + high, 8000, lambda hertz: np.interp(hertz, [1000, 2000], [0, -20]))
    np.testing.assert_allclose(found[500:-500], (low + high / 10)[500:-500], atol=1e-3)


@pytest.mark.parametrize("length", [1, 160, 1001])
def test_the_short_time_transform_is_undone_exactly(length):
    samples = noise(length)
    np.testing.assert_allclose(istft(stft(samples, 80), length), samples, atol=1e-5)
