"""Where each word of a text lies in a recording: forced alignment that survives missing, extra and wrong words."""

import numpy as np

from kwfast._ext.alignment import WordSearch
from kwfast.acoustic.pool import StatePool
from kwfast.acoustic.tokens import Tokens

# All in shortfalls: how far a frame's right state usually lies below its best one, in log-density.
FILLER = 1.7  # between what the right words and the wrong ones give
COSTS = {"pause": 4.0, "stray": 35.0, "skip": 25.0, "each_skipped": 0.04, "least_gain": 0.38}
_BLOCK = 2048  # frames, whose densities stay in cache


def find_words(pool: StatePool, frames: np.ndarray, words: Tokens, shortfall: float) -> np.ndarray:
    """(n, 2) each word's first frame and the frame after its last. Only the chains of `words` count.

    The pool's last state is for pauses. A word that has no place gets no length, where the word before it ends.
    """
    words.check_fit(len(frames), len(pool.means))
    costs, spelt = {name: cost * shortfall for name, cost in COSTS.items()}, words.chain_lengths > 0
    search = WordSearch(words.chains, np.unique(words.chain_offsets), **costs)
    for first in range(0, len(frames), _BLOCK):
        densities = pool.emissions(frames[first : first + _BLOCK], n_threads=1)
        filler, pause = densities.max(axis=1) - np.float32(FILLER * shortfall), densities[:, -1]
        search.advance(densities, np.maximum(filler, pause), (filler > pause).view(np.uint8))
    spans = np.zeros((len(words), 2), np.int64)
    spans[spelt] = search.spans()
    return np.maximum.accumulate(np.maximum(spans.ravel(), 0)).reshape(-1, 2)
