"""Sounds that are added to the speech."""

import numpy as np
import soxr
from numpy.random import Generator

from kwfast.augmentation.signals import log_uniform, mixed, rms, shaped, stream, wander


def steady_noise(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Hiss, fans and engines."""
    return mixed(samples, _coloured_noise(len(samples), rate, rng), rng.uniform(3, 25))


def changing_noise(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Traffic and wind: the level swells and fades."""
    level = np.exp(rng.uniform(0.3, 1.2) * wander(rng, len(samples), rate * log_uniform(rng, 0.1, 2)))
    return mixed(samples, _coloured_noise(len(samples), rate, rng) * level, rng.uniform(5, 25))


def clatter(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Clicks, keys and dishes: bursts that die away."""
    from scipy.signal import lfilter

    onsets = stream(rng).random(len(samples)) < log_uniform(rng, 1, 20) / rate
    level = lfilter([1], [1, -np.exp(-1 / (rate * log_uniform(rng, 0.001, 0.06)))], onsets)
    return mixed(samples, _coloured_noise(len(samples), rate, rng) * level, rng.uniform(5, 22))


def babble(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Other people talking.

    Each is the recording itself, backwards and at another speed, which moves the pitch and the formants to those of
    another voice. So a damaged copy depends on no other recording.
    """
    crowd = np.zeros_like(samples)
    backwards = np.ascontiguousarray(samples[::-1])
    for _ in range(round(log_uniform(rng, 2, 10))):
        speed = log_uniform(rng, 1.12, 1.5) ** rng.choice([-1, 1])
        voice = soxr.resample(backwards, rate * speed, rate, "QQ")
        crowd += np.resize(np.roll(voice, int(rng.random() * len(voice))), len(samples)) * rng.uniform(0.5, 1)
    tilt = rng.uniform(-3, 2)  # dB an octave
    return mixed(samples, shaped(crowd, rate, lambda hertz: tilt * np.log2(hertz + 200)), rng.uniform(6, 24))


def hum(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Mains hum and the buzz of machines: a steady fundamental and its harmonics."""
    mains = rng.random() < 0.6
    fundamental = rng.choice([50, 60, 100, 120]) * rng.uniform(0.99, 1.01) if mains else log_uniform(rng, 40, 300)
    numbers = np.arange(1, min(log_uniform(rng, 300, 4000), rate / 2) // fundamental + 1)
    levels = numbers ** -rng.uniform(0, 1.5) * rng.lognormal(0, rng.uniform(0, 0.8), len(numbers))
    return mixed(samples, _harmonics(fundamental, levels, len(samples), rate, rng), rng.uniform(6, 28))


def whistles(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Up to three pure tones, steady or beeping."""
    times = np.arange(len(samples)) / rate
    pitches = [log_uniform(rng, 0.03, 0.95) * rate / 2 for _ in range(rng.integers(1, 4))]
    tones = np.sum([_harmonics(hertz, np.ones(1), len(samples), rate, rng) for hertz in pitches], axis=0)
    if rng.random() < 0.4:
        tones *= times / log_uniform(rng, 0.3, 4) % 1 < rng.uniform(0.1, 0.6)
    return mixed(samples, tones, rng.uniform(8, 30))


def music(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """A few instruments that play random notes of a scale."""
    band = np.zeros_like(samples)
    for _ in range(rng.integers(1, 4)):
        lowest, length = log_uniform(rng, 65, 400), round(rate * log_uniform(rng, 0.15, 1))
        envelope = np.exp(np.linspace(0, -rng.uniform(0.5, 4), length, dtype=np.float32))
        timbre = np.arange(1, 13) ** -rng.uniform(0.7, 2)
        pitches = lowest * 2 ** (np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]) / 12)
        notes = np.array([_harmonics(hertz, timbre, length, rate, rng) * envelope for hertz in pitches])
        band += notes[stream(rng).integers(len(notes), size=len(samples) // length + 1)].ravel()[: len(samples)]
    return mixed(samples, band, rng.uniform(8, 25))


def _coloured_noise(length: int, rate: int, rng: Generator) -> np.ndarray:
    """Gaussian noise with a random tilt above a random corner, and broad bumps."""
    corner, tilt, bumps = log_uniform(rng, 40, 800), rng.uniform(-9, 2), rng.normal(0, rng.uniform(0, 5), 8)

    def gains(hertz: np.ndarray) -> np.ndarray:
        octaves = np.log2(1 + hertz / corner)
        return tilt * octaves + np.interp(octaves, np.linspace(0, octaves[-1], len(bumps)), bumps)

    noise = shaped(stream(rng).standard_normal(length, np.float32), rate, gains)
    return noise / rms(noise)


def _harmonics(fundamental: float, levels: np.ndarray, length: int, rate: int, rng: Generator) -> np.ndarray:
    """A periodic sound with random phases, read from a table of one period. Harmonics that would alias are left out."""
    size = 4096
    levels = levels[: int(rate / 2 / fundamental)]
    period = np.fft.irfft(np.append(0, levels * np.exp(2j * np.pi * rng.random(len(levels)))), size) * size
    return period.astype(np.float32)[(np.arange(length) * (fundamental * size / rate)).astype(np.intp) % size]
