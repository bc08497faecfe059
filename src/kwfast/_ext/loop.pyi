import numpy as np

def loop_lattices(
    emissions: np.ndarray,
    lengths: np.ndarray,
    offsets: np.ndarray,
    states: np.ndarray,
    self_loops: np.ndarray,
    scale: float,
    beam: float,
) -> tuple[np.ndarray, np.ndarray]: ...
