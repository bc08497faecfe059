"""Things that happen to real recordings, done to every dev and eval side of a corpus as it is read."""

import io
import zlib
from dataclasses import dataclass

import numpy as np
import soundfile
from scipy.signal import butter, fftconvolve, sosfilt

import kwfast
from tests.jobs import words_of

RATE = 8000
GREETING_SECONDS = 10


def filtered(kind, hertz):
    return lambda samples, rng: sosfilt(butter(8, hertz, kind, fs=RATE, output="sos"), samples)


def noisy(samples, rng):
    """White noise at 0 dB."""
    return samples + rng.normal(0, samples.std(), len(samples))


def clipped(samples, rng):
    """Overdriven until a quarter of the samples hit the rails."""
    rail = np.quantile(abs(samples), 0.75)
    return np.clip(samples, -rail, rail)


def reverberant(samples, rng):
    """One and the same hall, with a reverberation time of 1 s."""
    times = np.arange(RATE) / RATE
    response = np.random.default_rng(0).normal(size=RATE) * 10 ** (-3 * times)
    return fftconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


def compressed(samples, rng):
    """MP3 at its lowest bit rate, 8 kbit/s."""
    soundfile.write(file := io.BytesIO(), samples, RATE, format="MP3", compression_level=0.99, bitrate_mode="CONSTANT")
    decoded, _ = soundfile.read(io.BytesIO(file.getvalue()))
    return np.pad(decoded, (0, max(len(samples) - len(decoded), 0)))


DEGRADATIONS = {
    "low-passed at 2.5 kHz": filtered("lowpass", 2500),
    "high-passed at 800 Hz": filtered("highpass", 800),
    "white noise at 0 dB": noisy,
    "clipped": clipped,
    "reverberant": reverberant,
    "MP3 at 8 kbit/s": compressed,
}


@dataclass(frozen=True)
class Degraded:
    side: kwfast.Side
    change: object
    digest: str

    def __call__(self):
        rng = np.random.default_rng(zlib.crc32(self.digest.encode()))
        return self.change(self.side.read_audio()[0], rng)


def degraded(corpus, set_name, condition, change, shift=0.0):
    """One condition of one set, as a corpus to score. `change` makes everything `shift` seconds later."""
    entries = []
    for entry in corpus.select(set_name):
        audio, words = Degraded(entry.side, change, entry.id), words_of(entry.side, shift)
        side = kwfast.Side(audio, rate=RATE, words=words, **entry.side.information)
        entries.append(kwfast.Entry(entry.id, side, entry.speaker, entry.set))
    return kwfast.Corpus(entries, conditions={condition: {set_name: corpus.conditions[condition][set_name]}})


def greeted(corpus, set_name, condition):
    """With the same stretch of a background speaker before every side."""
    greeting = corpus.select("background")[0].side.read_audio()[0][: GREETING_SECONDS * RATE]
    return degraded(
        corpus, set_name, condition, lambda samples, _: np.concatenate([greeting, samples]), GREETING_SECONDS
    )
