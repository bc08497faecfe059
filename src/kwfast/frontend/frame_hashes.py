"""Finding frames that two sides share, where they bring their own features and so have no audio to fingerprint."""

from collections.abc import Iterable

import numpy as np

from kwfast.frontend.fingerprint import Masks
from kwfast.frontend.speech import moving_average

_MIXER = np.uint32(0x9E3779B1)
_RUN = 4  # frames in one hash, so that quantised features do not meet by chance
_ANCHORS = 2**27  # hashes below this, one in 32, are indexed
_FEWEST_FRAMES = 20


def frame_hashes(features: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """A uint32 for each of (T, D) float32 frames; 0 outside speech and where frames repeat, as in digital silence."""
    bits = np.ascontiguousarray(features).view(np.uint32)
    own = np.einsum("td,d->t", bits, np.cumprod(np.full(bits.shape[1], _MIXER), dtype=np.uint32))
    hashes = own
    for lag in range(1, _RUN):
        hashes = hashes * _MIXER + np.roll(own, -lag)
    return hashes * (speech & (own != np.roll(own, -1)))


class FrameIndex:
    """As `FingerprintIndex`, for `frame_hashes`."""

    def __init__(self, hashes: Iterable[np.ndarray]) -> None:
        self._hashes = list(hashes)
        anchors = [_anchors(each) for each in self._hashes]
        joined = np.concatenate([np.zeros(0, np.uint32), *anchors])
        order = np.argsort(joined)
        self._anchors, self._owners = joined[order], np.repeat(np.arange(len(anchors)), list(map(len, anchors)))[order]

    @staticmethod
    def speech(hashes: np.ndarray) -> np.ndarray:
        return hashes != 0

    def matches(self, hashes: np.ndarray) -> dict[int, Masks]:
        firsts, ends = (np.searchsorted(self._anchors, _anchors(hashes) + step) for step in (0, 1))
        hit = [self._owners[first:end] for first, end in zip(firsts[ends > firsts], ends[ends > firsts], strict=True)]
        owners, counts = np.unique(np.concatenate([self._owners[:0], *hit]), return_counts=True)
        found = {}
        for owner in owners[counts > 1].tolist():
            theirs = self._hashes[owner]
            masks = np.isin(hashes, theirs) & (hashes != 0), np.isin(theirs, hashes) & (theirs != 0)
            if np.count_nonzero(masks[0]) >= _FEWEST_FRAMES:
                found[owner] = moving_average(masks[0], 2 * _RUN + 1) > 0, moving_average(masks[1], 2 * _RUN + 1) > 0
        return found


def _anchors(hashes: np.ndarray) -> np.ndarray:
    return hashes[(hashes != 0) & (hashes < _ANCHORS)]
