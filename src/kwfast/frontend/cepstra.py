"""Filterbanks, cepstra and deltas, by HTK's conventions."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from kwfast.errors import InputError

_MEL_BEND = 700.0  # Hz
_WARP_KNEE = 0.85  # of the top of the band
_ENERGY_FLOOR = 1e-11  # of the recording's greatest energy, so that the floor follows the gain


class Bank(NamedTuple):
    """Triangular filters, evenly spaced on `scale` from `low` to `high` Hz."""

    filters: int
    scale: Literal["mel", "linear"]
    low: float
    high: float

    @property
    def bend(self) -> float | None:
        return _MEL_BEND if self.scale == "mel" else None


def _bent(hertz: np.ndarray | float, bend: float | None) -> np.ndarray:
    """A frequency scale that is linear below `bend` Hz and logarithmic above."""
    return np.asarray(hertz) if bend is None else np.log1p(hertz / bend)


@lru_cache(maxsize=64)
def filterbank(bank: Bank, rate: int, bins: int) -> np.ndarray:
    """Read-only (bins, filters) weights: `power @ filterbank(...)` gives the energies."""
    if not 0 <= bank.low < bank.high <= rate / 2:
        raise InputError(f"the band from {bank.low} to {bank.high} Hz does not lie between 0 and {rate / 2:g} Hz")
    low, high = _bent(bank.low, bank.bend), _bent(bank.high, bank.bend)
    position = (bank.filters + 1) * (_bent(np.linspace(0, rate / 2, bins), bank.bend) - low) / (high - low)
    weights = np.maximum(1 - np.abs(position[:, None] - np.arange(1, bank.filters + 1)), 0).astype(np.float32)
    if not weights.any(axis=0).all():
        raise InputError(f"{bank.filters} filters from {bank.low} to {bank.high} Hz are too narrow for {bins} bins")
    weights.flags.writeable = False
    return weights


def log_energies(energies: np.ndarray) -> np.ndarray:
    """The logarithms of (T, filters) energies, finite in digital silence too."""
    floor = max(_ENERGY_FLOOR * float(energies.max(initial=0)), float(np.finfo(np.float32).tiny))
    floored = np.maximum(energies, floor, dtype=np.float32)
    return np.log(floored, out=floored)


@lru_cache(maxsize=64)
def cepstral_map(bank: Bank, count: int, bend: float | None = None, warp: float = 1.0) -> np.ndarray:
    """The (filters, count) matrix from log energies to cepstra, C0 first. By default it is HTK's cosine transform.

    With a `bend`, the cosines run over that frequency scale in place of the bank's own. A `warp` of 1.1 makes the
    formants seem 10% higher, as from a shorter vocal tract. So one cached filterbank serves many front ends.
    """
    ends = _bent(np.array([bank.low, bank.high]), bank.bend)
    edges = np.interp(np.arange(bank.filters + 1) + 0.5, [0, bank.filters + 1], ends)  # of each filter's cell
    hertz = edges if bank.bend is None else bank.bend * np.expm1(edges)
    knee = _WARP_KNEE * bank.high / max(warp, 1)
    places = _bent(np.interp(hertz, [0, knee, bank.high], [0, warp * knee, bank.high]), bend or bank.bend)
    places = ((places - places[0]) / (places[-1] - places[0]))[:, None]
    orders = np.arange(count)
    integrals = np.diff(places * np.sinc(places * orders), axis=0)  # of each cosine over each cell
    return (np.sqrt(2 * bank.filters) * integrals / np.sinc(orders / (2 * bank.filters))).astype(np.float32)


def with_deltas(frames: np.ndarray, spans: Sequence[int] = (2,)) -> np.ndarray:
    """(T, D) frames followed by their derivatives, each a regression on the last over so many frames each way."""
    parts = [np.asarray(frames, np.float32)]
    for span in spans:
        padded = parts[-1].take(np.arange(-span, len(frames) + span), axis=0, mode="clip") if len(frames) else parts[-1]
        slope = np.zeros_like(parts[-1])
        for step in range(1, span + 1):
            slope += step * (padded[span + step :][: len(frames)] - padded[span - step :][: len(frames)])
        parts.append(slope * np.float32(3 / (span * (span + 1) * (2 * span + 1))))
    return np.concatenate(parts, axis=1)
