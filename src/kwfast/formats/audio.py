"""Audio files: one channel of one excerpt at a time."""

import io
import os
import re
import threading
from collections.abc import Hashable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from kwfast.errors import InputError
from kwfast.formats.containers import Extent, whole_file
from kwfast.formats.decoders import HEADERLESS_SUFFIXES, Decoder, decoders
from kwfast.formats.text import PathLike, file_status, file_version

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".opus", ".ogg", ".oga", ".mp3", ".mp2", ".aif", ".aiff", ".aifc", ".au", ".snd"),
    *(".caf", ".w64", ".rf64", ".bwf", ".wave", ".nist", ".wv1", ".wv2", ".shn", ".spx", ".wv", ".ape", ".ac3"),
    *(".m4a", ".m4b", ".aac", ".amr", ".awb", ".3ga", ".wma", ".weba", ".mka", ".dss", ".mp4", ".m4v", ".mov"),
    *(".3gp", ".3gpp", ".3g2", ".webm", ".mkv", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".mpg", ".mpeg", ".m2ts"),
    *(".mts", *HEADERLESS_SUFFIXES),
)
MIN_RATE, MAX_RATE = 1000, 384_000
MAX_SECONDS = 6 * 3600  # of one side; an excerpt may come from a longer file
MAX_SAMPLES = 2**29  # likewise, over all channels
MAX_AMPLITUDE = 2.0**32
OVERRUN_SECONDS = 0.5  # a time may pass the end of its recording by this much, and is then clipped

_SHARED_FILES, _SHARED_SAMPLES = 8, 2**25  # limits on decoded channels kept for a call's other side
_LONG_STREAM = 2**24  # samples, after which a stream's rough length is worth finding
_THE_END = 2**62
_ALIKE = 1e-5  # of their energy, the most by which copies of a channel differ after lossy coding or dither
_COMPARED = 2**18  # frames at a time

Source = PathLike | bytes


