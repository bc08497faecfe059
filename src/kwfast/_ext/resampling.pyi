import numpy as np

def weighted_sums(
    values: np.ndarray, cells: np.ndarray, firsts: np.ndarray, seconds: np.ndarray, weights: np.ndarray, n_cells: int
) -> np.ndarray: ...
