from threading import Lock

import numpy as np
from numpy.typing import NDArray

def train(
    functions: tuple[int, ...],
    lock: Lock,
    features: NDArray[np.float64],
    labels: NDArray[np.float64],
    solver: int,
    positive_cost: float,
    negative_cost: float,
    tolerance: float,
) -> NDArray[np.float64]: ...
