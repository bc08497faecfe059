"""A watch-list's file, which can be read and changed without its model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from kwfast.corpus.side import INPUTS, Side
from kwfast.errors import InputError
from kwfast.formats.atomic import remove_unfinished
from kwfast.scoring.enrolment import Enrolments
from kwfast.store import schema
from kwfast.store.ownership import locked
from kwfast.store.ragged import take


@schema.stored(schema.SOURCE)
class Source:
    """Where a side came from: `Side.source()` as JSON, and the digests that tell whether it is still the same."""

    place: str
    digest: str
    sha256: dict[str, str]

    @classmethod
    def of(cls, side: Side) -> Self:
        place = side.source()
        return cls(json.dumps(place), (side if place is None else Side.from_source(place)).digest(), side.sha256())

    def as_dict(self) -> dict[str, Any]:
        """What it takes to repeat a result: the inputs' hashes, and the options that chose and described the side."""
        options = {name: value for name, value in (json.loads(self.place) or {}).items() if name not in INPUTS}
        return {"sha256": self.sha256, **options}

    def side(self) -> Side:
        if (place := json.loads(self.place)) is None:
            raise InputError("a side was given in memory, not as a file")
        if (side := Side.from_source(place)).digest() != self.digest:
            raise InputError(f"{side.name} or its word times have changed since they were enrolled")
        return side


@schema.stored(schema.LIST)
class ListContents:
    """What a list's file holds. It is replaced as a whole, so a search never sees half an update."""

    model: str  # its identity
    sources: dict[str, list[Source]]  # by name, in the order of `enrolments`
    enrolments: Enrolments | None

    def without(self, names: set[str]) -> "ListContents":
        kept = {number: name for number, name in enumerate(self.sources) if name not in names}
        if len(kept) == len(self.sources):
            return self
        enrolments = take(self.enrolments, list(kept)) if kept else None
        return ListContents(self.model, {name: self.sources[name] for name in kept.values()}, enrolments)


def model_path(path: Path, identity: str) -> Path:
    """Where a list keeps its own copy of its model."""
    return path.with_name(f"{path.name}.model-{identity}.h5")


@contextmanager
def updating(path: Path) -> Iterator[None]:
    """Hold the list's lock, and clear away what a killed update left."""
    with locked(path.with_name(f"{path.name}.lock")):
        remove_unfinished(path.parent, path.name)
        yield
