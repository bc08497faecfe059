from collections.abc import Sequence

import numpy as np

BANDS: int
SPEECH_BIT: int
ANCHOR_BIT: int

def encode(bands: np.ndarray, speech: np.ndarray) -> np.ndarray: ...

class AnchorTable:
    def __init__(self, arrays: Sequence[np.ndarray], bit: int) -> None: ...
    def search(self, query: np.ndarray, enough: int) -> np.ndarray: ...
