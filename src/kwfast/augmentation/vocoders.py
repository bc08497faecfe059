"""Simulations of what low-rate speech codecs do, since libsndfile has none of those in today's mobile telephones."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from kwfast.augmentation.signals import amplitude, hop_of, istft, stft, stream


def multi_pulse(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Analysis and synthesis: the spectral envelope is kept, and of the excitation only its largest pulses."""
    hop = hop_of(rng.uniform(0.01, 0.016), rate)
    spectra = stft(samples, hop)
    envelope = _envelope(spectra, round(rate * rng.uniform(0.0008, 0.002)))
    blocks = istft(spectra / envelope, hop * (len(spectra) - 1))
    size = int(rng.integers(2, 7))  # samples for each pulse
    blocks = np.pad(blocks, (0, -len(blocks) % size)).reshape(-1, size)
    pulses = np.where(abs(blocks) == abs(blocks).max(axis=1, keepdims=True), blocks, 0).ravel()
    return istft(stft(pulses[: len(samples)], hop) * envelope, len(samples))


def modulated_noise(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """White noise that follows the signal's level, like the modulated noise reference unit of listening tests."""
    return samples * (1 + amplitude(-rng.uniform(10, 28)) * stream(rng).standard_normal(len(samples), np.float32))


def phase_noise(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """The magnitudes are kept and the phases disturbed, which makes a voice hoarse."""
    spectra = stft(samples, hop_of(rng.uniform(0.008, 0.025), rate))
    angles = rng.uniform(0.3, 1.5) * stream(rng).standard_normal(spectra.shape, np.float32)
    return istft(spectra * (np.cos(angles) + 1j * np.sin(angles)), len(samples))


def _envelope(spectra: np.ndarray, order: int) -> np.ndarray:
    """Each frame's magnitudes, smoothed by keeping `order` cepstra."""
    cepstra = fft.irfft(np.log(abs(spectra) + np.float32(1e-6)))
    cepstra[:, order + 1 : -order] = 0
    return np.exp(fft.rfft(cepstra).real)
