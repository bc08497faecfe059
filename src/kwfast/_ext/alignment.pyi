import numpy as np

class WordSearch:
    def __init__(
        self,
        chains: np.ndarray,
        offsets: np.ndarray,
        *,
        pause: float,
        stray: float,
        skip: float,
        each_skipped: float,
        least_gain: float,
    ) -> None: ...
    def advance(self, densities: np.ndarray, filler: np.ndarray, is_speech: np.ndarray) -> None: ...
    def spans(self) -> np.ndarray: ...
