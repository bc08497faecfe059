"""Finding the speech in a recording by its energy."""

from functools import lru_cache
from math import ceil, floor

import numpy as np

from kwfast._ext.series import covered, moving_average, runs
from kwfast._ext.spectral import band_energies

_BANDS = 8
_DIGITAL_SILENCE = 1e-8  # of the loudest frame's energy
_NOISE_SHARE = 0.1  # of the frames: the quietest give the noise's spectrum
_CERTAIN = 4.0  # dB above the noise, which steady noise does not reach
_LOUD_LEVELS, _THRESHOLDS = (14, 45, 100), (1.3, 12, 65)  # dB above the noise: the threshold rises with the speech
_FEWEST_PAUSE_FRAMES = 10
_SHORTEST_BURST, _LONGEST_GAP, _HANGOVER = 8, 15, 2  # frames


def detect_speech(power: np.ndarray) -> np.ndarray:
    """Which frames of a (T, bins) power spectrum hold speech. The threshold follows the recording's noise and level."""
    level = level_above_noise(power)
    certain = level > _CERTAIN
    if not certain.any():
        return certain
    loud = quantile(level[certain], 0.9)
    threshold = np.interp(loud, _LOUD_LEVELS, _THRESHOLDS)
    starts, ends = runs(level > threshold)
    certain_frames = np.flatnonzero(certain)
    holds_certain = certain_frames.searchsorted(ends) > certain_frames.searchsorted(starts)
    kept = (ends - starts >= _SHORTEST_BURST) & holds_certain
    starts, ends = starts[kept], ends[kept]
    ends[:-1] = np.where(starts[1:] - ends[:-1] <= _LONGEST_GAP, starts[1:], ends[:-1])
    return covered(starts - _HANGOVER, ends + _HANGOVER, len(level))


def level_above_noise(power: np.ndarray) -> np.ndarray:
    """Each frame's level (T,) in dB above the noise, smoothed over 50 ms.

    Bands are divided by their own noise before they are averaged, so a hum or a hiss hides only the bands it is in.
    """
    bands = band_energies(power, _band_sums(power.shape[1])).T
    total = frame_energy(bands)
    live = _is_live(total)
    if not live.any():
        return np.zeros(len(power), np.float32)
    smooth = moving_average(total, 9)
    noise = mean_spectrum(bands, live & (smooth <= quantile(smooth[live], _NOISE_SHARE)))
    weights = 1 / (noise / noise.max() + 0.01)  # an empty band holds only leakage and rounding
    return 10 * np.log10(np.maximum(moving_average(bands @ weights / (noise @ weights), 5), 0.1))


def noise_spectrum(power: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """The mean (bins,) spectrum of the frames outside `speech`, less breaths, clicks and digital silence.

    Where there are hardly any such frames, the quietest of the recording stand in for them.
    """
    energy = frame_energy(power)
    live = _is_live(energy)
    pauses = live & ~speech
    if np.count_nonzero(pauses) >= _FEWEST_PAUSE_FRAMES:
        chosen = pauses & (energy <= 3 * quantile(energy[pauses], 0.25))
    elif live.any():
        chosen = live & (energy <= quantile(energy[live], _NOISE_SHARE / 2))
    else:
        return np.zeros(power.shape[1], np.float32)
    return mean_spectrum(power, chosen)


def mean_spectrum(power: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The mean of the chosen rows, without copying them; zeros if there are none."""
    # `@` would keep the GIL, since the result is short.
    return np.dot(chosen.astype(np.float32), power) / max(int(np.count_nonzero(chosen)), 1)


def frame_energy(power: np.ndarray) -> np.ndarray:
    """The sum of each row, by a matrix product, which is several times faster than `sum`."""
    return power @ np.ones(power.shape[1], np.float32)


def _is_live(energy: np.ndarray) -> np.ndarray:
    """False in digital silence and at its edges, which say nothing of the noise."""
    return moving_average(energy <= _DIGITAL_SILENCE * energy.max(initial=0), 9) == 0


@lru_cache(maxsize=8)
def _band_sums(bins: int) -> np.ndarray:
    """(bands, bins) ones and zeros. The bands widen with frequency, and leave out the bins at 0 Hz."""
    band = np.floor(np.linspace(0, 1, bins) ** 0.7 * (_BANDS + 0.5) - 0.5)
    return (band == np.arange(_BANDS)[:, None]).astype(np.float32)


def quantile(values: np.ndarray, share: float) -> float:
    """As `np.quantile`, which takes five times as long and holds the GIL."""
    ordered, position = np.sort(values), share * (len(values) - 1)
    below, above = float(ordered[floor(position)]), float(ordered[ceil(position)])
    return below + (above - below) * (position % 1)
