"""Which library decodes an audio file."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Protocol

import numpy as np
from soundfile import LibsndfileError

from kwfast.errors import InputError
from kwfast.formats.containers import SIGNATURES, Extent, cut_short, joined_files
from kwfast.formats.media import Media
from kwfast.formats.sndfile import Sndfile, mp3_parts
from kwfast.formats.sphere import Sph2pipe, read_sphere_header

# Files without a header, by the suffixes of Asterisk, FreeSWITCH and SoX: libsndfile's coding, and the rate.
_RAW = {
    **dict.fromkeys((".ulaw", ".ul", ".mulaw", ".pcmu"), ("ULAW", 8000)),
    **dict.fromkeys((".alaw", ".al", ".pcma"), ("ALAW", 8000)),
    **dict.fromkeys((".sln", ".slin"), ("PCM_16", 8000)),
    **{f".sln{rate // 1000}": ("PCM_16", rate) for rate in (12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)},
    ".gsm": ("GSM610", 8000),
}
_RAW_MEDIA = {".g722": "g722", ".g723": "g723_1", ".g729": "g729"}  # FFmpeg's names
HEADERLESS_SUFFIXES = (*_RAW, *_RAW_MEDIA)
_EXTRA = "pip install 'kwfast[media]'"


class Decoder(Protocol):
    rate: int
    channels: int
    may_hold_nan: bool

    @property
    def frames(self) -> int | None:
        """None if only decoding can tell."""

    def rough_frames(self) -> int:
        """Without decoding; 0 if there is no telling."""

    def seek(self, frame: int) -> int:
        """Move to this frame or an earlier one, and give its number."""

    def blocks(self, last: int, size: int) -> Iterator[np.ndarray]:
        """Float32 arrays of (frames, channels), up to the frame `last` or beyond, of at most about `size` samples."""

    def check_end(self) -> None:
        """Raise if the file is cut short. One whose `frames` is None must have been decoded."""

    def close(self) -> None: ...


def decoders(whole: Extent, suffix: str) -> Generator[Decoder, None, None]:
    """One for each of the files that were joined in this one. Each is checked and closed before the next is given."""
    is_headerless = suffix in HEADERLESS_SUFFIXES and whole.read(0, 4) not in SIGNATURES
    for extent in [whole] if is_headerless else joined_files(whole):
        first = _headerless(extent, suffix) if is_headerless else _decoder(extent, suffix)
        parts: Iterator[Decoder] = iter([first])
        if isinstance(first, Sndfile) and first.is_mp3:
            parts = mp3_parts(extent, first)
        for part in parts:
            with closing(part):
                yield part
                part.check_end()


def _headerless(extent: Extent, suffix: str) -> Decoder:
    if suffix in _RAW_MEDIA:
        return _media(extent, f"G.{suffix[2:]} audio", _RAW_MEDIA[suffix])
    coding, rate = _RAW[suffix]
    return Sndfile(extent, format="RAW", subtype=coding, samplerate=rate, channels=1)


def _decoder(extent: Extent, suffix: str) -> Decoder:
    sphere = read_sphere_header(extent)
    if sphere and "shorten" in sphere.coding:
        if not sphere.coding.startswith("pcm"):
            return Sph2pipe(extent, sphere)
        return _media(extent, "shortened SPHERE", promised=sphere.frames)
    try:
        decoder = Sndfile(extent)
    except LibsndfileError as error:
        if not extent.size:
            raise InputError("cannot be read as audio: it is empty") from None
        try:
            return Media(extent)
        except ImportError:
            kind = _format_name(extent, suffix)
            cause = f"it seems to be {kind}, which may need" if kind else "more formats come with"
            fault = error.error_string.rstrip(".")
            raise InputError(f"cannot be read as audio ({fault}); {cause} an extra: {_EXTRA}") from None
    if sphere and (decoder.frames or 0) < sphere.frames:
        decoder.close()
        raise cut_short(sphere.frames, decoder.frames or 0, "samples")
    return decoder


def _media(extent: Extent, kind: str, format: str | None = None, promised: int = 0) -> Decoder:
    try:
        return Media(extent, format, promised)
    except ImportError:
        raise InputError(f"is {kind}, which needs an extra: {_EXTRA}") from None


def _format_name(extent: Extent, suffix: str) -> str:
    """By its content, since browsers save WebM under any name."""
    import puremagic

    try:
        matches = puremagic.magic_string(extent.read(0, 4096))
    except puremagic.PureError:
        matches = []
    suffixes = [match.extension for match in matches if match.extension]
    return (suffix if suffix in suffixes else next(iter(suffixes), "")).lstrip(".").upper()
