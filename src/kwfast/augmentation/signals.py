"""What the effects share. An effect takes mono samples, their rate and a generator, and draws its own settings."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft

Effect = Callable[[np.ndarray, int, Generator], np.ndarray]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def stream(rng: Generator) -> Generator:
    """A generator for draws whose number follows the recording's length, so that they move no setting."""
    return rng.spawn(1)[0]


def amplitude(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def rms(samples: np.ndarray) -> float:
    """Never 0, so that it can divide."""
    return float(np.sqrt(samples @ samples / len(samples))) + 1e-12


def with_length(samples: np.ndarray, length: int) -> np.ndarray:
    """Cut at the end, or padded there with silence."""
    return np.pad(samples[:length], (0, max(length - len(samples), 0)))


def mixed(samples: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    """The samples with noise of their length added, `snr` dB below them."""
    return samples + noise * (rms(samples) / rms(noise) * amplitude(-snr))


def shaped(samples: np.ndarray, rate: int, gains: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Through a zero-phase filter whose gain in dB is `gains(hertz)`."""
    size = fft.next_fast_len(len(samples) + rate // 10, real=True)  # room for the filter to ring
    hertz = np.linspace(0, rate / 2, size // 2 + 1, dtype=np.float32)
    response = np.exp(gains(hertz).astype(np.float32) * np.float32(np.log(10) / 20))
    return fft.irfft(fft.rfft(samples, size) * response, size)[: len(samples)]


def wander(rng: Generator, length: int, step: float) -> np.ndarray:
    """A random curve of about unit deviation that takes a new direction every `step` samples."""
    knots = stream(rng).standard_normal(int(length / step) + 2)
    return np.interp(np.arange(length) / step, np.arange(len(knots)), knots).astype(np.float32)


def stft(samples: np.ndarray, hop: int) -> np.ndarray:
    """The (frames, hop + 1) spectra of frames that overlap by half."""
    halves = np.pad(samples, (hop, hop + -len(samples) % hop)).reshape(-1, hop)
    return fft.rfft(np.hstack([halves[:-1], halves[1:]]) * _window(hop))


def istft(spectra: np.ndarray, length: int) -> np.ndarray:
    """The inverse of `stft`, for `length` samples."""
    hop = spectra.shape[1] - 1
    frames = fft.irfft(spectra) * _window(hop)
    return (frames[:-1, hop:] + frames[1:, :hop]).ravel()[:length]


def hop_of(seconds: float, rate: int) -> int:
    """About so long, in samples, and quick to transform."""
    return fft.next_fast_len(round(seconds * rate), real=True)


def _window(hop: int) -> np.ndarray:
    """A sine window, whose squares overlap to 1."""
    return np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
