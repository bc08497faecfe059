"""What the decoders leave undone in a container: finding files that were joined, and checking stated sizes.

Left alone, they stop at the first of several files or at a stale size, and read a truncated file short, all in silence.
"""

import io
import os
import re
import struct
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from kwfast.errors import InputError


class _Layout(NamedTuple):
    """Of a container that is made of chunks."""

    first_chunk: int
    heading: struct.Struct  # a chunk's name and size
    alignment: int
    counted: int = 0  # bytes of the heading that a chunk's size includes


_RIFF, _IFF = _Layout(12, struct.Struct("<4sI"), 2), _Layout(12, struct.Struct(">4sI"), 2)
_LAYOUTS = {b"RIFF": _RIFF, b"RF64": _RIFF, b"RIFX": _IFF, b"FORM": _IFF}
_LAYOUTS |= {b"riff": _Layout(40, struct.Struct("<4s12xQ"), 8, 24), b"caff": _Layout(8, struct.Struct(">4sQ"), 1)}
_STREAM_STARTS = {
    b"OggS": re.compile(rb"OggS\x00\x02\x00{8}"),
    b"fLaC": re.compile(rb"fLaC[\x00\x80]\x00\x00\x22"),
    b"#!AM": re.compile(rb"#!AMR(-WB)?\n"),
}
SIGNATURES = (*_LAYOUTS, *_STREAM_STARTS, b".snd", b"NIST")

TAG = re.compile(rb"\x00*(TAG|ID3|APETAGEX|LYRICSBEGIN|LIST|<\?xml)")
_CHUNK_NAME = re.compile(rb"(?!riff)\w[\w ]{3}")  # in a pipe, SoX repeats a W64 header
_MOST_CHUNKS = 1000
_LEAST_AUDIO = 256  # bytes; fewer after the stated end are padding
_NEAR = 2**16  # bytes, more than the largest Ogg page
_SCANNED = 2**20  # bytes at a time


class Extent(NamedTuple):
    """Some of a file's bytes, which a decoder is to take for a whole file."""

    read_at: Callable[[int, int], bytes]  # so many bytes, from an offset
    start: int
    size: int
    descriptor: int | None = None  # only for all of a file on disk
    head: bytes = b""  # stands in for the first bytes, to mend a header
    audio_start: int = 0

    def read(self, offset: int, count: int) -> bytes:
        if offset >= self.size:
            return b""
        content = self.read_at(min(count, self.size - offset), self.start + offset)
        if self.head and offset < len(self.head):
            return self.head[offset : offset + len(content)] + content[len(self.head) - offset :]
        return content

    def cut(self, start: int, end: int | None = None) -> "Extent":
        size = (self.size if end is None else end) - start
        return self if size == self.size else Extent(self.read_at, self.start + start, size)

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(ExtentFile(self), _NEAR)


def whole_file(file: io.FileIO, size: int) -> Extent:
    """Windows has no pread, and libsndfile there cannot close a descriptor, so it is given none."""
    if sys.platform != "win32":
        return Extent(partial(os.pread, file.fileno()), 0, size, file.fileno())

    def read_at(count: int, offset: int) -> bytes:
        file.seek(offset)
        return file.read(count)

    return Extent(read_at, 0, size)


class ExtentFile(io.RawIOBase):
    def __init__(self, extent: Extent) -> None:
        self._extent, self._position = extent, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._extent.size)[whence], 0) % 2**63
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._extent.read(self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def cut_short(claimed: float, held: float, unit: str) -> InputError:
    return InputError(f"is cut short: its header claims {claimed:,} {unit}, and it holds {held:,}")


def id3_size(head: bytes) -> int:
    """The bytes in the tag with which a file starts, if it does."""
    return 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1])) if head.startswith(b"ID3") else 0


def joined_files(whole: Extent) -> Iterator[Extent]:
    """Each of the files that lie end to end in this one, with its true size. Raises if one is cut short."""
    while True:
        head = whole.read(0, 12)
        if (tag := id3_size(head)) and whole.read(tag, 4) in SIGNATURES:
            whole = whole.cut(tag)
            continue
        if head[:4] in _STREAM_STARTS:
            yield from _chained(whole, _STREAM_STARTS[head[:4]])
            return
        file, following = _sized(whole, head)
        yield file
        if following is None:
            return
        whole = whole.cut(following)


