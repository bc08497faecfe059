"""Audio, feature files and Kaldi's lists of recordings."""

import gzip
import io
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from kwfast.errors import InputError
from kwfast.formats.audio import AudioHeader, read_audio, read_header
from kwfast.formats.features import open_features
from kwfast.formats.kaldi import read_wav_scp
from kwfast.formats.text import read_bytes

CALL = (8000 * np.sin(np.arange(16000)[:, None] * [0.2, 0.31])).astype(np.int16)
FRAMES = np.arange(12, dtype=np.float32).reshape(4, 3)


def encoded(samples, format="WAV", subtype=None, rate=8000):
    soundfile.write(buffer := io.BytesIO(), samples, rate, subtype, format=format)
    return buffer.getvalue()


def htk(frames, count=None, period=100_000, kind=9):
    return (
        struct.pack(">iihH", count or len(frames), period, 4 * frames.shape[1], kind) + frames.astype(">f4").tobytes()
    )


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("format", "subtype", "tolerance"),
    [("WAV", None, 0), ("FLAC", None, 0), ("NIST", None, 0), ("NIST", "ULAW", 0.01), ("NIST", "ALAW", 0.01)],
)
def test_one_channel_of_an_excerpt(saved, format, subtype, tolerance):
    content = encoded(CALL, format, subtype)
    for source in content, saved("call", content):
        assert read_header(source) == (8000, 16000, 2)
        samples, rate = read_audio(source, 1, 0.5, 1.25)
        assert (rate, samples.dtype) == (8000, np.float32)
        assert np.abs(samples - CALL[4000:10000, 1] / 32768).max() <= tolerance


@pytest.mark.parametrize(("format", "subtype"), [("OGG", "OPUS"), ("OGG", "VORBIS"), ("MP3", None), ("WAV", "GSM610")])
def test_an_excerpt_of_lossy_audio_lies_where_it_should(saved, format, subtype):
    path = saved("call", encoded(CALL[:, 0], format, subtype))
    whole, _ = soundfile.read(path, 16000, dtype="float32")
    assert np.corrcoef(read_audio(path, None, 1, 1.5)[0], whole[8000:12000])[0, 1] > 0.99


def test_both_sides_of_a_call_from_many_threads(saved):
    path = saved("call.wav", encoded(CALL))
    with ThreadPoolExecutor(4) as pool:
        for turn, (samples, _) in enumerate(pool.map(lambda turn: read_audio(path, turn % 2), range(20))):
            assert np.array_equal(samples * 32768, CALL[:, turn % 2])


def test_a_slight_overrun_is_clipped():
    assert len(read_audio(encoded(CALL), 0, 1, 2.3)[0]) == 8000


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (encoded(CALL), (), "has 2 channels, which may be different speakers"),
        (encoded(CALL), (2,), "has no channel 3"),
        (encoded(CALL), (0, 1, 9), "lasts 2.00 s, so it has no excerpt from 1 s to 9 s"),
        (encoded(CALL)[:-4000], (0,), "is cut short"),
        (encoded(CALL, "NIST")[:-4000], (0,), "is cut short"),
        (encoded(CALL, "FLAC")[:-4000], (0,), "(is cut short|cannot be read as audio)"),
        (encoded(CALL, "NIST").replace(b"-i 16000\n", b"-i 9999999999\n"), (0,), "is cut short.*9,999,999,999"),
        (encoded(CALL[:0]), (0,), "holds no samples"),
        (encoded(CALL, rate=100), (0,), "has a sample rate of 100 Hz"),
        (encoded(np.array([0, np.nan]), subtype="FLOAT"), (), "holds samples that are NaN"),
        (b"", (), "cannot be read as audio"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_audio_is_named(saved, content, arguments, message):
    with pytest.raises(InputError, match=f"call.wav: {message}"):
        read_audio(saved("call.wav", content), *arguments)


def test_a_header_that_claims_days_is_refused_before_decoding():
    with pytest.raises(InputError, match="past the limits of 6 hours"):
        AudioHeader(8000, 10**10, 1).excerpt(None, 0, None, "call")
    assert AudioHeader(8000, 10**10, 1).excerpt(None, 1e5, 1e5 + 1, "call") == (8 * 10**8, 8 * 10**8 + 8000)


@pytest.mark.parametrize(("name", "content"), [("a.htk", htk(FRAMES)), ("a.npy", npy(FRAMES))], ids=["htk", "npy"])
def test_feature_files(saved, name, content):
    assert np.array_equal(open_features(saved(name, content)), FRAMES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.htk", htk(FRAMES, count=2**31 - 1), "claims 2,147,483,647 frames"),
        ("a.htk", htk(FRAMES, period=50_000), "a frame every 5 ms"),
        ("a.htk", htk(FRAMES, kind=0), "holds a waveform"),
        ("a.npy", npy(FRAMES).replace(b"(4, 3), }         ", b"(4000000000, 3), }"), "not a whole .npy file"),
        ("a.npy", npy(np.array([[{}]])), "not a whole .npy file of numbers"),
        ("a.npy", npy(FRAMES[0]), r"shape \(frames, dimensions\)"),
        ("a.npy", npy(np.zeros((1, 5000), np.int8)), "limits of 4096 dimensions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_features_are_named(saved, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        open_features(saved(name, content))


def test_size_limits_hold_for_packed_files_too(saved):
    for path in saved("a", bytes(2**21)), saved("a.gz", gzip.compress(bytes(2**21))):
        assert len(read_bytes(path, limit=2**21)) == 2**21
        with pytest.raises(InputError, match="limit of 1 MiB"):
            read_bytes(path, limit=2**20)


def test_only_regular_files_are_opened(tmp_path):
    with pytest.raises(InputError, match="is not a regular file"):
        read_audio(tmp_path)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("my calls/a.wav", ("my calls/a.wav", None)),
        ("/tools/sph2pipe -f wav -p -c 2 a.sph |", ("a.sph", "2")),
        ("sph2pipe -f wav -c 1 a.sph | sox -t wav - -r 8000 -t wav - |", ("a.sph", "1")),
        ("flac -c -d -s 'my calls/a.flac' |", ("my calls/a.flac", None)),
        ("sox a.mp3 -r 16000 -b 16 -t wav - remix 2 |", ("a.mp3", "2")),
    ],
)
def test_usual_commands_in_wav_scp_become_files(saved, value, expected):
    assert read_wav_scp(saved("wav.scp", f"a {value}\n")) == {"a": expected}


@pytest.mark.parametrize("command", ["touch ran", "flac -cd a.flac; touch ran", "sox a.wav -t wav - speed 1.1"])
def test_other_commands_are_refused_and_never_run(saved, monkeypatch, tmp_path, command):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"wav\.scp:1: .*runs no commands"):
        read_wav_scp(saved("wav.scp", f"a {command} |\n"))
    assert not list(tmp_path.iterdir())
