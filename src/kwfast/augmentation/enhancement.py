"""Noise suppression, as telephones and conferencing programs do it."""

import numpy as np
from numpy.random import Generator

from kwfast.augmentation.noises import steady_noise
from kwfast.augmentation.signals import amplitude, hop_of, istft, log_uniform, stft


def noise_suppression(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Spectral subtraction of magnitudes or powers, which leaves musical noise and eats weak sounds."""
    spectra = stft(samples, hop_of(rng.uniform(0.008, 0.032), rate))
    power = spectra.real**2 + spectra.imag**2 + np.float32(1e-20)
    share = rng.uniform(0.1, 0.4)
    # The power of noise in a bin is exponentially distributed, so a low quantile gives its mean.
    noise = np.sort(power, axis=0)[int(share * len(power))] / -float(np.log1p(-share))
    remaining = np.maximum(1 - (log_uniform(rng, 0.5, 3) * noise / power) ** rng.uniform(0.5, 1), 0)
    gains = np.maximum(remaining ** rng.uniform(0.5, 1), amplitude(-rng.uniform(8, 35)))
    return istft(spectra * gains, len(samples))


def suppressed_noise(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """The same in a noisy place."""
    return noise_suppression(steady_noise(samples, rate, rng), rate, rng)
