import numpy as np
from numpy.typing import NDArray

_Doubles = NDArray[np.float64]

def working_gram(gram: NDArray[np.floating], cross: _Doubles, own: _Doubles, chosen: NDArray[np.intp]) -> _Doubles: ...
def add_rows(matrix: NDArray[np.floating], rows: NDArray[np.intp], weights: _Doubles, sums: _Doubles) -> None: ...
def descend(
    gram: _Doubles, labels: _Doubles, lower: _Doubles, upper: _Doubles, weights: _Doubles, tolerance: float, sweeps: int
) -> bool: ...
