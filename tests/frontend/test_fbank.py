import numpy as np
import pytest

from kwfast.frontend.fbank import log_fbank
from tests.encoder.toys import kaldi_fbank
from tests.frontend.signals import noisy, talk


@pytest.mark.parametrize("window", ["povey", "hamming"])
@pytest.mark.parametrize(("rate", "filters", "scale"), [(16000, 80, 1), (16000, 80, 32768), (8000, 40, 1)])
def test_agrees_with_kaldi(window, rate, filters, scale):
    samples = scale * (noisy(talk(4, rate=rate)[0], 30) + 0.05)  # with a DC offset
    found = log_fbank(samples, rate, filters=filters, window=window)
    np.testing.assert_allclose(found, kaldi_fbank(samples, rate, window, filters), atol=2e-3)


@pytest.mark.parametrize("length", [0, 399, 400, 559, 560])
def test_silence_has_kaldis_floor_and_number_of_frames(length):
    np.testing.assert_allclose(log_fbank(np.zeros(length), 16000), kaldi_fbank(np.zeros(length), 16000), rtol=1e-6)


def test_a_mask_chooses_frames():
    samples = noisy(talk(8, rate=16000)[0], 30)
    whole = log_fbank(samples, 16000)
    mask = np.random.default_rng(0).random(len(whole)) < 0.6
    np.testing.assert_allclose(log_fbank(samples, 16000, mask=mask), whole[mask], atol=1e-5)
