"""Noise reduction by the Wiener filter of the Qualcomm-ICSI-OGI front end."""

import numpy as np

from kwfast._ext import spectral
from kwfast.frontend.speech import frame_energy, noise_spectrum


def wiener_filter(power: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """A (T, bins) power spectrum X with less of the noise N that is heard outside `speech` (T,).

    A frame's SNR, held to 0 to 20 dB, sets g = 3.125 - 1.875 SNR / 20, and the raw gain is H = max(1 - g N / X, 0.01)².
    With S(t) = 0.9 S(t - 1) + 0.1 H(t), the gain G is S(t + 2) (H(t) + 1 - S(t + 2)), averaged over 21 bins.
    The result is max(G X, 0.001 N).
    """
    power = np.ascontiguousarray(power, np.float32)
    noise = noise_spectrum(power, speech)
    if not noise.any():
        return power
    snr = 10 * np.log10(np.clip(frame_energy(power) / noise.sum(), 1, 100))
    return spectral.wiener(power, noise, 3.125 - 1.875 / 20 * snr)
