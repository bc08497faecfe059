"""Within-class covariance normalisation (WCCN): directions in which one speaker's vectors vary are scaled down.

The vectors are not centred. A mean from one domain, subtracted in another, leaves an offset that all voices there
share, and strangers then sound alike.
"""

import numpy as np

_RIDGE = 1.0  # of the mean variance. The next channel will vary in directions in which the training data did not


def within_speaker_scatter(vectors: np.ndarray, speakers: np.ndarray) -> np.ndarray | None:
    """The (D, D) scatter of vectors about their speakers' means, scaled to a mean variance of 1. None if it is 0."""
    _, numbers, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), vectors.shape[1]))
    np.add.at(sums, numbers, vectors)
    deviations = vectors - (sums / counts[:, None])[numbers]
    scatter = deviations.T @ deviations
    return (scatter / scatter.diagonal().mean()).astype(np.float32) if scatter.any() else None


def wccn_transform(scatter: np.ndarray) -> np.ndarray:
    """The (D, D) matrix by which to multiply rows of vectors."""
    return np.linalg.inv(np.linalg.cholesky(scatter + _RIDGE * np.eye(len(scatter)))).T.astype(np.float32)
