import librosa
import numpy as np
import pytest

from kwfast.frontend.pitch import track_pitch
from kwfast.frontend.spectrum import power_spectrum
from tests.acoustic.instruction_sets import every_instruction_set  # noqa: F401
from tests.frontend.signals import RATE, harmonics, noise, noisy


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 48000])
@pytest.mark.parametrize("hertz", [62, 100, 147, 233, 390])
def test_finds_a_steady_pitch(hertz, rate):
    samples = harmonics(np.full(rate // 2, hertz), rate)
    found, periodicity = track_pitch(samples, rate)
    assert len(found) == len(power_spectrum(samples, rate))
    np.testing.assert_allclose(found[3:-3], hertz, rtol=0.005)
    assert periodicity[3:-3].min() > 0.9


@pytest.mark.parametrize(("lowest", "snr"), [(1, 60), (1, 5), (3, 20)], ids=["clean", "noisy", "no fundamental"])
def test_follows_a_moving_pitch(lowest, snr):
    hertz = 140 + 40 * np.sin(2 * np.pi * np.arange(3 * RATE) / RATE)
    found, _ = track_pitch(noisy(harmonics(hertz, lowest=lowest), snr), RATE)
    errors = np.abs(found / hertz[100::80][: len(found)] - 1)[3:-3]
    assert errors.max() < 0.04
    assert errors.mean() < 0.006


def test_voicing_starts_and_ends_on_time():
    samples = 0.01 * noise(3 * RATE)
    samples[RATE : 2 * RATE] += harmonics(np.full(RATE, 120))
    np.testing.assert_allclose(np.flatnonzero(track_pitch(samples, RATE)[0])[[0, -1]], [99, 198], atol=2)


@pytest.mark.parametrize("samples", [np.zeros(RATE), noise(5 * RATE)], ids=["silence", "noise"])
def test_aperiodic_sound_is_unvoiced(samples):
    hertz, periodicity = track_pitch(samples, RATE)
    assert not hertz.any()
    assert 0 <= periodicity.min() <= periodicity.mean() < 0.4


def test_agrees_with_librosa_on_real_speech(sides):
    for side in sides[::8]:
        samples = side.samples[: 15 * RATE]
        theirs = librosa.yin(
            np.pad(samples, 100), fmin=60, fmax=400, sr=RATE, frame_length=400, hop_length=80, center=False
        )
        hertz, periodicity = track_pitch(samples, RATE)
        clear = (hertz > 0) & (periodicity > 0.9)
        errors = np.abs(hertz / theirs - 1)[clear]
        assert clear.mean() > 0.1
        assert np.median(errors) < 0.01
        assert np.mean(errors < 0.05) > 0.9
