"""How many talkers there are, and which blocks are whose: top-down clustering, with Viterbi resegmentation."""

import numpy as np

from kwfast._ext.series import best_labels
from kwfast.segmentation.sound import smoothed

FEWEST_BLOCKS = 8  # for a talker: 2 s of voiced speech
MOST_TALKERS = 8
APART = 9.5  # the squared distance between two talkers, in variances of one block
_CAUTION = 10  # blocks; a talker with so few must lie twice as far away, since the search picks out odd stretches
_CHANGE_PENALTY = 12.0
OTHER_LINE = 12.0  # dB between two noise floors, as between a caller and a recorded prompt; it doubles the distance
_ROUNDS = 3


class Clustering:
    """Of one recording's (blocks, D) vectors in a `VoiceSpace`, with the noise floor in dB at each block."""

    def __init__(self, vectors: np.ndarray, floors: np.ndarray) -> None:
        self.vectors, self._floors = vectors, floors

    def labels(self) -> np.ndarray:
        """A talker's number for each block."""
        labels, settled = np.zeros(len(self.vectors), np.int64), 0
        while settled <= labels.max(initial=0) < MOST_TALKERS - 1:
            members = np.flatnonzero(labels == settled)
            if (halves := self.split(members)) is None:
                settled += 1
            else:
                labels[members[halves == 1]] = labels.max() + 1
        labels = self.resegmented(labels) if labels.any() else labels
        # An early split can cut through one talker, whose parts are joined again here.
        while labels.any() and (pair := self.same_talker(labels)):
            labels = self.resegmented(np.where(labels == pair[1], pair[0], labels))
        return labels

    def split(self, members: np.ndarray) -> np.ndarray | None:
        """0 or 1 for each of these blocks, if they are of two talkers."""
        halves, distance = self.best_split(members)
        return halves if distance > APART else None

    def same_talker(self, labels: np.ndarray) -> tuple[int, int] | None:
        """The two likest labels, if they are one talker's."""
        apart = self._distances(np.arange(len(labels)), labels)
        return divmod(int(apart.argmin()), len(apart)) if apart.min() <= APART else None

    def resegmented(self, labels: np.ndarray) -> np.ndarray:
        return resegment(self.vectors, labels)

    def best_split(self, members: np.ndarray) -> tuple[np.ndarray, float]:
        """The likeliest two talkers, and their distance. The first guess follows the direction of most drift."""
        if len(vectors := self.vectors[members]) < 2 * FEWEST_BLOCKS:
            return np.zeros_like(members), 0.0
        halves = resegment(vectors, halved(smoothed(vectors, 3), FEWEST_BLOCKS // 2))
        return halves, float(self._distances(members, halves)[0, 1]) if halves.any() else 0.0

    def _distances(self, members: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(K, K) squared distances between talkers, less what chance gives."""
        vectors, sizes = self.vectors[members], np.bincount(labels)
        centres, chance = means(vectors, labels), 1 / sizes[:, None] + 1 / sizes
        variance = np.mean(np.square(vectors - centres[labels])) + 1e-6
        squares = np.square(centres[:, None] - centres).sum(axis=2) / variance - vectors.shape[1] * chance
        squares /= 1 + _CAUTION * chance
        floors = medians(self._floors[members], labels)
        squares[abs(floors[:, None] - floors) > OTHER_LINE] *= 2
        squares[np.minimum(sizes[:, None], sizes) < FEWEST_BLOCKS] /= 1e6  # such a talker is merged with the nearest
        np.fill_diagonal(squares, np.inf)
        return squares


def resegment(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Labels that fit their talkers' mean vectors and seldom change. A talker who is left too little is dropped."""
    for _ in range(_ROUNDS):
        sizes = np.bincount(labels)
        centres = means(vectors, labels)[sizes >= min(FEWEST_BLOCKS // 2, sizes.max())]
        labels = best_labels(vectors @ centres.T - np.vecdot(centres, centres) / 2, _CHANGE_PENALTY)
    return np.unique(labels, return_inverse=True)[1]


def halved(rows: np.ndarray, outliers: int) -> np.ndarray:
    """0 or 1 for each row, by its side of the middle of their longest axis, whose ends leave out so many rows."""
    rows = rows - rows.mean(axis=0)
    places = rows @ np.linalg.eigh(rows.T @ rows)[1][:, -1]
    ordered = np.sort(places)
    return (places > (ordered[outliers] + ordered[-1 - outliers]) / 2).astype(np.int64)


def medians(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([np.median(values[labels == label]) for label in range(labels.max() + 1)])


def means(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    members = (labels == np.arange(labels.max() + 1)[:, None]).astype(vectors.dtype)
    return members @ vectors / np.maximum(members.sum(axis=1, keepdims=True), 1)
