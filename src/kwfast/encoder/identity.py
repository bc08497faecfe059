"""What a model records of its encoder, so that it is never used with another."""

import numpy as np

from kwfast.store.schema import stored

CHECK_RATE = 16000
_SAME_ENCODER = 0.99  # the least cosine between check vectors; rounding to bfloat16 alone leaves it above 0.999


@stored("name digest check")
class EncoderIdentity:
    name: str  # the hub name, or the file's name without its folder
    digest: str  # SHA-256 of the file
    check: np.ndarray  # the embedding of `check_signal`, of unit length

    def agrees_with(self, check: np.ndarray) -> bool:
        """Whether an encoder with this check vector is the same one, perhaps exported another way."""
        return check.shape == self.check.shape and float(check @ self.check) >= _SAME_ENCODER


def check_signal() -> np.ndarray:
    """Four seconds of simulated vowels. Stored check vectors depend on it, so it must never change."""
    time = np.arange(4 * CHECK_RATE) / CHECK_RATE

    def swing(centre: float, depth: float, hertz: float) -> np.ndarray:
        return centre + depth * np.sin(2 * np.pi * hertz * time)

    pitch = swing(150, 30, 0.7)
    phase = 2 * np.pi * np.cumsum(pitch) / CHECK_RATE
    formants = swing(550, 250, 2.3), swing(1500, 500, 1.7), swing(2700, 300, 1.1)
    signal = np.zeros(len(time))
    for harmonic in range(1, 41):
        gain = sum(1 / (1 + ((harmonic * pitch - formant) / 80) ** 2) for formant in formants)
        signal += gain * np.sin(harmonic * phase) / harmonic
    return (0.1 * signal * swing(0.5, 0.5, 3) ** 2).astype(np.float32)
