"""Simulated sounds whose pitch and timing are known."""

import numpy as np

RATE = 8000


def harmonics(hertz, rate=RATE, lowest=1):
    """A voiced sound that follows a pitch given for each sample."""
    phase = 2 * np.pi * np.cumsum(hertz) / rate
    return sum(np.sin(number * phase) / number for number in range(lowest, int(3600 / np.max(hertz)) + 1))


def vowel(length, rng, rate):
    """Gliding pitch through three random formants."""
    source = harmonics(np.geomspace(*rng.uniform(100, 180, 2), length), rate) + 0.02 * rng.normal(size=length)
    hertz = np.fft.rfftfreq(length, 1 / rate)[:, None]
    formants = rng.uniform([300, 1000, 2300], [800, 2100, 3300])
    gain = (formants / 500 / (1 + ((hertz - formants) / 120) ** 2)).sum(axis=1)
    sound = np.fft.irfft(np.fft.rfft(source) * gain, length) * np.hanning(length) ** 0.3
    return 0.1 * sound / sound.std()


def talk(seconds, seed=0, rate=RATE):
    """Phrases of vowels between pauses of digital silence, and each vowel's (start, end) in frames."""
    rng = np.random.default_rng(seed)
    samples, words, frame = np.zeros(seconds * rate), [], 40
    while (end := frame + rng.integers(15, 35)) < 100 * seconds - 30:
        span = samples[frame * rate // 100 : end * rate // 100]
        span[:] = vowel(len(span), rng, rate)
        words.append((frame, end))
        frame = end + (rng.integers(40, 100) if rng.random() < 0.2 else 0)
    return samples, np.array(words)


def noise(length, seed=0):
    return np.random.default_rng(seed).normal(size=length)


def noisy(samples, snr, seed=0):
    """With white noise `snr` dB below the mean power."""
    return samples + noise(len(samples), seed) * samples.std() * 10 ** (-snr / 20)


def band_passed(samples, low, high, rate=RATE):
    hertz = np.fft.rfftfreq(len(samples), 1 / rate)
    return np.fft.irfft(np.fft.rfft(samples) * ((low <= hertz) & (hertz <= high)), len(samples))
