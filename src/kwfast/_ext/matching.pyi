from collections.abc import Sequence

import numpy as np

PATTERN_BITS: int
KEY_BITS: int
SPEECH_BIT: int
ANCHOR_BIT: int

class AnchorTable:
    def __init__(self, arrays: Sequence[np.ndarray], bit: int) -> None: ...
    def search(self, query: np.ndarray, enough: int, most: int) -> np.ndarray: ...
