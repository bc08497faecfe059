"""Decoding through PyAV, the extra `media`: what phones, browsers and video give."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.containers import Extent, cut_short

# FFmpeg also knows playlists and the like, which name other files and hosts. It gets none of those, and no protocol.
_TIMED = ("mov", "matroska", "asf", "flv", "avi", "wv", "ape", "tta", "flac")  # these state their length
_OTHERS = "aac,loas,ac3,eac3,amr,mp3,mpeg,mpegts,ogg,wav,w64,aiff,au,caf,nistsphere,shn,dss,qcp,g722,g723_1,g729"
_OPTIONS = {"format_whitelist": ",".join([*_TIMED, _OTHERS]), "protocol_whitelist": "none"}
_UNSIZED_MATROSKA = b"\x18\x53\x80\x67\x01" + b"\xff" * 7  # written to a pipe, so any length in it is a guess
_BLOCK = 2**16  # frames
_RUN_UP = 1.0  # seconds decoded before an excerpt
_SLACK, _WIDE_SLACK = 0.25, 1.0  # seconds by which a whole file's packets may end early; more in video and WMA


class Media:
    """A decoder. `format` is FFmpeg's name for a file without a header, and `promised` a stated number of frames."""

    frames = None  # containers only estimate it
    may_hold_nan = True

    def __init__(self, extent: Extent, format: str | None = None, promised: int = 0) -> None:
        import av

        self._av, self._extent, self._format = av, extent, format
        self._promised, self._given = promised, 0
        self._container = self._open()
        tracks = [track for track in self._container.streams.audio if track.codec_context]
        if len(tracks) != 1:
            self.close()
            several = f"has {len(tracks)} audio tracks, which may be different speakers: save one as a file of its own"
            raise InputError(several if tracks else "has no audio track that can be decoded")
        self._track, self._reached = tracks[0], 0.0
        self._decoded = self._decode()
        self._first: Any = next(self._decoded, None)  # HE-AAC's header gives half its rate
        if self._first is None:
            self.close()
            raise InputError("holds no samples")
        self.rate: int = self._first.sample_rate
        self.channels: int = self._first.layout.nb_channels

    def close(self) -> None:
        self._container.close()

    def rough_frames(self) -> int:
        seconds = self._stated_seconds()
        if not seconds:
            with self._open() as container, _reported("is cut short or damaged"):
                ticks = sum(packet.duration or 0 for packet in container.demux(container.streams[self._track.index]))
            seconds = ticks * self._track.time_base
        return round(seconds * self.rate)

    def seek(self, frame: int) -> int:
        """Only in MP4 without gaps do timestamps count samples. Other containers are decoded from their start."""
        track, first, seconds = self._track, self._first, frame / self.rate - _RUN_UP
        if seconds <= _RUN_UP or not self._container.format.name.startswith("mov") or not track.duration:
            return 0
        packet = track.codec_context.frame_size or first.samples
        if abs(track.frames * packet - track.duration * track.time_base * self.rate) > 4 * packet:
            return 0
        with _reported("is cut short or damaged"):
            self._container.seek(first.pts + int(seconds / track.time_base), stream=track)
        self._decoded = self._decode()
        self._first = next(self._decoded, None)
        return frame if self._first is None else round((self._first.time - first.time) * self.rate)

    def blocks(self, last: int, size: int) -> Iterator[np.ndarray]:
        """Frames are gathered first, since converting each one would take as long as decoding it."""
        frame = self._first
        while frame is not None:  # once for each rate and layout in the stream
            gathered, converter = self._av.AudioFifo(), self._av.AudioResampler("fltp", rate=self.rate)
            rate = frame.sample_rate
            while frame is not None:
                frame.pts = None
                if frame.sample_rate != rate:
                    break
                try:
                    gathered.write(frame)
                except ValueError as error:
                    if gathered.samples_written:  # another layout
                        break
                    raise InputError(f"cannot be read as audio ({error})") from error
                if gathered.samples >= _BLOCK:
                    yield from self._converted(converter, [gathered.read()])
                frame = next(self._decoded, None)
            yield from self._converted(converter, [gathered.read(), None])

    def check_end(self) -> None:
        if self._given < self._promised:
            raise cut_short(self._promised, self._given, "samples")
        slack = _WIDE_SLACK if self._container.streams.video or self._container.format.name == "asf" else _SLACK
        if self._reached < (stated := self._stated_seconds()) - slack:
            raise cut_short(round(stated, 1), round(self._reached, 1), "s")

    def _open(self) -> Any:
        with _reported("cannot be read as audio; it is in an unknown format, or cut short"):
            return self._av.open(self._extent.open(), "r", format=self._format, container_options=dict(_OPTIONS))

    def _decode(self) -> Iterator[Any]:
        track, latest = self._track, {}
        with _reported("is cut short or damaged"):
            for packet in self._container.demux():  # every track, since the stated length is the longest one's
                if packet.pts is not None or packet.dts is not None:
                    latest[packet.stream_index] = packet
                if packet.stream is track:
                    yield from packet.decode()
        ends = (((each.pts or each.dts or 0) + (each.duration or 0)) * each.time_base for each in latest.values())
        self._reached = float(max(ends, default=0))

    def _converted(self, converter: Any, frames: list[Any]) -> Iterator[np.ndarray]:
        with _reported("cannot be read as audio"):
            for converted in (converted for frame in frames for converted in converter.resample(frame)):
                self._given += converted.samples
                yield np.stack([np.frombuffer(plane, np.float32, converted.samples) for plane in converted.planes]).T

    def _stated_seconds(self) -> float:
        container = self._container
        if (name := container.format.name.partition(",")[0]) == "avi":  # FFmpeg shortens its duration to fit the file
            return float(max((track.frames * track.time_base for track in container.streams.video), default=0))
        if name not in _TIMED or _UNSIZED_MATROSKA in self._extent.read(0, 128):
            return 0
        return (container.duration or 0) / self._av.time_base


@contextmanager
def _reported(fault: str) -> Iterator[None]:
    from av import FFmpegError

    try:
        yield
    except FFmpegError as error:
        raise InputError(f"{fault} ({error.strerror})") from error
