"""Removing the channel from a recording's features."""

from functools import lru_cache
from typing import Literal, get_args

import numpy as np
from scipy.special import ndtri

from kwfast._ext import spectral
from kwfast.errors import InputError, suggestion

Method = Literal["cms", "cmvn", "warp", "none"]

WARP_FRAMES = 301
_LEAST_DEVIATION = 1e-3  # keeps a constant feature's rounding errors from being blown up


def normalise(frames: np.ndarray, speech: np.ndarray, method: Method) -> np.ndarray:
    """All (T, D) frames, normalised by the statistics of those marked in `speech` (T,), or of all if none is.

    "cms" subtracts the mean, and "cmvn" also divides by the standard deviation. "warp" is feature warping: a value
    becomes the normal quantile of its rank among the nearest 3 s of speech.
    """
    if method not in get_args(Method):
        raise InputError(f"unknown normalisation {method!r}{suggestion(method, get_args(Method))}")
    frames = np.ascontiguousarray(frames, np.float32)
    if len(speech) != len(frames):
        raise InputError(f"the speech mask has {len(speech)} frames and the features have {len(frames)}")
    if method == "none" or not frames.size:
        return frames
    speech = np.asarray(speech, bool) if np.any(speech) else np.ones(len(frames), bool)
    reference = frames.compress(speech, axis=0)
    if method == "warp":
        length = min(WARP_FRAMES, len(reference))
        firsts = np.clip(np.cumsum(speech, dtype=np.int64) - 1 - length // 2, 0, len(reference) - length)
        return spectral.warp(frames, reference, firsts, _normal_quantiles(length))
    mean = reference.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = frames - mean
    if method == "cmvn":
        reference -= mean
        deviation = np.sqrt(np.einsum("td,td->d", reference, reference) / len(reference))
        centred /= np.maximum(deviation, _LEAST_DEVIATION)
    return centred


@lru_cache(maxsize=WARP_FRAMES)
def _normal_quantiles(length: int) -> np.ndarray:
    """The value for each doubled mid-rank, 0 to 2 * length. Only a frame from outside the window reaches the ends."""
    return ndtri(np.clip(np.arange(2 * length + 1), 1, 2 * length - 1) / (2 * length)).astype(np.float32)
