import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.floating]

def rank(
    trees: _Floats, levels: NDArray[np.intp], size: int, mid: bool, vectors: _Floats, out: _Floats, n_threads: int
) -> None: ...
