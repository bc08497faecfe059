"""Whether recordings hold wideband speech, whatever rate they were saved at."""

from collections.abc import Iterable

import numpy as np

from kwfast.frontend.spectrum import bin_frequencies, power_spectrum, resample

WIDEBAND_RATE = 16_000

_CORE, _TOP = (300, 3400), (5800, 7400)  # Hz; audio that was once sampled at 11,025 Hz has nothing in the top band
_EMPTY = -40  # dB against the core. Wideband speech reaches -35 to +15, and a good resampler leaves -50.
_FAINT = -21  # mu-law, ADPCM and clipping add up to this much, but so little is also in one wideband side in ten
_MIRRORED = 0.3  # a correlation: under 0.15 for wideband speech, over 0.5 after linear interpolation
_MOST_EMPTY = 0.1  # of the recordings
_FEWEST_FRAMES = 30


def is_wideband(recordings: Iterable[tuple[np.ndarray, int]]) -> bool:
    """Whether nearly all of these (samples, rate) have speech above the telephone band. Silent ones do not count."""
    levels = np.array([level for recording in recordings if (level := _top_level(*recording)) is not None])
    return not len(levels) or bool(np.mean(levels < _EMPTY) <= _MOST_EMPTY and np.median(levels) > _FAINT)


def _top_level(samples: np.ndarray, rate: int) -> float | None:
    """The dB of the top band's loudest frames against the core's, without steady noise."""
    power = power_spectrum(resample(samples, rate, WIDEBAND_RATE), WIDEBAND_RATE).astype(np.float64)
    hertz = bin_frequencies(WIDEBAND_RATE, power.shape[1])
    in_core, in_top = ((hertz > low) & (hertz < high) for low, high in (_CORE, _TOP))
    core = power[:, in_core].sum(axis=1)
    if len(core) < _FEWEST_FRAMES or not (loudest := np.quantile(core, 0.98)):
        return None
    # A crude resampler fills the top band with a mirror image of the harmonics below 4 kHz.
    voiced = np.log(power[core >= np.quantile(core, 0.7)] + loudest * 1e-15)
    ripple, image = np.diff(voiced[:, in_top]).ravel(), np.diff(voiced[:, in_top[::-1]][:, ::-1]).ravel()
    noise, top = np.quantile(power[:, in_top].sum(axis=1), [0.2, 0.98])
    is_image = ripple @ image > _MIRRORED * np.linalg.norm(ripple) * np.linalg.norm(image)
    return float(10 * np.log10(max(0 if is_image else (top - 2 * noise) / loudest, 1e-10)))
