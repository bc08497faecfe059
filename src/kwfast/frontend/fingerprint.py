"""Finding audio that two recordings share, such as the same call or a recorded greeting.

Each frame gets a code after Haitsma and Kalker (2002). A bit tells which of two neighbouring narrow bands has lately
grown more, so gain and a fixed channel cancel. The bands are narrow enough to follow the harmonics, which nobody
repeats exactly. Two more bits mark speech, and the anchors: the frames of speech that an index looks up.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from kwfast._ext.matching import ANCHOR_BIT, KEY_BITS, PATTERN_BITS, SPEECH_BIT, AnchorTable

_BAND = (250, 3000)  # Hz
_ANCHOR_SPACING = 12  # frames
_ENOUGH = 300  # bits of agreement beyond the break-even point, summed over a stretch's speech
_EDGE = 12  # frames added at each end of a stretch, where codes mix it with its surroundings
_MOST_HOLDERS = 32

Masks = tuple[np.ndarray, np.ndarray]


def fingerprint(power: np.ndarray, speech: np.ndarray, rate: int) -> np.ndarray:
    """A uint32 code for each frame of a (T, bins) power spectrum. Recordings of any rates can be compared."""
    frames = len(power)
    if not frames:
        return np.zeros(0, np.uint32)
    weights = _bands(rate, power.shape[1])
    bands = np.pad(power[:, : len(weights)] @ weights, ((5, 5), (0, 0)), mode="edge")
    bands = bands[1:] + bands[:-1]
    bands = bands[1:] + bands[:-1]
    bands = bands[2:] + bands[:-2]
    bands = bands[1:] + bands[:-1]
    levels = np.log(bands + np.float32(1e-30))
    growth = levels[5:] - levels[:-5]
    contrast = growth[:, :PATTERN_BITS] - growth[:, 1 : PATTERN_BITS + 1]
    bits = np.zeros((frames, 32), bool)
    bits[:, :PATTERN_BITS] = contrast > 0
    bits[:, SPEECH_BIT] = speech
    firmness = np.zeros(frames + -frames % _ANCHOR_SPACING, np.float32)
    firmness[:frames] = speech / (1 / (np.abs(contrast[:, :KEY_BITS]) + 0.1)).sum(axis=1) * levels[2:-3].mean(axis=1).clip(1, 1)
    anchors = firmness.reshape(-1, _ANCHOR_SPACING).argmax(axis=1) + np.arange(0, frames, _ANCHOR_SPACING)
    bits[anchors, ANCHOR_BIT] = speech[anchors]
    return np.packbits(bits.ravel(), bitorder="little").view("<u4")


@lru_cache(maxsize=8)
def _bands(rate: int, bins: int) -> np.ndarray:
    """(bins up to the top of the band, 32) triangles, evenly spaced in Hz."""
    hertz = np.linspace(0, rate / 2, bins)
    position = (PATTERN_BITS + 2) * (hertz[hertz < _BAND[1]] - _BAND[0]) / (_BAND[1] - _BAND[0])
    return np.maximum(1 - np.abs(position[:, None] - np.arange(1, 33)), 0).astype(np.float32)


def shared_frames(a: np.ndarray, b: np.ndarray) -> Masks:
    """Which frames of fingerprint `a` are also in `b`, and which of `b` are also in `a`."""
    a, b = _codes(a), _codes(b)
    found = _masks(AnchorTable([b], SPEECH_BIT), a, [b], _MOST_HOLDERS)
    return found.get(0, (np.zeros(len(a), bool), np.zeros(len(b), bool)))


class FingerprintIndex:
    """Finds which of many fingerprints share audio with another. It keeps them without copying: don't change them."""

    def __init__(self, fingerprints: Iterable[np.ndarray]) -> None:
        self._fingerprints = [_codes(codes) for codes in fingerprints]
        self._table = AnchorTable(self._fingerprints, ANCHOR_BIT)

    def __reduce__(self) -> tuple:
        return FingerprintIndex, (self._fingerprints,)

    def matches(self, codes: np.ndarray, *, most: int = _MOST_HOLDERS) -> dict[int, Masks]:
        """{position in the index: (shared frames of `codes`, shared frames of that fingerprint)}.

        A stretch that very many hold, such as a greeting, is reported for only about `most` of them, so that a lookup
        stays quick. So the masks together cover all that is shared, but only `shared_frames` can clear a given pair.
        """
        return _masks(self._table, _codes(codes), self._fingerprints, most)


def _codes(codes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(codes, np.uint32)


def _masks(table: AnchorTable, query: np.ndarray, owners: list[np.ndarray], most: int) -> dict[int, Masks]:
    found: dict[int, Masks] = {}
    for owner, start, end, shift in table.search(query, _ENOUGH, most):
        if owner not in found:
            found[owner] = np.zeros(len(query), bool), np.zeros(len(owners[owner]), bool)
        for mask, offset in zip(found[owner], (0, shift), strict=True):
            mask[max(start + offset - _EDGE, 0) : end + offset + _EDGE] = True
    return found
