"""Where an enrolled side came from, and the copy of it that a watch-list may keep."""

import json
from typing import Any, Self

from kwfast.corpus.side import INPUTS, Side
from kwfast.errors import InputError
from kwfast.formats.transcript import EVERYBODY
from kwfast.store import schema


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
            raise InputError("a side was given in memory, not as a file, and without `keep_audio`")
        if (side := Side.from_source(place)).digest() != self.digest:
            raise InputError(f"{side.name} or its word times have changed since they were enrolled")
        return side


def kept_copy(side: Side) -> dict[str, Any]:
    """What `Side.from_source` needs to make the side again without its files. It holds only its channel and excerpt."""
    copy: dict[str, Any] = {"information": {**side.information}}
    if side.has_audio:
        copy["audio"], copy["rate"] = side.read_audio()
    if side.has_features:
        copy["features"] = side.read_features()
    if side.has_lattice:
        copy["lattice"] = str(side.lattice_path)
    if side.has_text:
        copy["text"] = side.read_text()
    if (words := side.read_words(side.duration())) is not None:
        copy["words"] = list(zip(map(str, words.text), words.start.tolist(), words.end.tolist(), strict=True))
    if (spans := side.kept_spans()) is not None:
        copy["segments"] = spans.tolist()
    if side.talker:
        copy["talker"] = side.found_talker or EVERYBODY
    return copy
