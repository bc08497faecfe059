import numpy as np
import pytest
import soxr

from kwfast.encoder.metadata import Metadata
from kwfast.encoder.windows import WINDOW_FRAMES, cut_windows, speech_and_edges, window_features
from tests.encoder.toys import kaldi_fbank
from tests.frontend.signals import noisy, talk


@pytest.mark.parametrize(("frames", "windows"), [(0, 0), (1, 1), (399, 1), (400, 1), (401, 2), (800, 2), (4321, 11)])
def test_the_fewest_windows_hold_every_frame(frames, windows):
    numbers = 3 * np.arange(frames)
    found = cut_windows(numbers)
    assert [len(window) for window in found] == [WINDOW_FRAMES] * windows
    assert {number for window in found for number in window} == set(numbers)


def test_short_speech_keeps_its_edges_but_nothing_that_is_not_allowed():
    frames = np.arange(1000)
    chosen = speech_and_edges((frames >= 100) & (frames < 300), allowed=frames < 250)
    assert np.flatnonzero(chosen).tolist() == list(range(75, 250))


def test_edges_never_cost_another_window():
    speech = np.arange(2000) % 100 < 39
    chosen = speech_and_edges(speech)
    assert chosen[speech].all()
    assert (speech.sum(), chosen.sum()) == (780, 800)
    assert not speech_and_edges(np.zeros(100, bool)).any()


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 48000])
def test_resampling_a_stretch_at_a_time_gives_the_features_of_the_whole(rate):
    samples = noisy(talk(12, rate=rate)[0], 20).astype(np.float32)
    window = np.r_[0:100, 120:200, 601:721, 1098:1198]  # the first and last frames, a short gap and two long ones
    whole = kaldi_fbank(soxr.resample(samples, rate, 16000), 16000)[window]
    found = window_features(samples, rate, window, Metadata(16000, "povey", 32768.0, 1))
    errors = abs(found - (whole - whole.mean(axis=0)))[:, 10:55]  # below 4 kHz, and above the rounding noise
    assert errors.mean(axis=1).max() < 0.1
