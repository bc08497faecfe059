"""Simulated sounds that are on a line but are not speech: tunes, signalling tones and noises."""

import numpy as np
from scipy.signal import butter, oaconvolve, sosfilt

RATE = 8000


def sound(rng: np.random.Generator, seconds: int) -> np.ndarray:
    return (tune, tune, tune, tune, tones, noise)[rng.integers(6)](rng, seconds * RATE).astype(np.float32)


def tune(rng: np.random.Generator, length: int) -> np.ndarray:
    """One to four instruments on one beat and scale, perhaps with drums, in a room."""
    beat, root = int(RATE * 60 / rng.uniform(60, 170)), 55 * 2 ** rng.random()
    parts = [_instrument(rng, length, beat, root) for _ in range(rng.integers(1, 5))]
    parts += [_drum(rng, length, beat) for _ in range(rng.choice([0, 0, 1, 2, 3]))]
    mix = sum(part / (part.std() + 1e-9) * 10 ** rng.uniform(-0.7, 0) for part in parts)
    tail = rng.normal(size=RATE) * np.exp(-np.arange(RATE) / RATE * rng.uniform(4, 30))
    return mix + oaconvolve(mix, tail / np.linalg.norm(tail))[:length] * 10 ** rng.uniform(-1.5, 0)


def tones(rng: np.random.Generator, length: int) -> np.ndarray:
    """Keypad digits, or a ringing, busy or warning signal with a steady cadence."""
    is_keypad, pitches, pieces = rng.random() < 0.5, rng.uniform(300, 2200, rng.integers(1, 4)), []
    on, off = (10 ** rng.uniform(-1.3, -0.5 if is_keypad else 0.3, 2) * RATE).astype(int)
    while sum(map(len, pieces)) < length:
        own = [rng.uniform(690, 950), rng.uniform(1200, 1640)] if is_keypad else pitches
        pieces += [np.sin(2 * np.pi * np.outer(own, np.arange(on)) / RATE).sum(axis=0), np.zeros(off)]
    return np.concatenate(pieces)[:length] + rng.normal(size=length) * 10 ** rng.uniform(-5, -1.3)


def noise(rng: np.random.Generator, length: int) -> np.ndarray:
    """A band of noise that swells or comes in bursts, over a quiet floor."""
    steps = rng.integers(3, 60)
    level = np.interp(np.linspace(0, steps - 1, length), range(steps), rng.random(steps) ** rng.uniform(0.2, 4))
    level = level > 0.3 if rng.random() < 0.3 else level
    return _band(rng, length) * level + rng.normal(size=length) * 10 ** rng.uniform(-4, -2)


def _instrument(rng: np.random.Generator, length: int, beat: int, root: float) -> np.ndarray:
    step, octave, voices = int(beat * 2.0 ** rng.integers(-2, 3)), rng.integers(0, 5), rng.choice([1, 1, 2, 3])
    time = np.arange(int(step * rng.uniform(0.5, 3))) / RATE
    envelope = -np.expm1(-time / 10 ** rng.uniform(-2.7, -0.7)) * np.exp(-time * 10 ** rng.uniform(-0.5, 1.3))
    envelope *= np.minimum((time[-1] - time) / 0.02, 1)
    phase = time + rng.choice([0, 0, 0.004, 0.012]) * np.sin(2 * np.pi * rng.uniform(4, 7) * time) / 35  # vibrato
    harmonics = np.arange(1, rng.integers(2, 25))
    timbre = harmonics ** -rng.uniform(0.3, 2.5) * rng.uniform(0.2, 1, len(harmonics))
    fading = np.exp(-np.outer(harmonics, time) * rng.choice([0, 0.5, 2]))
    notes = []
    for semitones in (0, 2, 4, 5, 7, 9, 11, 12):
        hertz = root * 2 ** (octave + semitones / 12) * harmonics
        notes.append((timbre * (hertz < RATE / 2)) @ (np.sin(2 * np.pi * np.outer(hertz, phase)) * fading) * envelope)
    track, busy = np.zeros(length + len(time)), rng.uniform(0.5, 1)
    for start in range(0, length, step):
        for note in rng.choice(len(notes), voices * (rng.random() < busy), replace=False):
            track[start : start + len(time)] += notes[note] * rng.uniform(0.5, 1)
    return track[:length]


def _drum(rng: np.random.Generator, length: int, beat: int) -> np.ndarray:
    time = np.arange(RATE // 2) / RATE
    is_bass = rng.random() < 0.35
    hit = np.sin(2 * np.pi * rng.uniform(50, 160) * time ** rng.uniform(0.8, 1)) if is_bass else _band(rng, len(time))
    strokes, places = np.zeros(length), np.arange(0, length, beat // rng.choice([1, 2, 4]))
    strokes[places] = np.resize(rng.uniform(0.4, 1, 8) * (rng.random(8) < rng.uniform(0.4, 1)), len(places))
    return oaconvolve(strokes, hit * np.exp(-time * rng.uniform(10, 80)))[:length]


def _band(rng: np.random.Generator, length: int) -> np.ndarray:
    low = 10 ** rng.uniform(1.7, 3.4)
    edges = [low, min(low * 10 ** rng.uniform(0.2, 1.5), 3900)]
    band = sosfilt(butter(rng.integers(1, 4), edges, "band", fs=RATE, output="sos"), rng.normal(size=length))
    return band / band.std()
