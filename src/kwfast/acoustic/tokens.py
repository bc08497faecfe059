"""Which frames each token covers, and which states it passes through."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kwfast.acoustic.arrays import frozen, numbers
from kwfast.errors import InputError
from kwfast.store import schema

MOST_FRAMES = 1 << 40
MOST_CELLS = 1 << 28  # frames x states in one token; its lattice then takes a gigabyte


@schema.stored(schema.TOKENS, eq=False)
class Tokens:
    """Token i is frames[starts[i]:][:lengths[i]], and passes through chains[chain_offsets[i]:chain_offsets[i + 1]].

    Tokens may overlap, leave gaps and come in any order. Results with a value for each frame list the tokens' frames
    one token after another. A token with no states, or fewer frames than states, has no path.
    """

    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    chain_offsets: NDArray[np.int64]
    chains: NDArray[np.int32]

    def __post_init__(self) -> None:
        count = len(numbers("lengths", self.lengths, ("tokens",), whole=True))
        for name, size, limit, dtype in (
            ("lengths", count, MOST_FRAMES, np.int64),
            ("starts", count, MOST_FRAMES, np.int64),
            ("chain_offsets", count + 1, MOST_FRAMES, np.int64),
            ("chains", "states", 2**31 - 1, np.int32),
        ):
            values = numbers(name, getattr(self, name), (size,), whole=True)
            if values.size and not 0 <= values.min() <= values.max() <= limit:
                raise InputError(f"{name} must lie between 0 and {limit}")
            object.__setattr__(self, name, frozen(values, dtype))
        sizes = self.chain_lengths
        if self.chain_offsets[0] or self.chain_offsets[-1] != len(self.chains) or sizes.min(initial=0) < 0:
            raise InputError(f"chain_offsets must rise from 0 to the length of chains, {len(self.chains)}")
        cells = (self.lengths - sizes + 1.0) * sizes
        if cells.max(initial=0) > MOST_CELLS:
            worst = cells.argmax()
            raise InputError(
                f"token {worst} has {self.lengths[worst]} frames and {sizes[worst]} states, and their product may "
                f"be at most {MOST_CELLS:,}; split it"
            )

    def __len__(self) -> int:
        return len(self.starts)

    @classmethod
    def one_chain(cls, starts: ArrayLike, lengths: ArrayLike, states: int) -> Self:
        """Tokens that all pass through states 0, 1, ... of one HMM."""
        starts, lengths = np.asarray(starts), np.asarray(lengths)
        chains = np.tile(np.arange(states, dtype=np.int32), lengths.size)
        return cls(starts, lengths, np.arange(lengths.size + 1) * states, chains)

    @classmethod
    def one_state(cls, starts: ArrayLike, lengths: ArrayLike) -> Self:
        """Tokens for a GMM."""
        return cls.one_chain(starts, lengths, 1)

    @classmethod
    def join(cls, parts: Sequence["Tokens"], frame_offsets: ArrayLike) -> Self:
        """The tokens of several recordings whose frames were concatenated, those of parts[i] at frame_offsets[i]."""
        offsets = np.asarray(frame_offsets, np.int64)
        if len(offsets) not in (len(parts), len(parts) + 1):  # a cumulative sum may end with the total
            raise InputError(f"{len(parts)} sets of tokens came with {len(offsets)} frame offsets")
        nothing = np.zeros(0, np.int32)
        return cls(
            np.concatenate([nothing, *(part.starts + offsets[i] for i, part in enumerate(parts))]),
            np.concatenate([nothing, *(part.lengths for part in parts)]),
            _offsets(np.concatenate([nothing, *(part.chain_lengths for part in parts)])),
            np.concatenate([nothing, *(part.chains for part in parts)]),
        )

    def take(self, chosen: NDArray[np.integer] | NDArray[np.bool_] | slice) -> Self:
        """Some of the tokens, by index, mask or slice."""
        sizes = self.chain_lengths[chosen]
        chains = self.chains[ranges(self.chain_offsets[:-1][chosen], sizes)]
        return type(self)(self.starts[chosen], self.lengths[chosen], _offsets(sizes), chains)

    @cached_property
    def chain_lengths(self) -> NDArray[np.int64]:
        return self.chain_offsets[1:] - self.chain_offsets[:-1]

    @cached_property
    def first_positions(self) -> NDArray[np.int64]:
        """Where each token begins in results with a value for each frame, and then their length."""
        return frozen(_offsets(self.lengths), np.int64)

    @cached_property
    def _extent(self) -> tuple[int, int]:
        return int((self.starts + self.lengths).max(initial=0)), int(self.chains.max(initial=-1)) + 1

    def check_fit(self, frames: int, states: int | None) -> None:
        """Refuses tokens that reach past the frames, or past the states if chains will be followed."""
        for what, needed, there in zip(("frames", "states"), self._extent, (frames, states), strict=True):
            if there is not None and needed > there:
                raise InputError(f"the tokens need {needed} {what}, and there are {there}")

    def frame_indices(self) -> NDArray[np.int64]:
        """The tokens' frames, one token after another."""
        return ranges(self.starts, self.lengths)


def ranges(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ranges with these starts and lengths, concatenated."""
    offsets = _offsets(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def _offsets(sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets
