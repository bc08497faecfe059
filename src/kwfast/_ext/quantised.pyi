import numpy as np

BLOCK: int

def products(codes: np.ndarray, scales: np.ndarray, query: np.ndarray, n_threads: int) -> np.ndarray: ...
