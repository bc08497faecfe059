"""Memoryless non-linearities."""

import numpy as np
from numpy.random import Generator

from kwfast.augmentation.signals import log_uniform, rms


def clipping(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """An overdriven converter: up to a fifth of the samples hit the rails."""
    rail = np.quantile(abs(samples), 1 - log_uniform(rng, 0.005, 0.2))
    return np.clip(samples, -rail, rail)


def saturation(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """An overdriven amplifier or loudspeaker. A bias makes it asymmetric, which adds even harmonics."""
    drive, bias = log_uniform(rng, 0.2, 1.5) / rms(samples), rng.uniform(0, 0.6)
    return (np.tanh(drive * samples + np.float32(bias)) - np.tanh(np.float32(bias))) / drive


def crossover(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Centre clipping, as in an echo suppressor or a worn amplifier: small samples are lost."""
    dead = rms(samples) * log_uniform(rng, 0.02, 0.3)
    return samples - np.clip(samples, -dead, dead)


def quantisation(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Too few bits, as in a recording that was made far too quietly."""
    step = rms(samples) * log_uniform(rng, 0.04, 0.6)
    return np.rint(samples / step) * step
