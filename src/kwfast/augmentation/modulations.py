"""Faults of clocks and carriers, as on radio links and tape."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from kwfast.augmentation.signals import log_uniform, wander


def frequency_shift(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """A mistuned single-sideband receiver: every frequency moves by the same 10 to 100 Hz."""
    size = fft.next_fast_len(len(samples) + rate // 10, real=True)
    bins = round(log_uniform(rng, 10, 100) * size / rate)
    spectrum = fft.rfft(samples, size)
    moved = np.pad(spectrum[:-bins], (bins, 0)) if rng.random() < 0.5 else np.pad(spectrum[bins:], (0, bins))
    return fft.irfft(moved, size)[: len(samples)]


def flutter(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """The speed wavers by up to a few percent, so the timing is off by some milliseconds at most."""
    step = rate * log_uniform(rng, 0.01, 0.1)
    places = np.arange(len(samples))
    return np.interp(places + step * log_uniform(rng, 0.003, 0.025) * wander(rng, len(samples), step), places, samples)


def tremolo(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """The level beats, as behind a fan or on a fading radio link."""
    angles = np.arange(len(samples), dtype=np.float32) * (2 * np.pi * log_uniform(rng, 2, 40) / rate)
    return samples * (1 + rng.uniform(0.2, 0.8) * np.sin(angles))
