"""What a channel does to speech, as two vectors: to tell when it is unlike any that a model has met."""

from functools import lru_cache

import numpy as np

from kwfast.frontend.features import Analysis

_ZONES = 6  # of the band
_LAGS = (1, 3, 8)  # frames
_MOST_FRAMES, _FEWEST_FRAMES = 1500, 16
_FLOOR = 0.1  # of a deviation, in the cache's steps


def channel_profile(analysis: Analysis, speech: np.ndarray) -> dict[str, np.ndarray]:
    """The "spectrum", which filters, hum and echoes change, and the "texture", which noise and distortion change.

    Both are NaN where there is too little speech.
    """
    depths = analysis.depths[min(analysis.depths)]
    frames = np.flatnonzero(speech[: -_LAGS[-1]] & speech[_LAGS[-1] :])
    if len(frames) < _FEWEST_FRAMES:
        blank = np.zeros((len(depths), _FEWEST_FRAMES + _LAGS[-1]), np.uint8)
        like = _profile(analysis, blank, np.zeros(len(blank.T)), np.arange(_FEWEST_FRAMES))
        return {name: np.full_like(values, np.nan) for name, values in like.items()}
    periodicity = analysis.pitch[1] if analysis.pitch.size else np.zeros(len(speech))
    return _profile(analysis, depths, periodicity, frames[:: -(-len(frames) // _MOST_FRAMES)])


def _profile(
    analysis: Analysis, depths: np.ndarray, periodicity: np.ndarray, frames: np.ndarray
) -> dict[str, np.ndarray]:
    peaks = depths.take(frames, axis=1).min(axis=0)
    order = np.argsort(peaks, kind="stable")
    frames, peaks, loud = frames[order], peaks[order].astype(np.float32), slice(len(frames) // 2)  # loudest first
    bands, *later = (depths.take(frames + lag, axis=1).astype(np.float32) for lag in (0, *_LAGS))
    zoning = _zoning(len(bands))
    zones = zoning @ bands
    moves = np.concatenate([zoning @ each - zones for each in later])
    steps, wide_steps, flutter = bands[1:] - bands[:-1], bands[4:, loud] - bands[:-4, loud], later[0] - bands
    levels = np.concatenate([zones, peaks[None]])
    standard = _standardised(levels)
    quality = analysis.quality
    texture = [
        *map(_spreads, (levels, levels[:, loud], moves)),
        *(_zoning(len(rows)) @ _spreads(rows) for rows in (steps[:, loud], wide_steps, flutter[:, loud])),
        *((rows * rows * rows).mean(axis=1) for rows in (standard, _standardised(moves[_ZONES : 2 * _ZONES]))),
        (standard @ standard.T)[np.triu_indices(len(levels), 1)] / len(frames),
        zones[:, loud].mean(axis=1) - zones.mean(axis=1),
        zones[:, loud].mean(axis=1) - peaks[loud].mean(),
        [periodicity[frames[loud]].mean(), periodicity[frames].mean()],
        [quality.snr, quality.variety, quality.tonality, quality.low, quality.high, np.log(quality.headroom + 0.1)],
    ]
    means = bands.mean(axis=1)
    spectrum = [means - means.mean(), _spreads(steps), _spreads(flutter)]
    return {
        "spectrum": np.concatenate(spectrum, dtype=np.float32),
        "texture": np.concatenate(texture, dtype=np.float32),
    }


@lru_cache(maxsize=16)
def _zoning(bands: int) -> np.ndarray:
    """The (zones, bands) matrix that averages neighbouring bands."""
    members = np.arange(bands) * _ZONES // bands == np.arange(_ZONES)[:, None]
    return (members / np.maximum(members.sum(axis=1, keepdims=True), 1)).astype(np.float32)


def _deviations(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean and standard deviation."""
    means = rows @ np.full(rows.shape[1], 1 / rows.shape[1], np.float32)
    return means, np.sqrt(np.maximum(np.vecdot(rows, rows) / rows.shape[1] - means**2, 0)) + _FLOOR


def _spreads(rows: np.ndarray) -> np.ndarray:
    return np.log(_deviations(rows)[1])


def _standardised(rows: np.ndarray) -> np.ndarray:
    means, deviations = _deviations(rows)
    return (rows - means[:, None]) / deviations[:, None]
