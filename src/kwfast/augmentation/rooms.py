"""Reflections of the speech: reverberation and echoes."""

import numpy as np
from numpy.random import Generator

from kwfast.augmentation.signals import amplitude, log_uniform, shaped


def reverberation(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """The direct sound, then Gaussian reflections that die away, and sooner at high frequencies."""
    from scipy.signal import oaconvolve

    rt60 = log_uniform(rng, 0.12, 1.0)
    times = np.arange(round(rt60 * rate), dtype=np.float32) / rate
    noise, crossover = rng.standard_normal(len(times), np.float32), log_uniform(rng, 500, 3000)
    lows = shaped(noise, rate, lambda hertz: -10 * np.log10(1 + (hertz / crossover) ** 4))
    response = lows * 10 ** (-3 * times / rt60) + (noise - lows) * 10 ** (-3 * times / (rt60 * rng.uniform(0.5, 1)))
    response[times < rng.uniform(0.001, 0.012)] = 0
    response *= amplitude(-rng.uniform(-4, 12)) / np.linalg.norm(response)  # the direct-to-reverberant ratio
    response[0] = 1
    return oaconvolve(samples, response)[: len(samples)]


def echo(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """A line's or a loudspeaker's echo, which may come round several times."""
    delay = round(rate * log_uniform(rng, 0.03, 0.4))
    return _repeated(samples, delay, rng.uniform(0.1, 0.55), int(rng.integers(1, 4)))


def reflection(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """One reflection from a desk or a wall, so early that it is heard as a comb filter."""
    return _repeated(samples, round(rate * log_uniform(rng, 0.0005, 0.03)), rng.uniform(0.2, 0.7), 1)


def _repeated(samples: np.ndarray, delay: int, gain: float, times: int) -> np.ndarray:
    result = samples.copy()
    for turn in range(1, times + 1):
        later = result[turn * delay :]
        later += gain**turn * samples[: len(later)]
    return result
