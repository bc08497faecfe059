"""From samples to short-time power spectra."""

from functools import lru_cache

import numpy as np
import soxr

from kwfast._ext import spectral
from kwfast.errors import InputError

FRAME_RATE = 100
WINDOW = 0.025
PRE_EMPHASIS = 0.97
_RATES = (2000, 1_000_000)  # Hz


def resample(samples: np.ndarray, rate: int, to: int) -> np.ndarray:
    """Mono samples at another rate, as float32, with no delay."""
    samples = np.ascontiguousarray(samples, np.float32)
    return samples if rate == to else soxr.resample(samples, rate, to)


def frame_starts(length: int, rate: int) -> np.ndarray:
    """The first sample of each whole frame in `length` samples. Frame t starts at t * 10 ms, as in HTK."""
    room = length - round(WINDOW * rate) + 1
    return np.arange(0, room * FRAME_RATE, rate, dtype=np.int64) // FRAME_RATE


def power_spectrum(samples: np.ndarray, rate: int, *, pre_emphasis: float = PRE_EMPHASIS) -> np.ndarray:
    """The (T, bins) power of Hamming-windowed frames, from 0 Hz to half the rate.

    As in HTK, each frame is pre-emphasised on its own and padded with zeros to a power of two.
    """
    if not _RATES[0] <= rate <= _RATES[1]:
        raise InputError(f"audio must be sampled at {_RATES[0]:,} to {_RATES[1]:,} Hz, not {rate:,}")
    samples = np.ascontiguousarray(samples, np.float32)
    return spectral.power_spectra(samples, frame_starts(len(samples), rate), pre_emphasis, _window(rate))


@lru_cache(maxsize=8)
def _window(rate: int) -> np.ndarray:
    return np.hamming(round(WINDOW * rate)).astype(np.float32)


def bin_frequencies(rate: int, bins: int) -> np.ndarray:
    return np.arange(bins) * (rate / 2 / (bins - 1))


def triangles(places: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
    """Read-only (count, bins) weights of triangles that divide `low` to `high` evenly, for bins at these places."""
    position = (count + 1) * (places - low) / (high - low)
    weights = np.maximum(1 - np.abs(position - np.arange(1, count + 1)[:, None]), 0).astype(np.float32)
    weights.flags.writeable = False
    return weights
