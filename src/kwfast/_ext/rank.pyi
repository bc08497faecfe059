import numpy as np
from numpy.typing import NDArray

def rank(
    table: NDArray[np.floating], vectors: NDArray[np.floating], out: NDArray[np.floating], mid: bool, n_threads: int
) -> None: ...
