"""A source-filter model of voices and channels: it has the structure of speech, but not the sound of a person.

Glottal pulses and noise pass through four formant resonators that glide from phone to phone. The filters are applied
to short frames in the frequency domain, so a side takes a few milliseconds to make.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.fft import irfft, rfft

from kwfast.corpus.simulated_language import FREQUENCIES, PHONES, PRONUNCIATIONS

RATE = 8000
_HOP = 80
_FRAME_RATE = RATE // _HOP
_FFT = 3 * _HOP  # a window of two hops, and room on both sides for the resonators to ring
_WINDOW = np.pad(np.hanning(2 * _HOP + 1)[:-1], _HOP // 2).astype(np.float32)
_HERTZ = np.fft.rfftfreq(_FFT, 1 / RATE).astype(np.float32)
_BANDWIDTHS = np.array([90.0, 120.0, 170.0, 250.0])
_FOURTH_FORMANT = 3400.0

_PHONE_NUMBERS = {name: number for number, name in enumerate(PHONES)}
_FORMANTS = np.array([(*phone.formants, _FOURTH_FORMANT) for phone in PHONES.values()])
_SOURCES = np.array([(phone.voicing, phone.friction) for phone in PHONES.values()])
_PHRASES = list(FREQUENCIES)
_PHRASE_SHARES = np.array(list(FREQUENCIES.values())) / sum(FREQUENCIES.values())

TimedWord = tuple[str, float, float]


@dataclass(frozen=True)
class Voice:
    """What sets one simulated speaker apart."""

    pitch: float  # Hz
    formants: NDArray[np.float64]  # (phones, 4) Hz: the length of the vocal tract, and a habit for each phone
    bandwidths: NDArray[np.float64]  # (4,) Hz
    tilt: float  # the source falls by 6 dB an octave times this
    pace: float

    @classmethod
    def draw(cls, rng: Generator, gender: str) -> Self:
        pitch, shortness = (205.0, 1.14) if gender == "f" else (118.0, 1.0)
        return cls(pitch, _FORMANTS * shortness, _BANDWIDTHS, tilt=0.6, pace=1.0).varied(rng, 1.0)

    def varied(self, rng: Generator, amount: float) -> Self:
        """Another voice: a stranger's at an `amount` of 1, the same speaker's on another day well below that."""

        def factor(spread: float, *shape: int) -> NDArray[np.float64]:
            return rng.lognormal(0, amount * spread, shape)

        return replace(
            self,
            pitch=float(self.pitch * factor(0.12)),
            formants=self.formants * factor(0.03) * factor(0.02, 4) * factor(0.045, *_FORMANTS.shape),
            bandwidths=self.bandwidths * factor(0.2, 4),
            tilt=float(self.tilt * factor(0.2)),
            pace=float(self.pace * factor(0.08)),
        )


def speak(rng: Generator, voice: Voice, channel_type: str, seconds: float) -> tuple[NDArray[np.int16], list[TimedWord]]:
    """One side of about `seconds`, over a new channel of the given type: its samples and its (word, start, end)."""
    phones, lengths, words = _plan(rng, voice.pace, seconds)
    spoken = phones >= 0
    formants = voice.formants[phones] * rng.lognormal(0, 0.035, (len(phones), 4))
    sources = _SOURCES[phones] * (spoken * rng.lognormal(0, 0.2, len(phones)))[:, None]
    pitch = voice.pitch * rng.lognormal(0, 0.1, (len(phones), 1))

    source = _source(rng, _glide(pitch, lengths, 15)[:, 0], _glide(sources, lengths, 2))
    gains = _vocal_tract(_glide(formants, lengths, 4), voice)
    gains *= _channel(rng, channel_type)
    samples = _filtered(source, gains)

    snr_db = rng.uniform(22, 32) if channel_type == "tel" else rng.uniform(16, 26)
    samples += _noise(rng, len(samples)) * np.float32(samples.std() * 10 ** (-snr_db / 20))
    samples *= rng.uniform(0.3, 0.8) * 32767 / np.abs(samples).max()
    return samples.astype(np.int16), words


def _plan(rng: Generator, pace: float, seconds: float) -> tuple[NDArray[np.intp], NDArray[np.intp], list[TimedWord]]:
    """Phones (-1 for a pause), their lengths in frames, and the words that they spell."""
    phones, lengths = [-1], [20]
    words: list[TimedWord] = []
    now = lengths[0]
    while now < (seconds - 1) * _FRAME_RATE or not words:
        for phrase in rng.choice(len(_PHRASES), rng.integers(3, 9), p=_PHRASE_SHARES):
            for word in _PHRASES[phrase]:
                start = now
                for name in PRONUNCIATIONS[word]:
                    phones.append(_PHONE_NUMBERS[name])
                    lengths.append(max(4, round(PHONES[name].seconds * _FRAME_RATE * rng.lognormal(0, 0.2) / pace)))
                    now += lengths[-1]
                words.append((word, start / _FRAME_RATE, now / _FRAME_RATE))
        phones.append(-1)
        lengths.append(int(rng.integers(20, 50)))
        now += lengths[-1]
    return np.array(phones), np.array(lengths), words


def _glide(targets: NDArray[np.float64], lengths: NDArray[np.intp], frames: int) -> NDArray[np.float32]:
    """A value (phones, k) for each phone as a track (T, k) that takes `frames` to move from one to the next."""
    steps = np.pad(np.repeat(targets, lengths, axis=0), ((frames // 2, (frames - 1) // 2), (0, 0)), mode="edge")
    return sliding_window_view(steps, frames, axis=0).mean(axis=-1).astype(np.float32)


def _noise(rng: Generator, count: int) -> NDArray[np.float32]:
    """White noise of unit variance; uniform, which is the cheapest to draw."""
    return (rng.random(count, dtype=np.float32) - 0.5) * 12**0.5


def _source(rng: Generator, pitch: NDArray[np.float32], amplitudes: NDArray[np.float32]) -> NDArray[np.float32]:
    source = _noise(rng, len(pitch) * _HOP) * np.repeat(amplitudes[:, 1], _HOP)
    cycles = np.cumsum(pitch, dtype=np.float64) / _FRAME_RATE
    pulses = np.interp(np.arange(cycles[0], cycles[-1]), cycles, np.arange(len(pitch)) * _HOP)
    whole = pulses.astype(np.intp)
    heights = amplitudes[whole // _HOP, 0] * np.sqrt(RATE / pitch[whole // _HOP])
    source[whole] += heights * (whole + 1 - pulses)  # a pulse falls between two samples
    source[whole + 1] += heights * (pulses - whole)
    return source


def _vocal_tract(formants: NDArray[np.float32], voice: Voice) -> NDArray[np.float32]:
    """The gain (T, bins) of parallel resonators at `formants` (T, 4), on the voice's spectral tilt."""
    gains = np.full((len(formants), len(_HERTZ)), 0.01, dtype=np.float32)
    for centres, bandwidth in zip(formants.T, voice.bandwidths.tolist(), strict=True):
        gains += 1 / (1 + np.square((_HERTZ - centres[:, None]) * (1.5 / bandwidth)))
    gains *= (1 + np.square(_HERTZ / 400)) ** (-voice.tilt / 2)
    return gains


def _channel(rng: Generator, channel_type: str) -> NDArray[np.float32]:
    """The gain (bins,) of a handset in the telephone band, or of a wider microphone with a room's ripples."""
    low, high, ripples = (280, 3400, 4) if channel_type == "tel" else (80, 3900, 10)
    band = (_HERTZ / low) ** 3 / np.sqrt((1 + (_HERTZ / low) ** 6) * (1 + (_HERTZ / high) ** 24))
    decibels = rng.normal(0, 1.5, ripples) @ np.cos(np.outer(np.arange(1, ripples + 1), _HERTZ) * 2 * np.pi / RATE)
    return (band * 10 ** (decibels / 20)).astype(np.float32)


def _filtered(source: NDArray[np.float32], gains: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give each frame of `source` its own gains (T, bins), by overlap-add."""
    frames = sliding_window_view(np.pad(source, _HOP), _FFT)[::_HOP] * _WINDOW
    before, middle, after = np.split(irfft(rfft(frames) * gains, _FFT), 3, axis=1)
    middle[:-1] += before[1:]
    middle[1:] += after[:-1]
    return middle.ravel()
