"""Reading each audio format, beside its bare decoder."""

import os
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile

from bench.processes import python
from kwfast.corpus.side import Side
from tests.formats.audio_files import bare_mp3, ffmpeg, piped_flac, shortened, sndfile
from tests.test_claimed_sizes import CAPPED, write_oversized

WITHIN = 1 / 1.2
TIME_READING = """
import kwfast, sys, timeit
print(min(timeit.repeat(kwfast.Side(sys.argv[1]).read_audio, number=1, repeat=500)))
"""


def noise(seconds, rate, channels=1):
    """Loud and quiet in turn, as speech is."""
    samples = np.random.default_rng(0).normal(0, 0.1, (seconds * rate, channels))
    return np.float32(samples * np.sin(np.arange(len(samples)) * 9 / rate)[:, None] ** 4)


def libsndfile(path, **layout):
    return list(map(np.ascontiguousarray, soundfile.read(path, dtype="float32", always_2d=True, **layout)[0].T))


def pyav(path):
    with av.open(path) as container:
        return np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)


def raw(subtype):
    return lambda path: libsndfile(path, format="RAW", subtype=subtype, samplerate=8000, channels=1)


# The file's name; how to make so many seconds of it; and a decoder that reads all of it.
FORMATS = {
    "16-bit.wav": (lambda s: sndfile(noise(s, 8000)), libsndfile),
    "float.wav": (lambda s: sndfile(noise(s, 16000), subtype="FLOAT", rate=16000), libsndfile),
    "two-channels.sph": (lambda s: sndfile(noise(s, 8000, 2), "NIST", "ULAW"), libsndfile),
    "a.flac": (lambda s: sndfile(noise(s, 16000), "FLAC", rate=16000), libsndfile),
    "a.opus": (lambda s: sndfile(noise(s, 8000), "OGG", "OPUS"), libsndfile),
    "a.ogg": (lambda s: sndfile(noise(s, 8000), "OGG", "VORBIS"), libsndfile),
    "8-kHz.mp3": (lambda s: sndfile(noise(s, 8000), "MP3"), libsndfile),
    "44-kHz.mp3": (lambda s: sndfile(noise(s, 44100), "MP3", rate=44100), libsndfile),
    "a.ulaw": (lambda s: sndfile(noise(s, 8000), "RAW", "ULAW"), raw("ULAW")),
    "a.gsm": (lambda s: sndfile(noise(s, 8000), "RAW", "GSM610"), raw("GSM610")),
    "no-header.mp3": (lambda s: bare_mp3(noise(s, 44100), 44100), pyav),
    "piped.flac": (lambda s: piped_flac(noise(s, 16000), 16000), pyav),
    "a.m4a": (lambda s: ffmpeg(noise(s, 44100), "ipod", "aac", 44100), pyav),
    "a.webm": (lambda s: ffmpeg(noise(s, 48000), "webm", "libopus", 48000), pyav),
    "video.mp4": (lambda s: ffmpeg(noise(s, 16000), "mp4", "aac", 16000, video=s), pyav),
    "a.wma": (lambda s: ffmpeg(noise(s, 16000), "asf", "wmav2", 16000, bit_rate=32000), pyav),
    "a.g722": (lambda s: ffmpeg(noise(s, 16000), "g722", "g722", 16000), pyav),
    "shortened.sph": (lambda s: shortened(np.int16(noise(s, 8000) * 32768)), pyav),
}
KNOWN_MISSES = {
    "float.wav": "looking for NaN takes as long as reading, which is one copy",
    "no-header.mp3": "its frames are counted before they are decoded",
    **{
        (name, 4): "opening and checking take 20 to 100 microseconds"
        for name in ("two-channels.sph", "a.ulaw", "8-kHz.mp3")
    },
    ("shortened.sph", 4): "FFmpeg takes 0.3 ms to set up its conversion to floats",
}


@pytest.mark.parametrize("seconds", [4, 120])
@pytest.mark.parametrize("name", FORMATS)
def test_reading(race, request, tmp_path, name, seconds):
    if reason := KNOWN_MISSES.get(name) or KNOWN_MISSES.get((name, seconds)):
        request.applymarker(pytest.mark.xfail(reason=reason))
    make, decode = FORMATS[name]
    (path := tmp_path / name).write_bytes(make(seconds))
    sides = [Side(path, channel=channel) for channel in "AB"] if name.startswith("two") else [Side(path)]
    peer = "PyAV" if decode is pyav else "soundfile"
    contenders = {"kwfast": lambda: [side.read_audio() for side in sides], peer: lambda: decode(path)}
    stage = f"Reading {seconds} s of {name.removeprefix('a.')}"
    race(stage, contenders, work=seconds, unit="seconds", targets={peer: WITHIN}, rounds=max(400 // seconds, 9))


def test_oversized_files_are_refused_quickly(figure, tmp_path):
    for path in write_oversized(tmp_path):
        output, seconds, _, _ = python("-c", CAPPED, path)
        assert output.startswith(str(path))
        figure(f"Refusing {path.name} under a cap of 2 GB", seconds, "s", at_most=5)


@pytest.mark.skipif("KWFAST_RELEASED_PYTHON" not in os.environ, reason="it names a Python that has kwfast 0.1.0")
@pytest.mark.parametrize("seconds", [4, 120])
def test_wav_beside_the_first_release(figure, tmp_path, seconds):
    (path := tmp_path / "a.wav").write_bytes(sndfile(noise(seconds, 8000)))
    commands = [sys.executable, "-c"], [os.environ["KWFAST_RELEASED_PYTHON"], "-I", "-c"]
    times = [[float(subprocess.check_output([*each, TIME_READING, path])) for each in commands] for _ in range(3)]
    now, then = np.min(times, axis=0)
    figure(f"Reading {seconds} s of WAV, over the time of 0.1.0", now / then, "times", at_most=1)
