"""Reading the statistics that a run stored."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from kwfast.acoustic.pool import map_means
from kwfast.errors import InputError, suggestion
from kwfast.formats.text import PathLike
from kwfast.store.index import IndexedSystem, read_index
from kwfast.store.shards import Rows, Table

_BLOCK = 256  # sides


class Store:
    """The statistics of a run's sides, read a block at a time.

    Parameters
    ----------
    folder : path
        The `store` in a run's folder.

    Examples
    --------
    >>> with Store("out/store") as store:
    ...     vectors = store.supervectors("hmm_supervector", store.sides[:100])
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self._index = read_index(self.folder)
        self._tables: dict[str, Table] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._tables.clear()  # no file is open between reads

    @property
    def model_identity(self) -> str:
        """The `identity` of the model that the statistics belong to."""
        return self._index.model

    @property
    def sides(self) -> list[str]:
        """The ids of the stored sides."""
        return [id for id, side in self._index.sides.items() if side.key]

    @property
    def systems(self) -> list[str]:
        """The names that `supervectors` takes."""
        return list(self._index.systems)

    def supervectors(self, system: str, sides: Sequence[str] | None = None) -> np.ndarray:
        """Work out a system's vectors, before any scaling.

        Parameters
        ----------
        system : str
            One of `systems`.
        sides : list of str, optional
            By default all.

        Returns
        -------
        float32 array of (sides, D)
            The MAP-adapted means, joined over the system's units and views. N-gram units give their counts, and
            external ones their vectors.
        """
        sides = self.sides if sides is None else [sides] if isinstance(sides, str) else list(sides)
        vectors = np.empty((len(sides), self._vectors(system, self.sides[:1]).shape[1]), np.float32)
        for first in range(0, len(sides), _BLOCK):
            vectors[first : first + _BLOCK] = self._vectors(system, sides[first : first + _BLOCK])
        return vectors

    def rows(self, units: str, sides: Sequence[str]) -> Rows:
        """Read what was measured of some sides, as it is stored.

        Parameters
        ----------
        units : str
            The name of a set of units in the recipe.
        sides : list of str
            Their ids.

        Returns
        -------
        dict of arrays
            Fields such as `occupancy_0` and `first_order_0`, with a row for each side.
        """
        if units not in self._index.units:
            raise InputError(f"holds no units {units!r}{suggestion(units, self._index.units)}", self.folder)
        if units not in self._tables:
            table = Table(self.folder / self._index.units[units].table)
            table.discover()
            self._tables[units] = table
        for side in sides:
            if side not in self._index.sides or not self._index.sides[side].key:
                raise InputError(f"holds no side {side!r}{suggestion(str(side), self._index.sides)}", self.folder)
            if self._index.sides[side].key not in self._tables[units].places:
                raise InputError(f"has lost the shard that held side {side!r}; run again to remake it", self.folder)
        return self._tables[units].read([self._index.sides[side].key for side in sides])

    def _vectors(self, system: str, sides: Sequence[str]) -> np.ndarray:
        if system not in self._index.systems:
            raise InputError(f"holds no system {system!r}{suggestion(system, self.systems)}", self.folder)
        views = [view.reshape(len(sides), -1) for view in self._views(self._index.systems[system], sides)]
        return views[0] if len(views) == 1 else np.concatenate(views, axis=1)

    def _views(self, system: IndexedSystem, sides: Sequence[str]) -> Iterator[np.ndarray]:
        for units in system.units:
            rows = self.rows(units, sides)
            yield from (rows[field] for field in ("counts", "vector") if field in rows)
            for view, means in enumerate(self._index.units[units].means):
                yield map_means(means, rows[f"occupancy_{view}"], rows[f"first_order_{view}"], system.tau)
