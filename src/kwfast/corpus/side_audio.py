"""A side's audio in each form that it may be given in: a path, an open file, a file's bytes, or an array."""

import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.audio import (
    AudioHeader,
    channels_differ,
    check_one_channel,
    checked_samples,
    has_different_channels,
    read_audio,
    read_header,
    read_rate,
)
from kwfast.formats.decoders import HEADERLESS_SUFFIXES

_RATE_ELSEWHERE = {"sr", "fs", "samplerate", "samplingrate", "framerate"}  # what other libraries call it


def check_rate_is_named(arguments: Iterable[str]) -> None:
    """Any keyword is side information, so another library's name for the rate would otherwise be ignored."""
    for name in arguments:
        if name.lower().replace("_", "") in _RATE_ELSEWHERE:
            raise InputError(f"a side has no argument {name!r}: give an array's sample rate as rate=")


def held_audio(given: Any) -> Path | bytes | np.ndarray | tuple[np.ndarray, Any]:
    """Audio that is not a path or a function, in the form in which a side holds it."""
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if hasattr(given, "read"):
        return _content(given)
    if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]):
        return _numbers(given[0]), given[1]
    return _numbers(given)


class SideAudio:
    """What a side asks of its audio, whatever the form."""

    def __init__(self, audio: Path | bytes | np.ndarray | tuple[np.ndarray, Any], rate: Any, name: str) -> None:
        self._name = audio if isinstance(audio, Path) else name
        if isinstance(audio, Path | bytes):
            self._audio: Any = audio
            self._header = None
            return
        samples, rate = audio if isinstance(audio, tuple) else (audio, rate)
        if not isinstance(rate, int | float | np.number) or not math.isfinite(rate) or rate != int(rate):
            raise InputError(
                f"audio given as an array needs its rate, a whole number of samples a second, not {rate!r}"
            )
        if samples.ndim == 1 or samples.shape[:-1] == (1,):
            samples = samples.reshape(-1, 1)
        elif samples.ndim == 2 and len(samples) < samples.shape[1] and not channels_differ(samples.T):
            samples = samples[:1].T  # with the channels first, only copies of one are beyond doubt
        if samples.dtype.kind not in "fi" or samples.ndim != 2 or samples.shape[1] > max(len(samples), 1):
            found = f"{samples.dtype} of shape {samples.shape}"
            raise InputError(f"audio must be floats or signed integers, (samples,) or (samples, channels), not {found}")
        self._audio = samples
        self._header = AudioHeader(int(rate), *samples.shape)

    def sample_rate(self) -> int:
        return self._header.rate if self._header else read_rate(self._audio)

    def has_several_channels(self) -> bool:
        """Copies of one channel count as one."""
        return channels_differ(self._audio) if self._header else has_different_channels(self._audio)

    def duration(self, channel: int | None, start: float, end: float | None) -> float:
        header = self._header or read_header(self._audio)
        first, last = header.excerpt(channel, start, end, self._name)
        if channel is None and header.channels > 1:
            self.read(channel, start, end)  # only the samples can tell whether a channel must be named
        return (last - first) / header.rate

    def read(self, channel: int | None, start: float, end: float | None) -> tuple[np.ndarray, int]:
        if self._header is None:
            return read_audio(self._audio, channel, start, end)
        first, last = self._header.excerpt(channel, start, end, self._name)
        if channel is None and self._header.channels > 1:
            check_one_channel(checked_samples(self._audio[first:last], self._name), self._name)
        samples = checked_samples(self._audio[first:last, channel or 0], self._name).astype(np.float32)
        if self._audio.dtype.kind == "i" and self._audio.dtype.itemsize <= 4:
            samples /= 2 ** (8 * self._audio.dtype.itemsize - 1)
        return samples, self._header.rate


def _content(file: Any) -> Path | bytes:
    """All of an open file, wherever it stands, as a buffer just written stands at its end. It is left as it was."""
    name = getattr(file, "name", None)
    if isinstance(name, str) and Path(name).suffix.lower() in HEADERLESS_SUFFIXES and Path(name).is_file():
        return Path(name).absolute()  # only its name says what it holds
    if isinstance(file, io.TextIOBase):
        raise InputError('an audio file must be opened for bytes, with the mode "rb"')
    try:
        if not (hasattr(file, "seekable") and file.seekable()):
            return bytes(file.read())
        position = file.tell()
        file.seek(0)
        content = bytes(file.read())
        file.seek(position)
        return content
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"the open audio file cannot be read: {error}") from error


def _numbers(given: Any) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "fiu":
        raise InputError(f"a side's audio cannot be given as {type(given).__name__}")
    return array
