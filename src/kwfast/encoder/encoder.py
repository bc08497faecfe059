"""A speaker encoder: samples and a mask in, an embedding out."""

import hashlib
from collections.abc import Hashable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from kwfast.encoder.identity import CHECK_RATE, EncoderIdentity, check_signal
from kwfast.encoder.network import Network
from kwfast.encoder.source import DEFAULT_ENCODER, encoder_file, encoder_name, hub_name
from kwfast.encoder.windows import cut_windows, window_features
from kwfast.errors import InputError
from kwfast.formats.audio import checked_samples
from kwfast.formats.text import PathLike, file_version
from kwfast.frontend.spectrum import frame_starts

LOWEST_RATE = 8000

_loading = Lock()


def load_encoder(
    name: PathLike | None = None, *, expected: EncoderIdentity | None = None, bfloat16: bool = True
) -> "Encoder":
    """The encoder in an ONNX file, or with the hub name OWNER/REPOSITORY/FILE.onnx. A process reads each file once.

    Without a `name` it is the one in KWFAST_ENCODER, or else the `expected` one if that came from the hub, or else the
    default. Any encoder but the `expected` one is refused.
    """
    name = encoder_name(name, expected.name if expected and hub_name(expected.name) else DEFAULT_ENCODER)
    path = encoder_file(name).absolute()
    with _loading:
        encoder = _load(name if hub_name(name) else str(path), path, bfloat16, file_version(path))
    if expected and encoder.digest != expected.digest and not expected.agrees_with(encoder.identity.check):
        raise InputError(
            f"is not the encoder that this model was made with, which is {expected.name}. "
            "Give that one, or another export of it, in KWFAST_ENCODER or --encoder",
            name,
        )
    return encoder


@lru_cache(maxsize=2)
def _load(name: str, path: Path, bfloat16: bool, version: Hashable) -> "Encoder":
    return Encoder(name, path, bfloat16=bfloat16)


def _unpickled(name: str, expected: EncoderIdentity, bfloat16: bool) -> "Encoder":
    return load_encoder(name, expected=expected, bfloat16=bfloat16)


class Encoder:
    """Made by `load_encoder`. Threads may share one. Its pickle holds no weights: a worker reads the file itself."""

    def __init__(self, name: str, path: Path, *, bfloat16: bool) -> None:
        try:
            onnx = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", path) from error
        self.name = name
        self.digest = hashlib.sha256(onnx).hexdigest()
        self.network = Network(onnx, path, bfloat16=bfloat16)
        self.dimension = self.network.metadata.dimension
        self._bfloat16_allowed = bfloat16

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.name, self.identity, self._bfloat16_allowed)

    @cached_property
    def identity(self) -> EncoderIdentity:
        name = self.name if hub_name(self.name) else Path(self.name).name
        return EncoderIdentity(name, self.digest, self.embed(check_signal(), CHECK_RATE))

    def embed(self, samples: np.ndarray, rate: int, mask: np.ndarray | None = None) -> np.ndarray:
        """The (dimension,) embedding of mono samples, of unit length; zeros if no frame is chosen.

        `mask` has one bool for each whole frame of 25 ms, at 100 a second, and chooses all by default.
        """
        if np.ndim(samples) != 1:
            raise InputError(f"the encoder takes mono samples, not an array of shape {np.shape(samples)}")
        if rate < LOWEST_RATE:
            raise InputError(f"the encoder needs audio sampled at {LOWEST_RATE:,} Hz or more, not {rate:,}")
        count = len(frame_starts(len(samples), rate))
        if mask is not None and np.shape(mask) != (count,):
            raise InputError(f"the mask must have one value for each of the {count:,} frames, not {np.shape(mask)}")
        if count:
            checked_samples(samples, "the audio")
        frames = np.arange(count) if mask is None else np.flatnonzero(mask)
        return _unit(self.embed_windows(samples, rate, cut_windows(frames)).sum(axis=0))

    def embed_windows(self, samples: np.ndarray, rate: int, windows: Iterable[np.ndarray]) -> np.ndarray:
        """(windows, dimension) embeddings of unit length, for windows of frame numbers as `cut_windows` gives them."""
        features = (window_features(samples, rate, window, self.network.metadata) for window in windows)
        return np.array([_unit(self.network(each)) for each in features], np.float32).reshape(-1, self.dimension)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)
