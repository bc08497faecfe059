"""Finding a speaker's own voice among strangers, as when their other calls are in the background under another id."""

import numpy as np

_DEVIATIONS = 3.0  # leaving out a few strangers by mistake costs nothing that can be measured
_FEWEST_VOICES = 20  # to tell what is usual
_MAD_TO_DEVIATION = 1.4826


def stands_out(scores: np.ndarray) -> np.ndarray:
    """Which scores, along axis 1, lie further above the others than a stranger's would. NaN is no score."""
    if scores.shape[1] < _FEWEST_VOICES:
        return np.zeros(scores.shape, bool)
    known = np.ma.masked_invalid(scores)
    above = known - np.ma.median(known, axis=1, keepdims=True)
    deviation = _MAD_TO_DEVIATION * np.ma.median(abs(above), axis=1, keepdims=True)
    return np.ma.filled(above > _DEVIATIONS * deviation, False)
