import numpy as np

NULL_LINK: int
BREAK: int
SYMBOL_BITS: int
ORDER_SHIFT: int

class Tally:
    def add_all(self, keys: np.ndarray, values: np.ndarray) -> None: ...
    def totals(self) -> tuple[np.ndarray, np.ndarray]: ...

def sorted_links(source: np.ndarray, target: np.ndarray, n_nodes: int) -> np.ndarray: ...
def path_sums(
    order: np.ndarray, source: np.ndarray, target: np.ndarray, log_weights: np.ndarray, n_nodes: int, start: int
) -> np.ndarray: ...
def count_ngrams(
    source: np.ndarray,
    target: np.ndarray,
    symbols: np.ndarray,
    posteriors: np.ndarray,
    node_posteriors: np.ndarray,
    prefixes: np.ndarray,
    beam: float,
) -> tuple[np.ndarray, np.ndarray]: ...
def sequence_ngrams(symbols: np.ndarray, spans: np.ndarray, prefixes: np.ndarray) -> np.ndarray: ...
