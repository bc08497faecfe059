"""Linear channels: band limits, frequency responses and changes of sample rate."""

import numpy as np
import soxr
from numpy.random import Generator

from kwfast.augmentation.signals import log_uniform, shaped, with_length

_TELEPHONE_RATE = 8000


def band_limit(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """A Butterworth high-pass, low-pass or both. Wideband audio may be cut to the telephone band."""
    from scipy.signal import butter, sosfilt

    top = rng.choice([rate, min(rate, _TELEPHONE_RATE)]) / 2
    low, high = log_uniform(rng, 0.025, 0.16) * min(top, _TELEPHONE_RATE / 2), rng.uniform(0.62, 0.97) * top
    edges, kind = [([low, high], "bandpass"), (low, "highpass"), (high, "lowpass")][rng.choice(3, p=[0.6, 0.2, 0.2])]
    return sosfilt(butter(rng.integers(2, 11), edges, kind, fs=rate, output="sos"), samples)


def equaliser(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """The uneven response of a microphone, a handset or a small loudspeaker."""
    gains = rng.normal(0, rng.uniform(3, 9), rng.integers(4, 20))
    gains += np.linspace(-1, 1, len(gains)) * rng.uniform(-12, 12)
    knots = np.linspace(0, 1, len(gains)) ** 1.5 * rate / 2
    return shaped(samples, rate, lambda hertz: np.interp(hertz, knots, gains))


def notch(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """One band is missing."""
    centre = log_uniform(rng, 0.08, 0.85) * rate / 2
    width, depth = centre * rng.uniform(0.05, 0.25), rng.uniform(15, 50)
    return shaped(samples, rate, lambda hertz: -depth / (1 + ((hertz - centre) / width) ** 4))


def resampling(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """To another rate and back. Even a higher rate costs the top of the band, and a crude converter adds aliases."""
    other = round(rate * log_uniform(rng, 0.7 if rate <= _TELEPHONE_RATE else 0.45, 2.5))
    quality = rng.choice(["QQ", "LQ", "MQ", "HQ"])
    return with_length(soxr.resample(soxr.resample(samples, rate, other, quality), other, rate, quality), len(samples))
