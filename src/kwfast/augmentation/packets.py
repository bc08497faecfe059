"""Packets that a network loses."""

import numpy as np
from numpy.random import Generator

from kwfast.augmentation.signals import log_uniform, stream


def dropouts(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Lost packets are heard as silence."""
    packets, lost = _packets(samples, rate, rng)
    packets[lost] = 0
    return packets.ravel()[: len(samples)]


def concealment(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """The last packet that arrived is repeated, more quietly each time."""
    packets, lost = _packets(samples, rate, rng)
    numbers = np.arange(len(packets))
    last = np.maximum.accumulate(np.where(lost, 0, numbers))
    return (packets[last] * rng.uniform(0.5, 1) ** (numbers - last)[:, None]).ravel()[: len(samples)]


def _packets(samples: np.ndarray, rate: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A row for each packet of 10 to 60 ms, and which are lost: 2 to 25% of them, singly or in bursts."""
    size = round(rate * rng.choice([0.01, 0.02, 0.03, 0.04, 0.06]))
    packets = np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)
    burst, share = rng.choice([1, 1, 2, 3]), log_uniform(rng, 0.02, 0.25)
    return packets, np.repeat(stream(rng).random(len(packets)) < share, burst)[: len(packets)]
