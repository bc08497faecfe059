"""Plain float64 statements of the front end's formulas."""

import numpy as np
from scipy.stats import norm


def power_spectrum(samples, rate):
    width = round(0.025 * rate)
    size = 2 ** int(np.ceil(np.log2(width)))
    rows = []
    while (start := len(rows) * rate // 100) + width <= len(samples):
        frame = np.array(samples[start : start + width], float)
        frame -= 0.97 * np.r_[frame[0], frame[:-1]]
        rows.append(np.abs(np.fft.rfft(frame * np.hamming(width), size)) ** 2)
    return np.reshape(rows, (-1, size // 2 + 1))


def with_deltas(frames, spans):
    """The HTK book's regression, with the first and last frames repeated."""
    parts, times = [frames], np.arange(len(frames))
    for span in spans:
        steps = np.arange(-span, span + 1)
        parts.append(sum(step * parts[-1].take(times + step, axis=0, mode="clip") for step in steps) / (steps @ steps))
    return np.hstack(parts)


def normalise(frames, speech, method):
    frames = np.array(frames, float)
    speech = speech if speech.any() else np.ones_like(speech)
    if method == "warp":
        return warp(frames, speech)
    if method != "none":
        frames -= frames[speech].mean(axis=0)
    return frames / np.maximum(frames[speech].std(axis=0), 1e-3) if method == "cmvn" else frames


def warp(frames, speech):
    reference, shares = frames[speech], []
    length = min(301, len(reference))
    for frame, passed in zip(frames, np.cumsum(speech), strict=True):
        window = reference[max(min(passed - 1 - length // 2, len(reference) - length), 0) :][:length]
        shares.append((window < frame).mean(axis=0) + (window == frame).mean(axis=0) / 2)
    return norm.ppf(np.clip(shares, 0.5 / length, 1 - 0.5 / length))


def wiener(power, noise):
    snr = np.clip(10 * np.log10(power.sum(axis=1, keepdims=True) / noise.sum()), 0, 20)
    raw = np.maximum(1 - (3.125 - 1.875 * snr / 20) * noise / power, 0.01) ** 2
    smooth = raw.copy()
    for t in range(1, len(power)):
        smooth[t] = 0.9 * smooth[t - 1] + 0.1 * raw[t]
    ahead = smooth.take(np.arange(len(power)) + 2, axis=0, mode="clip")
    gain = np.pad(ahead * (raw + 1 - ahead), ((0, 0), (10, 10)), mode="edge")
    gain = np.lib.stride_tricks.sliding_window_view(gain, 21, axis=1).mean(axis=2)
    return np.maximum(gain * power, 0.001 * noise)
