"""Decoding through libsndfile."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import soundfile

from kwfast.errors import InputError
from kwfast.formats.containers import TAG, Extent, ExtentFile, cut_short, id3_size

_UNKNOWN_LENGTH = 2**62
_STREAM_BLOCK = 2**18  # samples at a time, where the length is not stated
_MP3_RUN_UP = 2**15  # frames decoded before an excerpt, since an MP3 frame borrows bits from earlier ones
_MP3_SLACK = 1152  # frames by which encoders miscount
_MP3_SYNC = re.compile(rb"(?:TAG.{125})?\x00*(?=\xff[\xe2-\xfe])", re.DOTALL)
_MP3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00|\xff[\xe2-\xfe]..\x00{9,34}(?:Xing|Info)", re.DOTALL)
_MP3_GAP, _MP3_SCRAP = 2**20, 2**11  # bytes: the most between joined files, and the most in a broken last frame


class _File(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Or soundfile would seek after each read, which fails in a FLAC stream and restarts an MP3 decoder."""
        return False


class _Unsized(io.BufferedReader):
    """Hides its size from the MP3 decoder, which then counts the frames where it would have estimated them."""

    _is_measured = False  # libsndfile asks first, and must be told

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_END:
            if self._is_measured:
                return super().seek(0)
            self._is_measured = True
        return super().seek(offset, whence)


class Sndfile:
    """A decoder. `layout` describes a file without a header."""

    def __init__(self, extent: Extent, stream: io.BufferedReader | None = None, **layout: Any) -> None:
        self._descriptor = None if stream else extent.descriptor
        self._stream = stream or (extent.open() if self._descriptor is None else None)
        if self._descriptor is not None:
            os.lseek(self._descriptor, 0, os.SEEK_SET)
        # libsndfile reads a descriptor without the GIL, and closes it
        self._file = _File(self._stream or os.dup(self._descriptor or 0), **layout)
        self._subtype, self._position = self._file.subtype, 0
        self.rate: int = self._file.samplerate
        self.channels: int = self._file.channels
        self.frames: int | None = self._file.frames if self._file.frames < _UNKNOWN_LENGTH else None
        self.is_mp3: bool = self._subtype.startswith("MPEG")
        self.may_hold_nan = self._subtype in ("FLOAT", "DOUBLE")

    def close(self) -> None:
        self._file.close()

    def rough_frames(self) -> int:
        return self.frames or 0

    def seek(self, frame: int) -> int:
        if frame and self.frames and soundfile.SoundFile.seekable(self._file):  # GSM and G.72x are read from the start
            self._position = self._file.seek(max(frame - _MP3_RUN_UP * self.is_mp3, 0))
        return self._position

    def blocks(self, last: int, size: int) -> Iterator[np.ndarray]:
        last, size = min(last, self.frames or last), (size if self.frames else _STREAM_BLOCK) // self.channels
        while self._position < last and len(block := self._read(min(size, last - self._position))):
            self._position += len(block)
            yield block
        if self.frames and self._position < last - _MP3_SLACK * self.is_mp3:
            raise cut_short(self.frames, self._position, "samples")

    def check_end(self) -> None:
        if self.frames and self._position < self.frames and (self.is_mp3 or self._file.format == "FLAC"):
            try:
                if not self.is_mp3:  # whose decoder prints complaints after a seek
                    self.seek(self.frames - 1)
                deque(self.blocks(self.frames, _STREAM_BLOCK), 0)
            except soundfile.LibsndfileError:
                raise InputError(f"is cut short: it lacks the last of its {self.frames:,} samples") from None

    def bytes_read(self) -> int:
        return self._stream.tell() if self._stream else os.lseek(self._descriptor or 0, 0, os.SEEK_CUR)

    def _read(self, count: int) -> np.ndarray:
        if self._subtype == "PCM_16":  # the same values, and NumPy converts them faster
            return np.multiply(self._file.read(count, "int16", always_2d=True), np.float32(2**-15))
        return self._file.read(count, "float32", always_2d=True)


def mp3_parts(extent: Extent, opened: Sndfile) -> Iterator[Sndfile]:
    """A decoder for each of the MP3 files that were joined, with its true length. `opened` is one for the extent."""
    start: int | None = extent.audio_start  # they may be inside a WAV file
    is_first = True
    while start is not None:
        extent = extent.cut(start)
        try:
            counted = Sndfile(extent, _Unsized(ExtentFile(extent)))
        except soundfile.LibsndfileError:
            if not is_first and extent.size - id3_size(extent.read(0, 10)) < _MP3_SCRAP:
                return
            raise
        frames, decoder = counted.frames or 0, Sndfile(extent) if start else opened
        if frames > (decoder.frames or 0):  # the plain decoder is faster, but would stop at its estimate
            counted, decoder = decoder, counted
        counted.close()
        decoder.frames = frames
        if not is_first and frames <= 2 * _MP3_SLACK:  # the encoder's padding
            decoder.check_end()
            decoder.close()
        else:
            yield decoder
        start, is_first = _next_mp3(extent, max(decoder.bytes_read(), 1)), False


def _next_mp3(extent: Extent, end: int) -> int | None:
    rest = extent.read(end, _MP3_GAP)
    if sync := _MP3_SYNC.match(rest):
        return end + sync.end()
    if header := _MP3_HEADER.search(rest):
        return end + header.start()
    if len(rest.rstrip(b"\x00")) > _MP3_SCRAP and not TAG.match(rest):
        raise InputError(f"is damaged: its last {extent.size - end:,} bytes are not MP3")
    return None
