"""Kaldi's log mel filterbank, which neural speaker encoders take as their input."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kwfast._ext.spectral import band_energies, power_spectra
from kwfast.frontend.cepstra import Bank, filterbank
from kwfast.frontend.spectrum import PRE_EMPHASIS, WINDOW, frame_starts

Window = Literal["povey", "hamming"]

_LOWEST = 20.0  # Hz
_ENERGY_FLOOR = np.finfo(np.float32).eps
_BLOCK = 256  # frames at a time, so that their copies stay in the cache


def log_fbank(
    samples: np.ndarray, rate: int, *, filters: int = 80, window: Window = "povey", mask: np.ndarray | None = None
) -> np.ndarray:
    """(T, filters) log energies, as Kaldi's `compute-fbank-feats --dither=0` gives them.

    The energies have a fixed floor, so the scale of the samples matters. With a `mask` of one bool for each frame,
    only the chosen frames are computed.
    """
    samples = np.asarray(samples, np.float32)
    starts = frame_starts(len(samples), rate)
    if mask is not None:
        starts = starts[mask]
    taper = _taper(window, round(WINDOW * rate))
    bank = Bank(filters, "mel", _LOWEST, rate / 2)
    energies = np.empty((len(starts), filters), np.float32)
    for first in range(0, len(starts), _BLOCK):
        # Kaldi removes each frame's own DC offset, so overlapping frames cannot share their samples.
        frames = sliding_window_view(samples, len(taper))[starts[first : first + _BLOCK]]
        frames -= frames.mean(axis=1, keepdims=True)
        power = power_spectra(frames.ravel(), np.arange(len(frames), dtype=np.int64) * len(taper), PRE_EMPHASIS, taper)
        energies[first : first + _BLOCK] = band_energies(power, filterbank(bank, rate, power.shape[1])).T
    return np.log(np.maximum(energies, _ENERGY_FLOOR, out=energies), out=energies)


@lru_cache(maxsize=8)
def _taper(window: Window, width: int) -> np.ndarray:
    return (np.hanning(width) ** 0.85 if window == "povey" else np.hamming(width)).astype(np.float32)
