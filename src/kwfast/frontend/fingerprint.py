"""Finding audio that two recordings share, such as the same call or a recorded greeting.

Each frame gets a code after Haitsma and Kalker (2002). A bit tells which of two nearby narrow bands has lately
grown more, so gain and a fixed channel cancel. The bands are narrow enough to follow the harmonics, which nobody
repeats exactly. Two more bits mark speech, and the anchors: the frames of speech that an index looks up.
"""

import sys
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from kwfast._ext.matching import ANCHOR_BIT, KEY_BITS, PATTERN_BITS, SPEECH_BIT, AnchorTable

_BAND = (250, 2300)  # Hz
_GAP = 3  # bands between the two that a bit compares
_SMOOTHING = (1, 2, 4)  # three sums of pairs span 80 ms, so that a copy's frames need not line up with ours
_LAG = 7  # frames over which growth is measured
_BIT_VALUES = (1 << np.arange(PATTERN_BITS, dtype=np.uint32))[:, None]
_ANCHOR_SPACING = 12  # frames
_ENOUGH = 450  # bits of agreement beyond the break-even point, summed over a stretch's speech
_EDGE = 12  # frames added at each end of a stretch, where codes mix it with its surroundings
_SMALL_INDEX = 2_000_000  # frames, up to which all speech serves as anchors

Masks = tuple[np.ndarray, np.ndarray]


def fingerprint(power: np.ndarray, speech: np.ndarray, rate: int) -> np.ndarray:
    """A uint32 code for each frame of a (T, bins) power spectrum. Recordings of any rates can be compared."""
    frames = len(power)
    if not frames:
        return np.zeros(0, np.uint32)
    weights = _bands(rate, power.shape[1])
    reach = (sum(_SMOOTHING) + _LAG) // 2
    bands = np.empty((weights.shape[0], frames + 2 * reach), np.float32)
    np.matmul(weights, power[:, : weights.shape[1]].T, out=bands[:, reach:-reach])
    bands[:, :reach], bands[:, -reach:] = bands[:, reach, None], bands[:, -reach - 1, None]
    for step in _SMOOTHING:
        bands = bands[:, step:] + bands[:, :-step]
    bands += np.finfo(np.float32).tiny
    levels = np.log(bands, out=bands)
    growth = levels[:, _LAG:] - levels[:, :-_LAG]
    contrast = growth[:-_GAP] - growth[_GAP:]
    codes = ((contrast > 0) * _BIT_VALUES).sum(axis=0, dtype=np.uint32)
    codes[speech] |= 1 << SPEECH_BIT
    codes[_anchors(contrast[:KEY_BITS], speech)] |= 1 << ANCHOR_BIT
    return codes


def _anchors(contrast: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """In each group of frames, the frame of speech whose key is least likely to change in a copy."""
    firmness = np.zeros(len(speech) + -len(speech) % _ANCHOR_SPACING, np.float32)
    firmness[: len(speech)] = speech / np.reciprocal(np.abs(contrast) + 0.1).sum(axis=0)
    firmest = firmness.reshape(-1, _ANCHOR_SPACING).argmax(axis=1) + np.arange(0, len(speech), _ANCHOR_SPACING)
    return firmest[speech[firmest]]


@lru_cache(maxsize=8)
def _bands(rate: int, bins: int) -> np.ndarray:
    """(bands, bins up to the top of the last) triangles, evenly spaced in Hz."""
    count = PATTERN_BITS + _GAP
    hertz = np.linspace(0, rate / 2, bins)
    position = (count + 1) * (hertz[hertz < _BAND[1]] - _BAND[0]) / (_BAND[1] - _BAND[0])
    return np.maximum(1 - np.abs(position - np.arange(1, count + 1)[:, None]), 0).astype(np.float32)


def shared_frames(a: np.ndarray, b: np.ndarray) -> Masks:
    """Which frames of fingerprint `a` are also in `b`, and which of `b` are also in `a`."""
    return FingerprintIndex([b]).matches(a).get(0, (np.zeros(len(a), bool), np.zeros(len(b), bool)))


class FingerprintIndex:
    """Finds which of many fingerprints share audio with another. It keeps them without copying: don't change them."""

    def __init__(self, fingerprints: Iterable[np.ndarray]) -> None:
        self._fingerprints = [np.ascontiguousarray(codes, np.uint32) for codes in fingerprints]
        is_small = sum(map(len, self._fingerprints)) <= _SMALL_INDEX
        self._table = AnchorTable(self._fingerprints, SPEECH_BIT if is_small else ANCHOR_BIT)

    def __reduce__(self) -> tuple:
        return FingerprintIndex, (self._fingerprints,)

    def matches(self, codes: np.ndarray, *, most: int = sys.maxsize) -> dict[int, Masks]:
        """{position in the index: (shared frames of `codes`, shared frames of that fingerprint)}.

        Every holder of a stretch costs some microseconds, which adds up if thousands hold one greeting. With `most`,
        a stretch is reported for only that many. The masks together then still cover all that is shared, and a copy
        of the whole recording is still found by its other parts.
        """
        found: dict[int, Masks] = {}
        stretches = self._table.search(np.ascontiguousarray(codes, np.uint32), _ENOUGH, most)
        for owner, start, end, shift in stretches.tolist():
            if owner not in found:
                found[owner] = np.zeros(len(codes), bool), np.zeros(len(self._fingerprints[owner]), bool)
            for mask, offset in zip(found[owner], (0, shift), strict=True):
                mask[max(start + offset - _EDGE, 0) : end + offset + _EDGE] = True
        return found
