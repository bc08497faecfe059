"""Simulated channels, drawn so that the families of damage take turns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

_CHAIN_LENGTHS = {1: 0.65, 2: 0.3, 3: 0.05}  # and their probabilities


@dataclass(frozen=True, order=True)
class Channel:
    """The arguments of `damage`. An empty chain does none."""

    chain: tuple[str, ...] = ()
    seed: tuple[int, ...] = ()


def channels(families: Sequence[str], seed: int) -> Iterator[Channel]:
    """Without end, unless there are no families."""
    rng = np.random.default_rng(seed)
    for number in count() if families else ():
        first = families[number % len(families)]
        others = rng.permutation([name for name in families if name != first]).tolist()
        length = rng.choice(list(_CHAIN_LENGTHS), p=list(_CHAIN_LENGTHS.values()))
        yield Channel((first, *others[: length - 1]), (seed, number))
