"""Mono audio with its first measurements, which segmentation and analysis share."""

from functools import cache

import numpy as np

from kwfast.frontend.pitch import track_pitch
from kwfast.frontend.spectrum import power_spectrum, resample
from kwfast.frontend.speech import detect_speech


class Signal:
    """Each measurement is made once. `cached_property` won't do: in Python 3.11 all threads would share its lock."""

    def __init__(self, samples: np.ndarray, rate: int) -> None:
        self.samples, self.rate = samples, rate
        power = self.power = cache(lambda: power_spectrum(samples, rate))
        self.active = cache(lambda: detect_speech(power()))
        self.pitch = cache(lambda: track_pitch(samples, rate))

    def at(self, rate: int) -> "Signal":
        return self if rate == self.rate else Signal(resample(self.samples, self.rate, rate), rate)
