"""Filterbanks and cepstra, by HTK's conventions."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from kwfast.errors import InputError
from kwfast.frontend.spectrum import bin_frequencies, triangles

_MEL_BEND = 700.0  # Hz
_WARP_KNEE = 0.85  # of the top of the band


class Bank(NamedTuple):
    """Triangular filters, evenly spaced on `scale` from `low` to `high` Hz."""

    filters: int
    scale: Literal["mel", "linear"]
    low: float
    high: float

    @property
    def bend(self) -> float | None:
        return _MEL_BEND if self.scale == "mel" else None


def _bent(hertz: np.ndarray, bend: float | None) -> np.ndarray:
    """A frequency scale that is linear below `bend` Hz and logarithmic above."""
    return hertz if bend is None else np.log1p(hertz / bend)


@lru_cache(maxsize=64)
def filterbank(bank: Bank, rate: int, bins: int) -> np.ndarray:
    """Read-only (filters, bins) weights of a power spectrum."""
    if not 0 <= bank.low < bank.high <= rate / 2:
        raise InputError(f"the band from {bank.low} to {bank.high} Hz does not lie between 0 and {rate / 2:g} Hz")
    low, high = _bent(np.array([bank.low, bank.high]), bank.bend)
    weights = triangles(_bent(bin_frequencies(rate, bins), bank.bend), low, high, bank.filters)
    if not weights.any(axis=1).all():
        raise InputError(f"{bank.filters} filters from {bank.low} to {bank.high} Hz are too narrow for {bins} bins")
    return weights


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
