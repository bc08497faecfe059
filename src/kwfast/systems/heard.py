"""A batch of measured sides. A run reads it from the store; `verify` makes it on the spot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kwfast.frontend.features import Analysis
from kwfast.frontend.frame_hashes import sketch
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.store.shards import Rows
from kwfast.systems.extractors import Extractor
from kwfast.systems.listener import Recording
from kwfast.systems.parts import Parts

FACTS = ""  # the table that every model has, beside one for each set of units
SKETCH = "sketch"  # its field that spares reading a side's features again, to see whether it shares any


def measure(recording: Recording, extractor: Extractor | None, parts: Parts) -> Rows:
    """One row of an extractor's table, or of the table of facts."""
    if extractor is not None:
        return extractor.measure(recording, parts)
    facts: dict[str, ArrayLike] = {
        "seconds": np.count_nonzero(recording.speech) / FRAME_RATE,
        "misfit": recording.words_refused,
    }
    if isinstance(recording.source, Analysis):
        facts |= asdict(recording.source.quality) | recording.profile
    row = {name: np.array(value, np.float32) for name, value in facts.items()}
    return row if isinstance(recording.source, Analysis) else row | {SKETCH: sketch(recording.fingerprint)}


def stacked(rows: Sequence[Rows]) -> Rows:
    return {field: np.stack([row[field] for row in rows]) for field in rows[0]}


@dataclass(frozen=True)
class Heard:
    tables: dict[str, Rows]
    information: Sequence[Mapping[str, str]]
    digests: Sequence[str]  # of each side's recording
    recording: Callable[[int], Recording]

    @classmethod
    def of(cls, recordings: Sequence[Recording], extractors: Mapping[str, Extractor], parts: Parts) -> Self:
        tables = {
            name: stacked([measure(recording, extractor, parts) for recording in recordings])
            for name, extractor in [(FACTS, None), *extractors.items()]
        }
        sides = [recording.side for recording in recordings]
        digests = [side.recording_digest() for side in sides]
        return cls(tables, [side.information for side in sides], digests, recordings.__getitem__)

    @property
    def profiles(self) -> Rows:
        """Each side's channel profiles; none for features."""
        return {name: values for name, values in self.tables[FACTS].items() if values.ndim == 2 and name != SKETCH}

    def __len__(self) -> int:
        return len(self.digests)

    def one(self, number: int) -> "Heard":
        chosen = slice(number, number + 1)
        tables = {name: {field: rows[field][chosen] for field in rows} for name, rows in self.tables.items()}
        return Heard(tables, self.information[chosen], self.digests[chosen], lambda _: self.recording(number))
