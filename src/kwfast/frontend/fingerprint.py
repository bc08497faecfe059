"""Finding audio that two recordings share, such as the same call or a recorded greeting.

Each frame gets a code after Haitsma and Kalker (2002). A bit tells which of two nearby narrow bands has lately
grown more, so gain and a fixed channel cancel. The bands are narrow enough to follow the harmonics, which nobody
repeats exactly. Two more bits mark speech, and the anchors: the frames of speech that an index looks up.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from kwfast._ext.matching import ANCHOR_BIT, BANDS, SPEECH_BIT, AnchorTable, encode
from kwfast._ext.spectral import band_energies
from kwfast.frontend.spectrum import bin_frequencies, triangles

_BAND = (250, 2300)  # Hz
_ENOUGH = 450  # bits of agreement beyond the break-even point, summed over a stretch's speech
_EDGE = 12  # frames added at each end of a stretch, where codes mix it with its surroundings
_SMALL_INDEX = 2_000_000  # frames, up to which all speech serves as anchors
_THINNING = 3  # frames that share a code in a watch-list; a code spans 150 ms, so its neighbours are much like it

Masks = tuple[np.ndarray, np.ndarray]


def fingerprint(power: np.ndarray, speech: np.ndarray, rate: int) -> np.ndarray:
    """A uint32 code for each frame of a (T, bins) power spectrum. Recordings of any rates can be compared."""
    return encode(band_energies(power, _bands(rate, power.shape[1])), np.ascontiguousarray(speech, bool).view(np.uint8))


def within_speech(codes: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """The same codes, with no frame outside the (T,) mask `speech` marked as speech or as an anchor."""
    return np.where(speech, codes, codes & ~np.uint32(1 << SPEECH_BIT | 1 << ANCHOR_BIT))


def thinned(codes: np.ndarray) -> np.ndarray:
    """The middle code of every few, and 0 in pauses, which then cost nothing once they are compressed."""
    groups = np.pad(codes, (0, -len(codes) % _THINNING)).reshape(-1, _THINNING)
    middles = groups[:, _THINNING // 2] | (np.bitwise_or.reduce(groups, axis=1) & np.uint32(1 << ANCHOR_BIT))
    return middles * FingerprintIndex.speech(middles)


def filled_out(thin: np.ndarray) -> np.ndarray:
    """A code for each frame again."""
    return np.repeat(thin, _THINNING)


@lru_cache(maxsize=8)
def _bands(rate: int, bins: int) -> np.ndarray:
    return triangles(bin_frequencies(rate, bins), *_BAND, BANDS)


class FingerprintIndex:
    """Finds which of many fingerprints share audio with another. It keeps them without copying: don't change them."""

    def __init__(self, fingerprints: Iterable[np.ndarray]) -> None:
        self._fingerprints = [np.ascontiguousarray(codes, np.uint32) for codes in fingerprints]
        is_small = sum(map(len, self._fingerprints)) <= _SMALL_INDEX
        self._table = AnchorTable(self._fingerprints, SPEECH_BIT if is_small else ANCHOR_BIT)

    def __reduce__(self) -> tuple:
        return FingerprintIndex, (self._fingerprints,)

    @staticmethod
    def speech(codes: np.ndarray) -> np.ndarray:
        return (codes & (1 << SPEECH_BIT)) != 0

    def matches(self, codes: np.ndarray) -> dict[int, Masks]:
        """{position in the index: (shared frames of `codes`, shared frames of that fingerprint)}."""
        found: dict[int, Masks] = {}
        stretches = self._table.search(np.ascontiguousarray(codes, np.uint32), _ENOUGH)
        for owner, start, end, shift in stretches.tolist():
            if owner not in found:
                found[owner] = np.zeros(len(codes), bool), np.zeros(len(self._fingerprints[owner]), bool)
            for mask, offset in zip(found[owner], (0, shift), strict=True):
                mask[max(start + offset - _EDGE, 0) : end + offset + _EDGE] = True
        return found
