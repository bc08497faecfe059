"""From samples to short-time power spectra."""

import numpy as np
import soxr

from kwfast._ext import spectral
from kwfast.errors import InputError

FRAME_RATE = 100
WINDOW = 0.025
PRE_EMPHASIS = 0.97


def resample(samples: np.ndarray, rate: int, to: int) -> np.ndarray:
    """Mono samples at another rate, as float32, with no delay."""
    samples = np.ascontiguousarray(samples, np.float32)
    return samples if rate == to else soxr.resample(samples, rate, to)


def frame_starts(length: int, rate: int, *, window: float = WINDOW) -> np.ndarray:
    """The first sample of each whole frame in `length` samples. Frame t starts at t * 10 ms, as in HTK."""
    starts = np.arange(length * FRAME_RATE // rate + 1, dtype=np.int64) * rate // FRAME_RATE
    return starts[starts + round(window * rate) <= length]


def power_spectrum(
    samples: np.ndarray, rate: int, *, window: float = WINDOW, pre_emphasis: float = PRE_EMPHASIS
) -> np.ndarray:
    """The (T, bins) power of Hamming-windowed frames, from 0 Hz to half the rate.

    As in HTK, each frame is pre-emphasised on its own and padded with zeros to a power of two.
    """
    width = round(window * rate)
    if not 32 <= width <= 65536:
        raise InputError(f"a window of {window} s at {rate} Hz has {width} samples; it needs 32 to 65,536")
    samples = np.ascontiguousarray(samples, np.float32)
    starts = frame_starts(len(samples), rate, window=window)
    return spectral.power_spectra(samples, starts, pre_emphasis, np.hamming(width).astype(np.float32))
