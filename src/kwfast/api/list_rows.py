"""Between speakers and their rows in a watch-list's file."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kwfast.api.model import Model
from kwfast.api.sources import Source, kept_copy
from kwfast.corpus.side import Side
from kwfast.errors import InputError
from kwfast.scoring.enrolment import Enrolments, trained
from kwfast.scoring.summaries import as_records, summaries
from kwfast.scoring.voiceprints import compact_voiceprint, restored
from kwfast.store.blobs import from_blob, to_blob
from kwfast.store.list_tables import Row
from kwfast.store.ragged import join, take
from kwfast.store.schema import from_tree, to_tree

_BATCH = 32  # speakers trained at a time


def enrolled_rows(
    model: Model, speakers: Mapping[str, list[Side]], earlier: Mapping[str, Row], *, keep_audio: bool
) -> Iterator[Row]:
    """For these speakers' sides, with those in any `earlier` row of theirs."""
    names = list(speakers)
    for first in range(0, len(names), _BATCH):
        batch = [_untrained(model, n, speakers[n], earlier.get(n), keep_audio) for n in names[first : first + _BATCH]]
        enrolments = trained(model, join([speaker for _, speaker in batch]))
        for number, (row, _) in enumerate(batch):
            yield with_speaker(row, model, take(enrolments, [number]))


def enrolled_again(model: Model, row: Row) -> Row:
    return with_speaker(row, model, trained(model, _spoken(row.name, model.untrained_speaker(sides_of(row)))))


def recalibrated_rows(model: Model, rows: Sequence[Row]) -> Iterator[Row]:
    """For a model that takes the same voiceprints."""
    records = summaries(model, speakers_of(model, rows, trainable=False))
    return (row._replace(summary=record.tobytes()) for row, record in zip(rows, records, strict=True))


def with_speaker(row: Row, model: Model, speaker: Enrolments) -> Row:
    return row._replace(summary=summaries(model, speaker).tobytes(), voiceprint=compact_voiceprint(model, speaker))


def speakers_of(model: Model, rows: Sequence[Row], *, trainable: bool = True) -> Enrolments:
    records = [as_records(model, row.summary)[0] if row.summary else None for row in rows]
    return restored(model, [row.voiceprint for row in rows], records, trainable=trainable)


def sources_blob(sources: list[Source]) -> bytes:
    return to_blob(to_tree(sources))


def sources_of(row: Row) -> list[Source]:
    return from_tree(from_blob(row.sources), list[Source], np.asarray)


def sides_of(row: Row) -> list[Side]:
    """From their kept audio, or else from their files."""
    kept = from_blob(row.audio) if row.audio else {}
    return [Side.from_source(kept[each.digest]) if each.digest in kept else each.side() for each in sources_of(row)]


def _untrained(model: Model, name: str, sides: list[Side], row: Row | None, keep_audio: bool) -> tuple[Row, Enrolments]:
    sources, kept = sources_of(row) if row else [], from_blob(row.audio) if row and row.audio else {}
    known, given = speakers_of(model, [row]).untrained() if row else None, [(side, Source.of(side)) for side in sides]
    new = [(side, source) for side, source in given if all(source.digest != each.digest for each in sources)]
    speaker = known if known and not new else model.untrained_speaker([side for side, _ in new], known)
    kept |= {source.digest: kept_copy(side) for side, source in given if keep_audio}
    sources += [source for _, source in new]
    return Row(name, sources=sources_blob(sources), audio=to_blob(kept) if kept else b""), _spoken(name, speaker)


def _spoken(name: str, speaker: Enrolments) -> Enrolments:
    if not speaker.quality["seconds"].values.any():
        raise InputError(f"no speech was found in the recordings of {name!r}")
    return speaker
