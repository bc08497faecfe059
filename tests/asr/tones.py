"""Recordings whose words are tones, and a stand-in recogniser that names them by their frequency."""

import numpy as np

from kwfast.asr.recognition import RATE
from kwfast.frontend.speech import runs


def tones(words, seconds, rate=8000):
    """Each word is (hundreds of hertz as text, start, end)."""
    times = np.arange(round(seconds * rate)) / rate
    samples = np.random.default_rng(0).normal(0, 1e-3, len(times))
    for text, start, end in words:
        span = slice(round(start * rate), round(end * rate))
        samples[span] += 0.3 * np.sin(2 * np.pi * 100 * int(text) * times[span])
    return samples.astype(np.float32)


def hear_tones(pieces):
    """Like Whisper, it lets each word run on until the next."""
    heard = []
    for piece in pieces:
        assert len(piece) <= 30 * RATE
        starts, _ = runs(np.abs(piece).reshape(-1, RATE // 100).max(axis=1) > 0.1)
        names = [str(np.abs(np.fft.rfft(piece.reshape(-1, RATE // 100)[start + 2])).argmax()) for start in starts]
        edges = [*np.maximum(starts - 5, 0) / 100, len(piece) / RATE]
        heard.append(list(zip(names, edges, edges[1:], strict=False)))
    return heard


def assert_heard(found, said):
    assert [word[0] for word in found] == [word[0] for word in said]
    np.testing.assert_allclose([word[1:] for word in found], [word[1:] for word in said], atol=0.08)
