"""What segmentation looks at: the telephone band in steps of 20 ms, whatever a model's own front ends are."""

from dataclasses import dataclass
from functools import cache, reduce
from typing import Self

import numpy as np

from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import bin_frequencies, triangles
from kwfast.frontend.speech import frame_energy, moving_average

RATE = 8000
STEP = 2  # frames
BLOCK = 12  # steps that share one decision
_FLOOR_REACH = 50  # steps
_BINS = slice(3, 115)  # 90 to 3,560 Hz


@dataclass(frozen=True)
class Sound:
    power: np.ndarray  # (steps, bins)
    active: np.ndarray  # (steps,) louder than the noise
    pitch: np.ndarray  # (2, steps): Hz or 0, and periodicity

    @classmethod
    def of(cls, signal: Signal) -> Self:
        signal = signal.at(RATE)
        power, peak = signal.power(), max(signal.samples.max(initial=0), -signal.samples.min(initial=0))
        frames = slice(0, len(power) // STEP * STEP, STEP)
        summed = power[frames, _BINS] + power[1:][frames, _BINS]
        summed /= peak**2 or 1
        return cls(summed, signal.active()[frames], signal.pitch()[:, frames])

    def __len__(self) -> int:
        return len(self.active)

    @property
    def voiced(self) -> np.ndarray:
        """The active steps in and around voicing. Noise that passes for activity would look like another talker."""
        return self.active & (moving_average(self.pitch[0] > 0, 5) > 0)

    def floors(self, steps: np.ndarray) -> np.ndarray:
        """The level in dB of the quietest moment around each of these steps."""
        padded = np.pad(frame_energy(self.power), _FLOOR_REACH, mode="edge")
        around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _FLOOR_REACH)[steps]
        return 10 * np.log10(around.min(axis=1) + 1e-12)


def cepstra(power: np.ndarray, floor: np.ndarray, filters: int, bend: float, count: int) -> np.ndarray:
    """(steps, count) from C1 up, over filters that widen above `bend` Hz. `floor` is added to their energies."""
    bank, cosines = _cepstral_maps(filters, bend, count)
    return np.log(power @ bank + floor) @ cosines


@cache
def _cepstral_maps(filters: int, bend: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    places = np.log1p(bin_frequencies(RATE, 129)[_BINS] / bend)
    cosines = np.cos(np.pi * np.outer(np.arange(filters) + 0.5, np.arange(1, count + 1)) / filters) * 2 / filters
    return np.ascontiguousarray(triangles(places, places[0], places[-1], filters).T), cosines.astype(np.float32)


def block_means(values: np.ndarray) -> np.ndarray:
    """The mean of each whole block of rows."""
    blocks = values[: len(values) // BLOCK * BLOCK].reshape(-1, BLOCK, values.shape[1])
    return np.full(BLOCK, 1 / BLOCK, np.float32) @ blocks


def smoothed(rows: np.ndarray, reach: int) -> np.ndarray:
    """Each row's mean with its neighbours, so many each way."""
    padded = rows.take(np.arange(-reach, len(rows) + reach), axis=0, mode="clip")
    return reduce(np.add, (padded[shift : shift + len(rows)] for shift in range(2 * reach + 1))) / (2 * reach + 1)
