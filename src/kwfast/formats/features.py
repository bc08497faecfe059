"""Features that users bring in place of audio: HTK files, NumPy files and arrays, at 100 frames a second."""

import tokenize

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.htk import read_htk
from kwfast.formats.text import PathLike, file_status, plain_suffix

FEATURE_SUFFIXES = (".npy", ".htk", ".mfc", ".mfcc", ".plp", ".fea")
FRAME_RATE = 100
MAX_DIMENSIONS = 4096
MAX_VALUES = 2**29
MAX_MAGNITUDE = 1e12  # squares and their sums must fit a float32


def open_features(source: PathLike | np.ndarray) -> np.ndarray:
    """The (frames, dimensions) array, with only its shape checked. A NumPy file is mapped and not yet read."""
    path = None if isinstance(source, np.ndarray) else source
    if isinstance(source, np.ndarray):
        frames = source
    elif plain_suffix(source) in (".npy", ".npz"):
        file_status(source)
        try:
            frames = np.lib.format.open_memmap(source, mode="r")
        except (OSError, ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
            raise InputError(f"is not a whole .npy file of numbers: {error}", path) from error
    else:
        frames = read_htk(source)
    if frames.ndim != 2 or frames.dtype.kind not in "fiu" or 0 in frames.shape:
        found = f"{frames.dtype} of shape {frames.shape}"
        raise InputError(f"features must be numbers of shape (frames, dimensions), not {found}", path)
    if frames.shape[1] > MAX_DIMENSIONS or frames.size > MAX_VALUES:
        limits = f"{MAX_DIMENSIONS} dimensions and {MAX_VALUES:,} values"
        raise InputError(f"features of shape {frames.shape} are past the limits of {limits}", path)
    return frames


def finite_features(frames: np.ndarray, name: str) -> np.ndarray:
    """As float32 in memory, refused if any value is NaN or huge."""
    with np.errstate(all="ignore"):
        frames = np.array(frames, np.float32, order="C", copy=True if isinstance(frames, np.memmap) else None)
        is_small = np.vdot(frames, frames) < MAX_MAGNITUDE**2  # a quick test that most features pass
    if not (is_small or -MAX_MAGNITUDE < frames.min() <= frames.max() < MAX_MAGNITUDE):
        frame = (~(np.abs(frames) < MAX_MAGNITUDE)).any(axis=1).argmax()
        raise InputError(f"frame {frame} of the features holds NaN, infinity or a value past {MAX_MAGNITUDE:g}", name)
    return frames
