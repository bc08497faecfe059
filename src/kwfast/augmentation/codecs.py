"""Lossy coding, by the codecs that libsndfile carries, but for Opus, whose encoder is five times slower."""

import io

import numpy as np
import soundfile
from numpy.random import Generator

from kwfast.augmentation.signals import amplitude, with_length
from kwfast.frontend.spectrum import resample

_TELEPHONE_RATE, _WIDEBAND_RATE = 8000, 16_000


def gsm(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """GSM 06.10, a linear-predictive codec of 13 kbit/s."""
    return _coded(samples, rate, rng, _TELEPHONE_RATE, format="WAV", subtype="GSM610")


def waveform_codec(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """G.711, or ADPCM of 16 to 32 kbit/s."""
    subtype = rng.choice(["ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM", "NMS_ADPCM_16", "NMS_ADPCM_24"])
    return _coded(samples, rate, rng, _TELEPHONE_RATE, format="WAV", subtype=str(subtype))


def mp3(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """At a variable bit rate: a low constant one leaves no room for the header that gives the encoder's delay."""
    level = rng.uniform(0.4, 0.99)
    return _coded(samples, rate, rng, _usual_rate(rate), format="MP3", compression_level=level, bitrate_mode="VARIABLE")


def vorbis(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    level = rng.uniform(0.7, 1)
    return _coded(samples, rate, rng, _usual_rate(rate), format="OGG", subtype="VORBIS", compression_level=level)


def _usual_rate(rate: int) -> int:
    """One that all these codecs take."""
    return _WIDEBAND_RATE if rate >= _WIDEBAND_RATE else _TELEPHONE_RATE


def _coded(samples: np.ndarray, rate: int, rng: Generator, codec_rate: int, **settings: str | float) -> np.ndarray:
    """Encoded and decoded at a random level, since fixed-point codecs are coarser on quiet speech."""
    gain = amplitude(-rng.uniform(2, 20)) / (float(abs(samples).max()) + 1e-12)
    soundfile.write(file := io.BytesIO(), resample(samples * gain, rate, codec_rate), codec_rate, **settings)
    decoded, _ = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")
    return with_length(resample(decoded, codec_rate, rate), len(samples)) / gain