def _chained(whole: Extent, stream_start: re.Pattern[bytes]) -> Iterator[Extent]:
    starts = [0]
    for offset in range(0, whole.size, _SCANNED):
        found = (match.start() for match in stream_start.finditer(whole.read(offset, _SCANNED + 16)))
        starts += [offset + place for place in found if place < _SCANNED and offset + place]
    start = 0
    for latest, end in zip(starts, [*starts[1:], whole.size], strict=True):
        if whole.read(0, 4) == b"OggS":
            last_pages = whole.read(max(latest, end - _NEAR), min(end - latest, _NEAR))
            if end < whole.size and last_pages.rfind(b"OggS") == 0:  # streams that start together are tracks
                continue
            _check_ogg_end(whole.read(start, 1024), last_pages)
        yield whole.cut(start, end)
        start = end


def _check_ogg_end(first_pages: bytes, last_pages: bytes) -> None:
    page = last_pages[last_pages.rfind(b"OggS\x00") :]
    size = 27 + page[26] + sum(page[27 : 27 + page[26]]) if len(page) > 26 else 27
    if size <= len(page) and page[5] & 4:  # the end-of-stream flag
        return
    # Android and browsers never set that flag in Opus. Most tools that do set it name themselves.
    is_unflagged = b"OpusHead" in first_pages and not re.search(rb"(?i)encoder=(?!mozilla)", first_pages)
    if not (is_unflagged and (size == len(page) or TAG.match(page, size))):
        raise InputError("is cut short: its last Ogg page is missing")


def _sized(whole: Extent, head: bytes) -> tuple[Extent, int | None]:
    """The first file, and where another starts."""
    if (found := _size_field(whole, head)) is None:
        return whole, None
    place, field, start, counted = found
    width = struct.calcsize(field)
    (stated,) = struct.unpack(field, whole.read(place, width).ljust(width))
    claimed, held = max(stated - counted, 0), max(whole.size - start, 0)
    from_pipe = 0x7F000000 <= stated <= 0x80000100 or 0xFFFFFF00 <= stated < 2**32 or stated >= 2**62
    if claimed > held + 1 and not from_pipe:
        raise cut_short(claimed, held, "bytes of audio")
    if abs(held - claimed) <= 1:
        return whole._replace(audio_start=start), None
    if claimed < held:
        end = start + claimed
        tail = whole.read(end, _NEAR)
        if claimed and (other := re.search(re.escape(head[:4]) + b"....(WAVE|AIF[FC])", tail, re.DOTALL)):
            return whole.cut(0, end)._replace(audio_start=start), end + other.start()
        if not _is_audio(tail, held - claimed, _LAYOUTS.get(head[:4], _RIFF), claimed):
            # libsndfile would take the chunks after a W64 file's audio for more of it
            return (whole.cut(0, end) if counted else whole)._replace(audio_start=start), None
    size = struct.pack(field, min(held + counted, 256**width - 2))
    return whole._replace(descriptor=None, head=whole.read(0, place) + size, audio_start=start), None


def _size_field(whole: Extent, head: bytes) -> tuple[int, str, int, int] | None:
    """The offset and format of the audio's size; where the audio starts; and how many other bytes the size counts."""
    if head.startswith(b".snd"):
        return 8, ">I", int.from_bytes(head[4:8]), 0
    if (layout := _LAYOUTS.get(head[:4])) is None:
        return None
    offset, heading, alignment, counted = layout
    for _ in range(_MOST_CHUNKS):
        if (start := offset + heading.size) > whole.size:
            break
        name, size = heading.unpack(whole.read(offset, heading.size))
        if name in (b"data", b"SSND"):
            field = heading.format[0] + heading.format[-1]
            return (
                (28, "<Q", start, 0) if head[:4] == b"RF64" else (start - struct.calcsize(field), field, start, counted)
            )
        offset = start + size - counted + -size % alignment
    return None


def _is_audio(tail: bytes, size: int, layout: _Layout, claimed: int) -> bool:
    """Whether the `size` bytes after the stated end are more audio, as when a recorder died before it could say so."""
    if size < _LEAST_AUDIO or TAG.match(tail) or (size == len(tail) and not tail.strip(b"\x00")):
        return False
    chunks = (layout.heading.unpack_from(tail, padding) for padding in (0, -claimed % layout.alignment))
    return not any(_CHUNK_NAME.fullmatch(name) and length <= size for name, length in chunks)
