"""Simulated channels, drawn so that the families of damage take turns."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

_CHAIN_LENGTHS = {1: 0.65, 2: 0.3, 3: 0.05}  # and their probabilities


@dataclass(frozen=True, order=True)
class Channel:
    """The arguments of `damage`. An empty chain does none."""

    chain: tuple[str, ...] = ()
    seed: tuple[int, ...] = ()


def channels(count: int, seed: int, leave_out: Collection[str] = ()) -> Iterator[tuple[int, Channel]]:
    """So many, numbered, less those that use a family in `leave_out`. So the others stay as they were."""
    from kwfast.augmentation.families import FAMILIES  # SciPy is slow to import, and `verify` has no use for it

    rng, families = np.random.default_rng(seed), list(FAMILIES)
    for number in range(count):
        first = families[number % len(families)]
        others = rng.permutation([name for name in families if name != first]).tolist()
        chain = (first, *others[: rng.choice(list(_CHAIN_LENGTHS), p=list(_CHAIN_LENGTHS.values())) - 1])
        if set(chain).isdisjoint(leave_out):
            yield number, Channel(chain, (seed, number))
