from typing import Any

import numpy as np
from numpy.typing import NDArray

class Call:
    def __init__(self, pool: Any, frames: NDArray[np.floating], threads: int) -> None: ...
    def want_sums(
        self, occupancy: NDArray[np.float64], first_order: NDArray[np.float64], second_order: NDArray[np.float64] | None
    ) -> None: ...
    def want_terms(
        self, slopes: NDArray[np.float32], offsets: NDArray[np.float32], terms: NDArray[np.float64]
    ) -> None: ...
    def want_path(self, path: NDArray[np.int32]) -> None: ...
    def emit(self, densities: NDArray[np.float32]) -> None: ...
    def follow_chains(self, tokens: Any) -> NDArray[np.float64]: ...
    def follow_alignment(
        self, tokens: Any, alignment: NDArray[np.int32]
    ) -> tuple[float, NDArray[np.int64], NDArray[np.int64], int]: ...
    def score_top_n(
        self, padded_means: NDArray[np.float32], adapted_means: NDArray[np.float32], top: int
    ) -> NDArray[np.float64]: ...

def map_means(
    means: NDArray[np.float32],
    occupancy: NDArray[np.floating],
    first_order: NDArray[np.floating],
    tau: float,
    adapted: NDArray[np.float32],
) -> None: ...
