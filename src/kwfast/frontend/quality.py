"""How good a recording is, and whether a transcript's times belong to it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kwfast._ext.spectral import band_energies
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import PRE_EMPHASIS, bin_frequencies, triangles
from kwfast.frontend.speech import covered, frame_energy, mean_spectrum, moving_average, noise_spectrum, quantile, runs

_CORE = (200, 3400)  # Hz: what nearly every channel passes
_MIDDLE = (1000, 2500)
_NOISE_MARGIN = 1.15  # the noise's spectrum comes from quiet frames, so it is a little low
_MOST_SAMPLED = 400  # frames
_MOST_SAMPLES = 30_000
_SOUND = 8  # frames in which speech moves on to another sound
_TONES_WIDTH = 375  # Hz that two tones fill in a frame's spectrum

_LEAST_HEARD = 0.02  # of the frames inside words
_SLACK, _NEAR = 5, 30  # frames by which a word's edge, and a whole transcript, may be off
_AGREEING = 0.35  # a correlation between words and speech that chance does not give
# Noise breaks detected speech into short runs and drowns weak words. For these mean runs in frames, this many words
# may be unheard, against 1 for words placed at random.
_RUN_LENGTHS, _UNHEARD_SHARES = (55, 85, 130), (1.25, 0.75, 0.25)


@dataclass(frozen=True)
class Quality:
    """Measures that do not depend on the gain. All are 0 for a recording with no speech."""

    snr: float  # dB, from -20 to 60, in the telephone band
    low: float  # Hz: the edges of the band in which there is speech, and not just noise
    high: float
    variety: float  # dB by which the spectrum's shape moves: 3 to 7 for speech, under 2 for noise and held notes
    tonality: float  # dB by which a frame's strongest bins outweigh the others: under 12 for speech, over 15 for tones
    headroom: float  # dB from the samples' 99th percentile to their 99.9th: 3 or more, unless they are clipped


def measure_quality(signal: Signal, speech: np.ndarray) -> Quality:
    """The quality of a signal's frames in `speech` (T,). Its pauses anywhere tell of the noise."""
    power, rate = signal.power(), signal.rate
    spoken = mean_spectrum(power, speech).astype(np.float64)
    if not spoken.any():
        return Quality(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    mean, noise = spoken / spoken.max() + 1e-12, noise_spectrum(power, signal.active()) / spoken.max() + 1e-12
    hertz = bin_frequencies(rate, len(mean))
    emphasis = 1 + PRE_EMPHASIS**2 - 2 * PRE_EMPHASIS * np.cos(2 * np.pi * hertz / rate)
    core = _within(hertz, _CORE) / emphasis
    snr = _decibels(np.clip((mean @ core) / (noise @ core) - 1, 0.01, 1e6))
    edges = _band_edges(mean - _NOISE_MARGIN * noise, hertz, emphasis)
    return Quality(float(snr), *edges, *_likeness(power, speech, rate), _headroom(signal.samples))


def _headroom(samples: np.ndarray) -> float:
    sizes = np.sort(np.abs(samples[:: (len(samples) // _MOST_SAMPLES) | 1]))
    high, highest = (float(sizes[int(share * len(sizes))]) + 1e-30 for share in (0.99, 0.999))
    return min(20 * math.log10(highest / high), 20)


def _band_edges(clean: np.ndarray, hertz: np.ndarray, emphasis: np.ndarray) -> tuple[float, float]:
    """Where the speech's own spectrum falls away. Each end is judged on the tilt that makes speech about flat there."""
    plain = _decibels(moving_average(clean, 3) / (emphasis + 0.02))
    tilted = _decibels(moving_average(clean, 7))
    # The middle of the band varies less among voices than the peak does, but a narrow channel may have cut it too.
    floor = max(tilted.max() - 35, tilted[_within(hertz, _MIDDLE)].mean() - 18)
    return _first_above(plain, plain.max() - 22, hertz), _first_above(tilted[::-1], floor, hertz[::-1])


def _first_above(levels: np.ndarray, floor: float, hertz: np.ndarray) -> float:
    first = int(np.argmax(levels > floor))
    around = slice(max(first - 1, 0), first + 1)
    return float(np.interp(floor, levels[around], hertz[around]))


def _likeness(power: np.ndarray, speech: np.ndarray, rate: int) -> tuple[float, float]:
    """The variety and the tonality of a sample of the louder frames of speech."""
    bands = band_energies(power, _bands(rate, power.shape[1]))
    energy = bands.sum(axis=0)
    loud = speech & (energy >= quantile(energy[speech], 0.4))
    sampled = _some(np.flatnonzero(loud))
    held = _some(np.flatnonzero(loud[:-_SOUND] & loud[_SOUND:]))
    around = np.concatenate([sampled, held, held + _SOUND]) + np.array([[-1], [0], [1]])
    smooth = bands.take(around, axis=1, mode="clip").sum(axis=1) + np.float32(1e-35)
    shapes = _decibels(smooth / smooth.sum(axis=0) + 1e-3)
    variety = float(shapes[:, : len(sampled)].std(axis=1).mean())
    if len(held) >= _SOUND:  # a tune has many shapes, but keeps each one
        changes = shapes[:, -len(held) :] - shapes[:, len(sampled) : -len(held)]
        variety = min(variety, quantile(changes.std(axis=0), 0.5))
    ordered = np.sort(power[sampled, : bin_frequencies(rate, power.shape[1]).searchsorted(_CORE[1])], axis=1)
    strongest = max(round(_TONES_WIDTH * 2 * (power.shape[1] - 1) / rate), 1)
    tonality = _decibels(frame_energy(ordered[:, -strongest:])) - _decibels(frame_energy(ordered[:, :-strongest]))
    return float(variety), quantile(tonality, 0.5)


@lru_cache(maxsize=8)
def _bands(rate: int, bins: int) -> np.ndarray:
    return triangles(bin_frequencies(rate, bins), *_CORE, 12)


def _some(frames: np.ndarray) -> np.ndarray:
    return frames[:: len(frames) // _MOST_SAMPLED + 1]


def _within(hertz: np.ndarray, band: tuple[int, int]) -> np.ndarray:
    return (hertz >= min(band[0], hertz[-1])) & (hertz <= band[1])


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, 1e-35))


def words_fit(words: np.ndarray, speech: np.ndarray) -> bool:
    """False if word times clearly belong to other audio than the `speech` (T,) mask's. In doubt, True.

    `words` is (n, 2): each word's first frame and the frame after its last. A mask would not do, because some
    recognisers stretch words over the pauses; but even then, hardly a word lies wholly in a pause.
    """
    spoken = covered(words[:, 0], words[:, 1], len(speech))
    if not spoken.any():
        return True
    if speech[spoken].mean() < _LEAST_HEARD:
        return False
    bursts = len(runs(speech)[0])
    in_place, shifted = _agreement(spoken, speech)
    if shifted - in_place > (1 - in_place) * (0.2 + 1.3 / np.sqrt(bursts)):  # few bursts can line up by chance
        return False
    unheard, by_chance = _unheard_words(words, speech)
    allowed = np.interp(np.count_nonzero(speech) / bursts, _RUN_LENGTHS, _UNHEARD_SHARES)
    return bool(in_place > _AGREEING or unheard - 2 <= allowed * (by_chance + 1))


def _agreement(spoken: np.ndarray, speech: np.ndarray) -> tuple[float, float]:
    """The best correlation of two masks as they nearly stand, and at any shift."""
    a, b = (mask[::_SLACK] - mask[::_SLACK].mean() for mask in (spoken, speech))
    size = 1 << (2 * len(a)).bit_length()
    products = np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size).conj()) / (np.sqrt((a @ a) * (b @ b)) + 1e-6)
    near = np.arange(-_NEAR, _NEAR + 1, _SLACK) // _SLACK
    return products.take(near, mode="wrap").max(), products.max()


def _unheard_words(words: np.ndarray, speech: np.ndarray) -> tuple[int, float]:
    """How many words lie wholly in pauses, and how many would if they were placed at random."""
    starts, ends = np.clip(words + np.array([-_SLACK, _SLACK]), 0, len(speech)).T
    before = np.concatenate([[0], np.cumsum(speech)])
    pause_starts, pause_ends = runs(~speech)
    pauses = np.sort(pause_ends - pause_starts)
    too_short = np.searchsorted(pauses, ends - starts)
    longer_total = pauses.sum() - np.concatenate([[0], np.cumsum(pauses)])[too_short]
    places = longer_total - (len(pauses) - too_short) * (ends - starts - 1)
    return int(np.count_nonzero(before[starts] == before[ends])), places.sum() / len(speech)
