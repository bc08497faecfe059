"""The pitch of speech, by YIN (de Cheveigné and Kawahara, 2002) with a Viterbi search through its candidates."""

from functools import lru_cache

import numpy as np

from kwfast._ext import pitch
from kwfast.frontend.spectrum import frame_starts, resample

_RATE = 4000  # the kernel's
_BAND = (70, 1000)  # Hz: above rumble, and wide enough for several harmonics when a telephone has removed the first
_TAPS = 64  # at the kernel's rate
_LEAD = 24  # samples by which the kernel's window starts early, which centres it on the spectrum's frame


def track_pitch(samples: np.ndarray, rate: int) -> np.ndarray:
    """(2, T) for the frames of `power_spectrum`: the pitch, 60 to 400 Hz or 0 if unvoiced, and periodicity, 0 to 1."""
    frames = len(frame_starts(len(samples), rate))
    step = 2 if rate % _RATE else rate // _RATE
    return pitch.track(resample(samples, rate, step * _RATE), _band_pass(step), -(_LEAD + _TAPS // 2) * step, frames)


@lru_cache(maxsize=8)
def _band_pass(step: int) -> np.ndarray:
    """A windowed-sinc filter, with its taps dealt into (step, taps) phases."""
    times = (np.arange(_TAPS * step) / step - _TAPS / 2) / _RATE
    window = np.hanning(len(times) + 1)[:-1]
    below, up_to = (np.sinc(2 * edge * times) * window for edge in _BAND)
    taps = up_to / up_to.sum() - below / below.sum()
    return np.ascontiguousarray(taps.reshape(_TAPS, step).T, np.float32)
