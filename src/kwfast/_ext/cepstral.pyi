from collections.abc import Sequence

import numpy as np

def pack(energies: np.ndarray, step: float, lowest: float) -> tuple[float, np.ndarray]: ...
def standardised(frames: np.ndarray, speech: np.ndarray, divide: bool) -> np.ndarray: ...
def unpack(
    depths: np.ndarray,
    matrix: np.ndarray,
    extras: np.ndarray,
    spans: Sequence[int],
    speech: np.ndarray,
    centre: bool,
    divide: bool,
) -> np.ndarray: ...
