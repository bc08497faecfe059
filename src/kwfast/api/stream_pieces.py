"""From the pieces of a live call, as arrays or as bytes, to samples."""

import io
from functools import cache

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from kwfast.corpus.side_audio import SideAudio, held_audio
from kwfast.errors import InputError

Piece = bytes | bytearray | memoryview | ArrayLike

# libsndfile's name for each that telephony software uses.
_CODINGS = {
    **dict.fromkeys(("mulaw", "ulaw", "µlaw".casefold(), "pcmu"), "ULAW"),
    **dict.fromkeys(("alaw", "pcma"), "ALAW"),
    **dict.fromkeys(("pcm16", "linear16", "s16le"), "PCM_16"),
}
_CHOICES = '"mulaw", "alaw" or "pcm16"'
_NAME = "a piece of the stream"


class PieceDecoder:
    """A piece may end inside a sample. One that is refused changes nothing."""

    def __init__(self, rate: int, encoding: str | None) -> None:
        self._rate, self._coding = rate, _CODINGS.get(str(encoding).casefold().replace("-", "").replace("_", ""))
        if encoding is not None and self._coding is None:
            raise InputError(f"a stream's encoding is {_CHOICES}, not {encoding!r}")
        self._half_sample = b""

    def samples(self, piece: Piece) -> np.ndarray:
        """Mono float32."""
        is_buffer = isinstance(piece, bytes | bytearray | memoryview)
        array = np.asarray(memoryview(piece) if is_buffer else held_audio(piece))  # type: ignore[arg-type]
        if array.dtype.kind not in "fiu" or not array.ndim or array.size not in (0, *array.shape):
            raise InputError(f"a stream takes the samples of one channel, not {array.dtype} of shape {array.shape}")
        if not array.size:
            return np.zeros(0, np.float32)
        if array.dtype == np.uint8 or (array.itemsize == 1 and self._coding):
            return self._decoded(array.tobytes())
        return SideAudio(array.ravel(), self._rate, _NAME).read(None, 0.0, None)[0]

    def _decoded(self, coded: bytes) -> np.ndarray:
        if self._coding is None:
            raise InputError(f"bytes do not say how they are coded; open the stream with encoding={_CHOICES}")
        if self._coding != "PCM_16":
            return _g711_table(self._coding).take(np.frombuffer(coded, np.uint8))
        coded = self._half_sample + coded
        self._half_sample = coded[len(coded) // 2 * 2 :]
        return np.frombuffer(coded, "<i2", len(coded) // 2) / np.float32(2**15)


@cache
def _g711_table(coding: str) -> np.ndarray:
    """The sample that each byte stands for."""
    every_byte = io.BytesIO(bytes(range(256)))
    return soundfile.read(every_byte, dtype="float32", format="RAW", subtype=coding, samplerate=8000, channels=1)[0]
