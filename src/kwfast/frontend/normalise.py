"""Removing the channel from a recording's features."""

from functools import lru_cache
from statistics import NormalDist
from typing import Literal, get_args

import numpy as np

from kwfast._ext import cepstral, spectral
from kwfast.errors import InputError, suggestion

Method = Literal["cms", "cmvn", "warp", "none"]

WARP_FRAMES = 301


def normalise(frames: np.ndarray, speech: np.ndarray, method: Method) -> np.ndarray:
    """All (T, D) frames, normalised by the statistics of those marked in `speech` (T,), or of all if none is.

    "cms" subtracts the mean, and "cmvn" also divides by the standard deviation. "warp" is feature warping: a value
    becomes the normal quantile of its rank among the nearest 3 s of speech.
    """
    if method not in get_args(Method):
        raise InputError(f"unknown normalisation {method!r}{suggestion(method, get_args(Method))}")
    frames = np.ascontiguousarray(frames, np.float32)
    speech = reference_frames(speech, len(frames))
    if method == "none" or not frames.size:
        return frames
    if method != "warp":
        return cepstral.standardised(frames, speech, divide=method == "cmvn")
    reference = frames.compress(speech, axis=0)
    length = min(WARP_FRAMES, len(reference))
    firsts = np.clip(np.cumsum(speech, dtype=np.int64) - 1 - length // 2, 0, len(reference) - length)
    return spectral.warp(frames, reference, firsts, _normal_quantiles(length))


def reference_frames(speech: np.ndarray, frames: int) -> np.ndarray:
    """The mask of the frames that give the statistics: the speech, or all if there is none."""
    if len(speech) != frames:
        raise InputError(f"the speech mask has {len(speech)} frames and the features have {frames}")
    speech = np.ascontiguousarray(speech, bool)
    return speech if speech.any() else ~speech


@lru_cache(maxsize=WARP_FRAMES)
def _normal_quantiles(length: int) -> np.ndarray:
    """The value for each doubled mid-rank, 0 to 2 * length. Only a frame from outside the window reaches the ends."""
    shares = np.clip(np.arange(2 * length + 1), 1, 2 * length - 1) / (2 * length)
    return np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), np.float32)
