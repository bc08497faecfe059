"""Measuring sides into the store, once, and reading them back a block at a time."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import groupby, takewhile
from pathlib import Path
from typing import TypeVar

from kwfast import __version__
from kwfast.errors import DamagedFileError, InputError
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.workspace import Workspace
from kwfast.store.cache import Cache
from kwfast.store.records import identity
from kwfast.store.shards import Rows, Table, write_shard
from kwfast.systems.extractors import Extractor
from kwfast.systems.heard import FACTS, Heard, measure, stacked
from kwfast.systems.listener import Listener, Recording
from kwfast.systems.parts import Parts

Result = TypeVar("Result")
Job = tuple[Item, str, list[str]]  # an item, its key, and the tables that lack it

BLOCK = 128  # sides in memory at a time, in each thread
_BLOCKS = 12
_SHARD_SIDES = 32


class Measurements:
    def __init__(self, space: Workspace, listener: Listener, extractors: dict[str, Extractor], parts: Parts) -> None:
        self.space, self.listener, self.extractors, self.parts = space, listener, extractors, parts
        self.keys: dict[Item, str] = {}
        makers = {name: (units, name in parts and parts[name].digest) for name, units in extractors.items()}
        self.tables = {
            name: Table(space.store / identity(__version__, listener.rate, maker))
            for name, maker in {FACTS: listener.settings, **makers}.items()
        }

    def ensure(self, items: Iterable[Item]) -> None:
        """Measure whatever the store lacks of these items. Bad sides end up in the workspace's `skipped`."""
        wanted = [item for item in dict.fromkeys(items) if item.id not in self.space.skipped]
        digests = {item.id: item.entry.side.digest() for item in wanted}
        self.keys |= {item: identity(item.id, digests[item.id], item.warp, item.seconds) for item in wanted}
        self._discover()
        jobs: dict[str, list[Job]] = {}
        for item in sorted(wanted, key=lambda item: (item.id, item.warp)):
            if lacking := [name for name, table in self.tables.items() if self.keys[item] not in table.places]:
                jobs.setdefault(item.id, []).append((item, self.keys[item], lacking))
        sides = list(jobs.values())
        shards = list(_shards(sides, self.space.workers.threads))
        if shards:
            self.space.workers.say(f"Measuring {len(sides):,} sides")
        folders = {name: table.folder for name, table in self.tables.items()}
        task = partial(
            _measure_shard,
            self.listener,
            self.extractors,
            self.parts,
            self.space.features,
            folders,
            self.space.skip_bad,
        )
        for failures in self.space.workers.map("Measuring", task, shards, anywhere=True):
            self.space.skipped.update(failures)
        self._discover()

    @contextmanager
    def decoding_ahead(self, items: Sequence[Item]) -> Iterator[None]:
        """Fill the cache for sides that are measured later, in the gaps that the block's serial steps leave."""
        workers, ended = self.space.workers, threading.Event()
        helps = workers.threads > 1 and workers.remote is None and self.listener.rate is not None

        def decode() -> None:
            for item in takewhile(lambda _: helps and not ended.is_set(), self.usable(items)):
                with suppress(InputError):  # measuring reports it
                    self.listener.hear(item.entry.side, item.id, self.space.features)

        with workers.meanwhile(decode):
            try:
                yield
            finally:
                ended.set()

    def _discover(self) -> None:
        for table in self.tables.values():
            for error in table.discover(remove_damaged=True):
                self.space.workers.say(f"{error}; its sides are measured again")

    def usable(self, items: Iterable[Item]) -> list[Item]:
        return [item for item in items if item.id not in self.space.skipped]

    def signature(self, names: Iterable[str], items: Iterable[Item]) -> str:
        """Changes whenever these tables' rows for these items would."""
        return identity([self.tables[name].folder.name for name in names], [self.keys[item] for item in items])

    def heard(self, items: Sequence[Item], names: Iterable[str] | None = None) -> Heard:
        keys, sides = [self.keys[item] for item in items], [item.entry.side for item in items]
        try:
            tables = {name: self.tables[name].read(keys) for name in names or self.tables}
        except DamagedFileError as error:
            Path(str(error.path)).unlink(missing_ok=True)
            raise DamagedFileError(f"{error}; it was removed, and running again remakes it") from None

        @lru_cache(maxsize=2)
        def recording(number: int) -> Recording:
            return _variant(self.listener.hear(sides[number], items[number].id, self.space.features), items[number])

        return Heard(
            tables, [side.information for side in sides], [side.recording_digest() for side in sides], recording
        )

    def blocks(
        self,
        label: str,
        function: Callable[[slice, Heard], Result],
        items: Sequence[Item],
        names: Iterable[str] | None = None,
    ) -> list[Result]:
        """`function` of each block of the items, and of where that block lies among them."""
        size = block_size(len(items))
        places = [slice(first, min(first + size, len(items))) for first in range(0, len(items), size)]
        return self.space.workers.map(label, lambda place: function(place, self.heard(items[place], names)), places)


def block_size(count: int) -> int:
    """Equal blocks, in an even number, so that two threads finish together. Results never depend on the threads.

    Each block reads all the impostors once, so a large job takes larger blocks.
    """
    most = min(max(count // _BLOCKS, BLOCK), 3 * BLOCK)
    pairs = max(math.ceil(count / (2 * most)), 1)
    return max(math.ceil(count / (2 * pairs)), 1)


def _shards(sides: list[list[Job]], threads: int) -> Iterator[list[Job]]:
    """The last shards are smaller, so that the threads finish together."""
    first = 0
    while first < len(sides):
        size = min(max((len(sides) - first) // (2 * threads), _SHARD_SIDES // 8), _SHARD_SIDES)
        yield [job for side in sides[first : first + size] for job in side]
        first += size


def _variant(recording: Recording, item: Item) -> Recording:
    return (recording if item.seconds is None else recording.shortened(item.seconds)).warped(item.warp)


def _measure_shard(
    listener: Listener,
    extractors: dict[str, Extractor],
    parts: Parts,
    features: Cache,
    folders: dict[str, Path],
    skip_bad: bool,
    jobs: list[Job],
) -> dict[str, str]:
    """Write one shard of each table. Returns why any side failed."""
    rows: dict[str, dict[str, Rows]] = {name: {} for name in folders}
    failures = {}
    for side, side_jobs in groupby(jobs, lambda job: job[0].id):
        try:
            recording = None
            for item, key, names in side_jobs:
                recording = recording or listener.hear(item.entry.side, side, features)
                variant = _variant(recording, item)
                for name in names:
                    rows[name][key] = measure(variant, extractors.get(name), parts)
        except InputError as error:
            if not skip_bad:
                raise InputError(f"side {side!r}: {error}") from None
            failures[side] = str(error)
    for name, found in rows.items():
        if found:
            write_shard(folders[name], list(found), stacked(list(found.values())))
    return failures