class AudioHeader(NamedTuple):
    rate: int
    frames: int
    channels: int

    @property
    def most_frames(self) -> int:
        return min(MAX_SECONDS * self.rate, MAX_SAMPLES // self.channels)

    def excerpt(self, channel: int | None, start: float, end: float | None, name: PathLike | None) -> tuple[int, int]:
        """The first sample and the one past the last, after checking that the recording has what is asked of it."""
        self.check_layout(channel, name)
        first, last = excerpt(self.frames, self.rate, start, end, name)
        self.check_size(last - first, name)
        return first, last

    def check_layout(self, channel: int | None, name: PathLike | None = None) -> None:
        if (channel or 0) >= self.channels:
            raise InputError(f"has no channel {(channel or 0) + 1}, only {self.channels}", name)
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise InputError(f"has a sample rate of {self.rate:,} Hz, outside {MIN_RATE:,} to {MAX_RATE:,}", name)

    def check_size(self, frames: int, name: PathLike | None = None) -> None:
        if frames > self.most_frames:
            limits = f"{MAX_SECONDS // 3600} hours and {MAX_SAMPLES:,} samples a side; give a start and an end"
            raise InputError(f"claims {frames / self.rate:,.0f} s or more, past the limits of {limits}", name)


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


def read_rate(source: Source) -> int:
    with _opened(source) as recording:
        return recording.header.rate


def read_header(source: Source) -> AudioHeader:
    """The rate, length and channels. Only a file that states no exact length is decoded. One cut short is refused."""
    return _measured(source) if isinstance(source, bytes) else _remembered(file_version(source))


def read_audio(
    source: Source, channel: int | None = None, start: float = 0.0, end: float | None = None
) -> tuple[np.ndarray, int]:
    """The float32 samples of one channel, counted from 0, and their rate. None will do if all are the same."""
    if channel is None or isinstance(source, bytes):
        channels, rate = _decode(source, channel, start, end, share=False)
        return channels[channel or 0], rate
    with _calls_lock:
        call = _call((file_version(source), start, end))
    with call.lock:
        if channel not in call.unread:
            call.unread, call.rate = _decode(source, channel, start, end, share=True)
        return call.unread.pop(channel), call.rate


def has_different_channels(source: Source) -> bool:
    with _opened(source) as recording:
        header = recording.header
        return header.channels > 1 and any(map(channels_differ, recording.blocks(0, header.most_frames, _COMPARED)))


def channels_differ(samples: np.ndarray) -> bool:
    """Whether (frames, channels) are more than copies of one channel."""
    for first in range(0, len(samples) if samples.shape[1] > 1 else 0, _COMPARED):
        one, *others = samples[first : first + _COMPARED].T.astype(np.float32, order="C")
        if any(np.square(other - one).sum() > _ALIKE * np.square(one).sum() for other in others):
            return True
    return False


def check_one_channel(samples: np.ndarray, name: PathLike | None = None) -> None:
    if channels_differ(samples):
        cause = "which may be different speakers: name one (channel A or B)"
        raise InputError(f"has {samples.shape[1]} channels, {cause}", name)


def checked_samples(samples: np.ndarray, name: PathLike | None) -> np.ndarray:
    is_small = samples.dtype == np.float32 and samples.flags.c_contiguous and np.vdot(samples, samples) < MAX_AMPLITUDE
    if not (is_small or -MAX_AMPLITUDE < samples.min() <= samples.max() < MAX_AMPLITUDE):  # the first test is quicker
        raise InputError("holds samples that are NaN, infinite or far too large", name)
    return samples


class _Recording:
    """An open file, to be read once. Files that were joined in it take the rate and the channels of the first."""

    def __init__(self, parts: Iterator[Decoder]) -> None:
        first = next(parts)
        self.header = AudioHeader(first.rate, 0, first.channels)
        self.frames = 0  # that it is known to hold so far
        self.is_joined = False  # whether a second file has been found in it
        self._parts = chain([first], parts)

    def measure(self) -> AudioHeader:
        """A stream that is too long to be one side is only measured roughly."""
        for part in self._parts:
            scale, frames = self._scale(part), part.frames or 0
            for block in part.blocks(_THE_END, _COMPARED) if part.frames is None else ():
                if _passes(frames, block, _LONG_STREAM) and part.rough_frames() * scale > self.header.most_frames:
                    return self.header._replace(frames=self.frames + round(part.rough_frames() * scale))
                frames += len(block)
                self.header.check_size(round(frames * scale))
            self.frames += round(frames * scale)
        return self.header._replace(frames=self.frames)

    def blocks(self, first: int, last: int, size: int = _SHARED_SAMPLES) -> Iterator[np.ndarray]:
        """The frames from `first` up to `last`, or to the end if that comes sooner."""
        for part in self._parts:
            scale, offset, self.is_joined = self._scale(part), self.frames, self.frames > 0
            if part.frames is not None:
                self.frames += round(part.frames * scale)
                self.header.check_size(min(self.frames, last) - first)
                if self.frames <= first:
                    continue
            # A part is resampled from its start, so that its excerpts have the same samples as the whole.
            position = offset + (part.seek(max(first - offset, 0)) if scale == 1 else 0)
            for block in part.blocks(last - offset if scale == 1 else _THE_END, int(size / max(scale, 1))):
                block = self._conformed(block, part)
                if part.frames is None and _passes(position, block, _LONG_STREAM):
                    self.header.check_size(min(offset + round(part.rough_frames() * scale), last) - first)
                wanted = block[max(first - position, 0) : last - position]
                position += len(block)
                self.header.check_size(min(position, last) - first)
                if len(wanted):
                    yield wanted
                if position >= last:
                    self.frames = position
                    return
            self.frames = position

    def _scale(self, part: Decoder) -> float:
        AudioHeader(part.rate, 0, part.channels).check_layout(None)
        return self.header.rate / part.rate

    def _conformed(self, block: np.ndarray, part: Decoder) -> np.ndarray:
        if part.may_hold_nan and len(block):
            checked_samples(block, None)
        if part.rate != self.header.rate:
            block = soxr.resample(block, part.rate, self.header.rate)
        if block.shape[1] == self.header.channels:
            return block
        if channels_differ(block):
            raise InputError(f"changes from {self.header.channels} to {block.shape[1]} channels; save its parts apart")
        return np.broadcast_to(block[:, :1], (len(block), self.header.channels))


def _passes(frames: int, block: np.ndarray, samples: int) -> bool:
    return frames <= samples // block.shape[1] < frames + len(block)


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


@lru_cache(maxsize=2**17)
def _remembered(version: tuple[str, int, int, int]) -> AudioHeader:
    return _measured(version[0])


def _measured(source: Source) -> AudioHeader:
    with _opened(source) as recording:
        return recording.measure()


def _decode(
    source: Source, channel: int | None, start: float, end: float | None, *, share: bool
) -> tuple[dict[int, np.ndarray], int]:
    """The channel that is asked for and, to `share` a short file, the others; and their rate."""
    with _opened(source) as recording:
        rate, _, channels = recording.header
        recording.header.check_layout(channel)
        first, last = round(start * rate), _THE_END if end is None else round(end * rate)
        kept: dict[int, np.ndarray | bytearray] = {}
        samples = foreseen = 0
        for block in recording.blocks(first, last):
            if channel is None:
                check_one_channel(block)
            if samples > _LONG_STREAM and recording.frames > foreseen:  # refuse now what would be refused at the end
                foreseen = read_header(source).frames if recording.is_joined else recording.frames
                recording.header.check_size(length := max(min(foreseen, last) - first, 0))
                np.empty(length, np.float32)  # never touched; it only fails if memory is short
            samples += block.size
            wanted = range(channels) if share and samples <= _SHARED_SAMPLES else [channel or 0]
            kept = {each: _appended(kept.get(each), np.ascontiguousarray(block[:, each])) for each in wanted}
        excerpt(recording.frames, rate, start, end, None)
        return {each: np.frombuffer(content, np.float32) for each, content in kept.items()}, rate


def _appended(earlier: np.ndarray | bytearray | None, samples: np.ndarray) -> np.ndarray | bytearray:
    """A bytearray grows in place, where concatenation would need the memory twice."""
    if earlier is None:
        return samples
    content = earlier if isinstance(earlier, bytearray) else bytearray(earlier.data)
    content += samples.data
    return content


@contextmanager
def _opened(source: Source) -> Iterator[_Recording]:
    """Any fault in reading is reported under the file's name."""
    name = "the audio given as bytes" if isinstance(source, bytes) else source
    file = None
    try:
        if isinstance(source, bytes):
            whole, suffix = Extent(lambda count, offset: source[offset : offset + count], 0, len(source)), ""
        else:
            size, suffix = file_status(source).st_size, os.path.splitext(source)[1].lower()  # noqa: PTH122
            whole = whole_file(file := io.FileIO(source), size)
        with closing(decoders(whole, suffix)) as parts:
            yield _Recording(parts)
    except InputError as error:
        raise error if error.path else InputError(str(error), name) from error.__cause__
    except soundfile.LibsndfileError as error:
        raise InputError(f"is cut short or damaged ({error.error_string.rstrip('.')})", name) from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", name) from error
    except MemoryError:
        raise InputError("is too long for the memory at hand; give a start and an end", name) from None
    finally:
        if file is not None:
            file.close()
