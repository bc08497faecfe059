"""Audio files, through libsndfile: one channel of one excerpt at a time."""

import io
import os
import re
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from kwfast.errors import InputError
from kwfast.formats.sphere import read_sphere_header, unpack_shorten, unpacking_command
from kwfast.formats.text import PathLike, file_status, file_version

AUDIO_SUFFIXES = (
    *(
        ".wav",
        ".flac",
        ".sph",
        ".opus",
        ".ogg",
        ".oga",
        ".mp3",
        ".mp2",
        ".aif",
        ".aiff",
        ".aifc",
        ".au",
        ".snd",
        ".caf",
    ),
    *(".w64", ".rf64", ".bwf", ".wave", ".nist", ".wv1", ".wv2", ".shn", ".spx", ".wv", ".ape", ".ac3", ".dss"),
    *(".m4a", ".m4b", ".aac", ".amr", ".awb", ".3ga", ".wma", ".weba", ".mka"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".3gpp", ".3g2", ".webm", ".mkv", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".mts", ".m2ts"),
    *(".ulaw", ".ul", ".mulaw", ".pcmu", ".alaw", ".al", ".pcma", ".gsm", ".sln", ".slin", ".sln16", ".sln48"),
    *(".g722", ".g723", ".g729"),
)
MIN_RATE, MAX_RATE = 1000, 384_000
MAX_SECONDS = 6 * 3600  # of one side; an excerpt may come from a longer file
MAX_SAMPLES = 2**29  # likewise, over all channels
MAX_AMPLITUDE = 2.0**32
OVERRUN_SECONDS = 0.5  # a time may pass the end of its recording by this much, and is then clipped

_SHARED_FILES, _SHARED_SAMPLES = 8, 2**25  # limits on decoded channels kept for a call's other side
_UNKNOWN_LENGTH = 2**62
_MP3_RUN_UP = 2**15  # samples decoded before an excerpt, and discarded
_SHORT_DATA = re.compile(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)

Source = PathLike | bytes


