"""Finding frames that two sides share, where they bring their own features and so have no audio to fingerprint."""

from collections.abc import Iterable

import numpy as np

from kwfast.frontend.fingerprint import Masks
from kwfast.frontend.speech import moving_average

_MIXER = np.uint32(0x9E3779B1)
_COLUMNS, _RUN = 4, 4  # of the features, and frames, in one hash: enough that no two meet by chance
_SKETCH = 128


def frame_hashes(features: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """A uint32 for each of (T, D) float32 frames; 0 outside speech and where frames repeat, as in digital silence."""
    own = np.zeros(len(features), np.uint32)
    for column in range(0, features.shape[1], -(-features.shape[1] // _COLUMNS)):
        own = (own + features[:, column].view(np.uint32)) * _MIXER
    hashes = own
    for lag in range(1, _RUN):
        hashes = (hashes ^ np.roll(own, -lag)) * _MIXER
    return hashes * (speech & (own != np.roll(own, -1)))


def sketch(hashes: np.ndarray) -> np.ndarray:
    """The lowest few hashes, each joined to a later one; 0 for none. Sides that share frames share some of these."""
    joined = np.concatenate(
        [(hashes.astype(np.uint64) << 32 | np.roll(hashes, -_RUN)) * (hashes != 0), np.zeros(_SKETCH, np.uint64)]
    )
    return np.partition(joined - 1, _SKETCH - 1)[:_SKETCH] + 1  # zeros wrap round to the end, and back


class FrameIndex:
    """As `FingerprintIndex`, for `frame_hashes`."""

    def __init__(self, hashes: Iterable[np.ndarray]) -> None:
        self._hashes = list(hashes)
        sketches = np.concatenate([np.zeros(1, np.uint64), *map(sketch, self._hashes)])
        order = np.argsort(sketches)
        self._sketches, self._owners = sketches[order], (order - 1) // _SKETCH

    @staticmethod
    def speech(hashes: np.ndarray) -> np.ndarray:
        return hashes != 0

    def matches(self, hashes: np.ndarray) -> dict[int, Masks]:
        own = sketch(hashes)
        held = own[self._sketches.take(np.searchsorted(self._sketches, own), mode="clip") == own]
        firsts, ends = (np.searchsorted(self._sketches, held[held != 0] + step) for step in (0, 1))
        owners = {owner for first, end in zip(firsts, ends, strict=True) for owner in self._owners[first:end].tolist()}
        return {n: (_found_in(hashes, self._hashes[n]), _found_in(self._hashes[n], hashes)) for n in sorted(owners)}


def _found_in(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return moving_average(np.isin(hashes, others) & (hashes != 0), 2 * _RUN + 1) > 0
