"""Filterbanks, cepstra and deltas, by HTK's conventions."""

from functools import lru_cache
from typing import Literal

import numpy as np

from kwfast.errors import InputError, suggestion

_SCALES = {"mel": lambda hertz: np.log1p(hertz / 700), "linear": lambda hertz: hertz}
_WARP_KNEE = 0.85  # of half the rate
_ENERGY_FLOOR = 1e-12  # of the recording's greatest energy, so that the floor follows the gain


@lru_cache(maxsize=64)
def filterbank(
    rate: int,
    bins: int,
    *,
    filters: int,
    low: float,
    high: float,
    scale: Literal["mel", "linear"] = "mel",
    warp: float = 1.0,
) -> np.ndarray:
    """Read-only (bins, filters) triangles, evenly spaced on `scale` from `low` to `high` Hz: `power @ filterbank(...)`.

    A `warp` of 1.1 makes the formants seem 10% higher, as from a shorter vocal tract. Near the top the axis bends so
    that half the rate stays in place.
    """
    nyquist = rate / 2
    if scale not in _SCALES:
        raise InputError(f"unknown frequency scale {scale!r}{suggestion(scale, _SCALES)}")
    if not 0 <= low < high <= nyquist:
        raise InputError(f"the band from {low} to {high} Hz does not lie between 0 and {nyquist:g} Hz")
    if not 1 <= filters <= bins or not 0.5 <= warp <= 2:
        raise InputError(f"a filterbank needs 1 to {bins} filters and a warp of 0.5 to 2, not {filters} and {warp}")
    knee = _WARP_KNEE * nyquist / max(warp, 1)
    hertz = np.interp(np.linspace(0, nyquist, bins), [0, knee, nyquist], [0, warp * knee, nyquist])
    to_scale = _SCALES[scale]
    position = (filters + 1) * (to_scale(hertz) - to_scale(low)) / (to_scale(high) - to_scale(low))
    weights = np.maximum(1 - np.abs(position[:, None] - np.arange(1, filters + 1)), 0).astype(np.float32)
    if not weights.any(axis=0).all():
        raise InputError(f"{filters} filters from {low} to {high} Hz are too narrow for a spectrum of {bins} bins")
    weights.flags.writeable = False
    return weights


def cepstra(energies: np.ndarray, count: int, *, lifter: float = 0) -> np.ndarray:
    """The first `count` cepstra, C0 first, of (T, filters) energies. A change of gain moves only C0."""
    if not 1 <= count <= energies.shape[1]:
        raise InputError(f"{energies.shape[1]} filters give 1 to {energies.shape[1]} cepstra, not {count}")
    floor = max(_ENERGY_FLOOR * float(energies.max(initial=0)), float(np.finfo(np.float32).tiny))
    floored = np.maximum(energies, floor, dtype=np.float32)
    return np.log(floored, out=floored) @ _cosine_basis(energies.shape[1], count, lifter)


@lru_cache(maxsize=16)
def _cosine_basis(filters: int, count: int, lifter: float) -> np.ndarray:
    orders = np.arange(count)
    basis = np.sqrt(2 / filters) * np.cos(np.pi / filters * np.outer(np.arange(filters) + 0.5, orders))
    if lifter:
        basis *= 1 + lifter / 2 * np.sin(np.pi * orders / lifter)
    return basis.astype(np.float32)


def with_deltas(frames: np.ndarray, order: int = 1) -> np.ndarray:
    """(T, D) frames followed by `order` derivatives, each a regression over two frames each way: (T, D + order * D)."""
    parts = [np.asarray(frames, np.float32)]
    for _ in range(order):
        last = parts[-1]
        padded = np.concatenate([last[:1], last[:1], last, last[-1:], last[-1:]])
        slope = padded[4:] - padded[:-4]
        slope *= 2
        slope += padded[3:-1] - padded[1:-3]
        slope *= 0.1
        parts.append(slope)
    return np.concatenate(parts, axis=1)
