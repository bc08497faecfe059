"""The user's own sources of vectors: a function of a side, or an .npz file with a vector for each side id."""

import secrets
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kwfast.corpus.side import Side
from kwfast.errors import InputError, suggestion
from kwfast.formats.text import PathLike, file_status
from kwfast.recipes.settings import Recipe
from kwfast.store.records import identity

Given = Mapping[str, Callable[[Side], ArrayLike | None] | PathLike]

_MOST_BYTES = 2**33


@dataclass(frozen=True)
class Part:
    source: Callable[[Side], ArrayLike | None] | dict[str, np.ndarray]
    digest: str  # changes when its vectors may have

    def vector(self, side: Side, id: str, size: int | None = None) -> np.ndarray | None:
        if isinstance(self.source, dict):
            given: ArrayLike | None = self.source.get(id or side.information.get("id", ""))
        else:
            given = self.source(side)
        if given is None:
            return None
        vector = np.asarray(given, np.float32)
        if vector.ndim != 1 or size not in (None, len(vector)) or not vector.size or not np.isfinite(vector).all():
            wanted = f"a row of {size or 'some'} finite numbers"
            raise InputError(f"the external vector of {side.name} has the shape {vector.shape}, not {wanted}")
        return vector


Parts = Mapping[str, Part]


def gather_parts(recipe: Recipe, given: Given | None) -> dict[str, Part]:
    """The part behind each of the recipe's external units, where it is given or the recipe names its file."""
    external = {name: units.file for name, units in recipe.units.items() if units.kind == "external"}
    parts = {}
    for name, source in {**external, **(given or {})}.items():
        if name not in external:
            raise InputError(f"the recipe has no external units called {name!r}{suggestion(name, external)}")
        if callable(source):
            parts[name] = Part(source, getattr(source, "digest", None) or secrets.token_hex(16))
        elif source is not None:
            parts[name] = Part(vectors := _read_vectors(source), identity(vectors))
    return parts


def part_named(parts: Parts, name: str) -> Part:
    if name not in parts:
        raise InputError(f"the units {name!r} are external: give parts={{{name!r}: a function or an .npz file}}")
    return parts[name]


def _read_vectors(path: PathLike) -> dict[str, np.ndarray]:
    """Either an array for each side id, or `sides` (n,) and `vectors` (n, D)."""
    file_status(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {_MOST_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as file:
            named = zip(file["sides"], file["vectors"], strict=True) if "vectors" in file else file.items()
            return {str(side): np.asarray(vector, np.float32) for side, vector in named}
    except (OSError, ValueError, KeyError, TypeError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"is not an .npz file of vectors: {error}", path) from None
