"""Gains that change with time."""

import numpy as np
from numpy.random import Generator

from kwfast.augmentation.signals import amplitude, log_uniform, rms, wander


def compression(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """From a fast compressor to a slow automatic gain control. Both raise the noise in pauses."""
    level = _relative_level(samples, rate, log_uniform(rng, 0.01, 1))
    return samples * (level + amplitude(-rng.uniform(10, 35))) ** -rng.uniform(0.5, 1)


def gate(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """A noise gate, or a line that sends nothing in pauses."""
    level = _relative_level(samples, rate, log_uniform(rng, 0.005, 0.05)) / amplitude(-rng.uniform(10, 26))
    return samples * np.clip(level ** rng.uniform(1, 6), amplitude(-rng.uniform(15, 70)), 1)


def fading(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """A talker who moves to and from the microphone."""
    decibels = rng.uniform(2, 8) * wander(rng, len(samples), rate * log_uniform(rng, 0.15, 3))
    return samples * 10 ** (decibels / 20)


def _relative_level(samples: np.ndarray, rate: int, seconds: float) -> np.ndarray:
    """The running RMS with this time constant, over that of the whole recording."""
    from scipy.signal import lfilter

    kept = np.exp(-1 / (rate * seconds))
    power, _ = lfilter([1 - kept], [1, -kept], (samples / rms(samples)) ** 2 + 1e-12, zi=[kept])
    return np.sqrt(power, dtype=np.float32)