class AudioHeader(NamedTuple):
    rate: int
    frames: int
    channels: int

    def excerpt(self, channel: int | None, start: float, end: float | None, name: PathLike | None) -> tuple[int, int]:
        """The first sample and the one past the last, after checking that the recording has what is asked of it."""
        if channel is None and self.channels > 1:
            cause = "which may be different speakers: name one (channel A or B)"
            raise InputError(f"has {self.channels} channels, {cause}", name)
        if (channel or 0) >= self.channels:
            raise InputError(f"has no channel {(channel or 0) + 1}, only {self.channels}", name)
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise InputError(f"has a sample rate of {self.rate:,} Hz, outside {MIN_RATE:,} to {MAX_RATE:,}", name)
        first, last = excerpt(self.frames, self.rate, start, end, name)
        if last - first > min(MAX_SECONDS * self.rate, MAX_SAMPLES // self.channels):
            limits = f"{MAX_SECONDS // 3600} hours and {MAX_SAMPLES:,} samples a side; give a start and an end"
            raise InputError(f"claims {(last - first) / self.rate:,.0f} s, past the limits of {limits}", name)
        return first, last


def excerpt(length: int, rate: int, start: float, end: float | None, name: PathLike | None) -> tuple[int, int]:
    """Seconds as a range of samples or frames, which is never empty."""
    if length == 0:
        raise InputError("holds no samples", name)
    first, last = round(start * rate), length if end is None else round(end * rate)
    if first >= min(last, length) or last > length + OVERRUN_SECONDS * rate:
        asked = f"from {start:g} s" + ("" if end is None else f" to {end:g} s")
        raise InputError(f"lasts {length / rate:.2f} s, so it has no excerpt {asked}", name)
    return first, min(last, length)


def channel_index(channel: str | int) -> int:
    """A or 1 as 0, B or 2 as 1, and so on."""
    label = str(channel).strip().lower()
    if re.fullmatch(r"[a-h]", label):
        return ord(label) - ord("a")
    if number := re.fullmatch(r"([1-9][0-9]{0,2})(\.0)?", label):
        return int(number[1]) - 1
    raise InputError(f"the channel {channel!r} is not A or B, nor a number counted from 1")


def read_header(source: Source) -> AudioHeader:
    """The rate, length and channels, without decoding. A file shorter than its header says is refused."""
    with _opened(source, decode=False) as (header, _):
        return header


def read_audio(
    source: Source, channel: int | None = None, start: float = 0.0, end: float | None = None
) -> tuple[np.ndarray, int]:
    """The float32 samples of one channel, counted from 0, and their rate."""
    if channel is None or isinstance(source, bytes):
        samples, rate = _decode(source, channel, start, end)
        return np.ascontiguousarray(samples[:, channel or 0]), rate
    with _calls_lock:
        call = _call((file_version(source), start, end))
    with call.lock:
        if channel not in call.unread:
            samples, call.rate = _decode(source, channel, start, end)
            kept = range(samples.shape[1]) if samples.size <= _SHARED_SAMPLES else [channel]
            call.unread = {each: np.ascontiguousarray(samples[:, each]) for each in kept}
        return call.unread.pop(channel), call.rate


def checked_samples(samples: np.ndarray, name: PathLike | None) -> np.ndarray:
    if not -MAX_AMPLITUDE < samples.min() <= samples.max() < MAX_AMPLITUDE:
        raise InputError("holds samples that are NaN, infinite or far too large", name)
    return samples


@dataclass
class _Call:
    """The channels of a decoded file that no side has taken yet, so that a two-channel call is decoded once."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    unread: dict[int, np.ndarray] = field(default_factory=dict)
    rate: int = 0


_calls_lock = threading.Lock()


@lru_cache(maxsize=_SHARED_FILES)
def _call(key: Hashable) -> _Call:
    return _Call()


def _decode(source: Source, channel: int | None, start: float, end: float | None) -> tuple[np.ndarray, int]:
    name = _name(source)
    with _opened(source, decode=True) as (header, file):
        assert file is not None
        first, last = header.excerpt(channel, start, end, name)
        is_mp3 = file.format == "MP3"  # its length is an estimate, and its frames borrow bits from earlier ones
        run_up = min(first, _MP3_RUN_UP) if is_mp3 else 0
        if first and file.seekable():
            file.seek(first - run_up)
        elif first:  # GSM and ADPCM are read from the start
            for passed in range(0, first, 2**20):
                file.read(min(2**20, first - passed), "int16")
        samples = file.read(run_up + last - first, "float32", always_2d=True)[run_up:]
        if len(samples) < last - first - (OVERRUN_SECONDS * header.rate if is_mp3 else 0) or not len(samples):
            raise InputError(_cut_short(header.frames, first + len(samples), "samples"), name)
        return checked_samples(samples, name) if file.subtype in ("FLOAT", "DOUBLE") else samples, header.rate


@contextmanager
def _opened(source: Source, *, decode: bool) -> Iterator[tuple[AudioHeader, soundfile.SoundFile | None]]:
    name = _name(source)
    path = None if isinstance(source, bytes) else source
    if path is not None:
        file_status(path)
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb", buffering=0) as raw:
            sphere = read_sphere_header(raw)
            raw.seek(0)
            if sphere and "shorten" in sphere.coding and not decode:
                unpacking_command(path, sphere.coding)
                yield AudioHeader(sphere.rate, sphere.frames, sphere.channels), None
                return
            content: io.BytesIO | int
            if sphere and "shorten" in sphere.coding:
                content = io.BytesIO(unpack_shorten(path, sphere.coding))
            else:  # libsndfile reads a descriptor without the GIL, and closes it
                content = raw if isinstance(raw, io.BytesIO) else os.dup(raw.fileno())
            with soundfile.SoundFile(content) as file:
                _check_length(file, sphere.frames if sphere else 0, name)
                yield AudioHeader(file.samplerate, file.frames, file.channels), file
    except soundfile.LibsndfileError as error:
        raise InputError(f"cannot be read as audio: {error.error_string}", name) from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", name) from error


def _check_length(file: soundfile.SoundFile, promised: int, name: PathLike) -> None:
    """libsndfile reads a truncated file short, and says so only in its log."""
    if file.frames >= _UNKNOWN_LENGTH:
        raise InputError("does not say how long it is: it is cut short, or was written to a pipe", name)
    if file.frames < promised:
        raise InputError(_cut_short(promised, file.frames, "samples"), name)
    if short := _SHORT_DATA.search(file.extra_info):
        claimed, held = int(short[1]), int(short[2])
        from_pipe = 0x7FFF0000 <= claimed <= 0x80000000 or claimed >= 0xFFFFFF00  # the writer could not know the size
        if claimed > held + 1 and not from_pipe:
            raise InputError(_cut_short(claimed, held, "bytes of audio"), name)


def _cut_short(claimed: int, held: int, unit: str) -> str:
    return f"is cut short: its header claims {claimed:,} {unit}, and it holds {held:,}"


def _name(source: Source) -> PathLike:
    return "the audio given as bytes" if isinstance(source, bytes) else source
