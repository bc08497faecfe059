"""Clustering with a speaker encoder, which also tells apart alike voices on one channel.

Encoding is slow, so the cheap vectors propose each split and one window of each half confirms it. Only where those
vectors are unsure, and the windows differ, is all of that speech encoded in short windows.
"""

from collections.abc import Callable, Iterable

import numpy as np

from kwfast.encoder.windows import FEWEST_FRAMES, WINDOW_FRAMES, cut_windows
from kwfast.segmentation.clustering import APART, FEWEST_BLOCKS, Clustering, halved, means, resegment
from kwfast.segmentation.sound import smoothed

_SUSPECT = 1.5  # the least distance at which the encoder is asked
# These hold for the default encoder.
_SAME_COSINE, _SURE_COSINE = 0.65, 0.7  # between a window of each half
_SEPARATION = 0.35  # the variance between two groups of short windows, over that within them
_SHORT_STRIDE = 250
_EMBEDDING_GAIN = 3.0  # beside the cheap vectors, in resegmentation


class NeuralClustering(Clustering):
    def __init__(
        self,
        vectors: np.ndarray,
        floors: np.ndarray,
        frames: np.ndarray,
        embed: Callable[[Iterable[np.ndarray]], np.ndarray],
    ) -> None:
        """`frames` has a row of frame numbers for each block, and `embed` encodes windows of such numbers."""
        super().__init__(vectors, floors)
        self._frames, self._embed = frames, embed
        self._embeddings: dict[bytes, np.ndarray] = {}
        self._short = [window[:FEWEST_FRAMES] for window in cut_windows(frames.ravel(), _SHORT_STRIDE)]
        middles = np.array([window[FEWEST_FRAMES // 2] for window in self._short])
        self._nearest = np.searchsorted((middles[1:] + middles[:-1]) / 2, frames.mean(axis=1))  # to each block
        self._is_close_call = False

    def split(self, members: np.ndarray) -> np.ndarray | None:
        halves, distance = self.best_split(members)
        if distance < _SUSPECT or (cosine := self._cosines(members, halves)[0, 1]) > _SURE_COSINE:
            return None
        if distance > APART and cosine <= _SAME_COSINE:
            return halves
        numbers, own = np.unique(self._nearest[members], return_inverse=True)
        if (found := _two_talkers(self._encoded([self._short[number] for number in numbers]))) is None:
            return None
        self._is_close_call = True
        return found[own]

    def same_talker(self, labels: np.ndarray) -> tuple[int, int] | None:
        cosines, sizes = self._cosines(np.arange(len(labels)), labels), np.bincount(labels)
        cosines += 2 * (np.minimum(sizes[:, None], sizes) < FEWEST_BLOCKS)  # such a talker is merged with the nearest
        np.fill_diagonal(cosines, -1)
        return divmod(int(cosines.argmax()), len(cosines)) if cosines.max() > _SAME_COSINE else None

    def resegmented(self, labels: np.ndarray) -> np.ndarray:
        if not self._is_close_call:
            return super().resegmented(labels)
        return resegment(np.hstack([self.vectors, _EMBEDDING_GAIN * self._encoded(self._short)[self._nearest]]), labels)

    def _cosines(self, members: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(K, K) between a window of each label's most typical blocks."""
        centres = means(self.vectors[members], labels)
        fits = smoothed(self.vectors[members], 2) @ centres.T - np.vecdot(centres, centres) / 2
        windows = []
        for label in range(len(centres)):
            own = np.flatnonzero(labels == label)
            leads = fits[own, label] - np.delete(fits[own], label, axis=1).max(axis=1)
            typical = np.sort(members[own[np.argsort(-leads)[: -(-WINDOW_FRAMES // self._frames.shape[1])]]])
            windows.append(np.resize(self._frames[typical], WINDOW_FRAMES))
        return self._encoded(windows) @ self._encoded(windows).T

    def _encoded(self, windows: list[np.ndarray]) -> np.ndarray:
        new = {window.tobytes(): window for window in windows if window.tobytes() not in self._embeddings}
        self._embeddings.update(zip(new, self._embed(new.values()), strict=True))
        return np.array([self._embeddings[window.tobytes()] for window in windows])


def _two_talkers(embeddings: np.ndarray) -> np.ndarray | None:
    """0 or 1 for each window, by spherical k-means, if the two groups are unlike.

    A lively speaker's groups are unlike too, but each of them is wide.
    """
    if len(embeddings) < 4:
        return None
    halves = halved(embeddings, 1)
    for _ in range(3):
        centres = means(embeddings, halves)
        halves = np.argmax(embeddings @ centres.T / (np.linalg.norm(centres, axis=1) + 1e-9), axis=1)
    if np.bincount(halves, minlength=2).min() < 2:
        return None
    sizes, centres = np.bincount(halves), means(embeddings, halves)
    within = (np.vecdot(centres, centres) @ sizes**2 - len(halves)) / (sizes @ (sizes - 1))
    return halves if within - centres[0] @ centres[1] > _SEPARATION * (1 - within) else None
