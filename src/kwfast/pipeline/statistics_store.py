"""Extracting the statistics of sides into the store, once, and reading them back a block at a time."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from kwfast import __version__
from kwfast.errors import InputError
from kwfast.extractors.base import Extractor
from kwfast.extractors.front_ends import FrontEnds
from kwfast.extractors.statistics import QUALITY, Statistics, extract, stacked
from kwfast.extractors.utterance import Utterance
from kwfast.pipeline.job import Job
from kwfast.pipeline.sampling import Item, utterances_of
from kwfast.store.cache import Cache
from kwfast.store.records import identity
from kwfast.store.shards import Rows, Table, write_shard

Result = TypeVar("Result")
Task = list[tuple[Item, str, list[str]]]  # for one side: each item, its key, and the tables that lack it

BLOCK = 128  # sides in memory at a time, in each thread
_BLOCKS = 12
_SHARD_SIDES = 32


class StatisticsStore:
    def __init__(self, job: Job, front_ends: FrontEnds, extractors: dict[str, Extractor]) -> None:
        self.job, self.front_ends, self.extractors = job, front_ends, extractors
        self.keys: dict[Item, str] = {}
        makers = {name: (extractor, extractor.part_digest) for name, extractor in extractors.items()}
        common = __version__, front_ends.rate, front_ends.masking, front_ends.wording
        self.tables = {
            name: Table(job.folder.store / identity(common, maker))
            for name, maker in {QUALITY: front_ends.settings, **makers}.items()
        }

    def ensure(self, items: Iterable[Item]) -> None:
        """Extract whatever the store lacks of these items. Bad sides end up in the job's `skipped`."""
        job, wanted = self.job, self.job.usable(dict.fromkeys(items))
        digests = {item.id: item.entry.side.digest() for item in wanted}
        self.keys |= {item: identity(item.id, digests[item.id], *item.variant) for item in wanted}
        self._discover()
        tasks: dict[str, Task] = {}
        for item in sorted(wanted, key=lambda item: (item.id, bool(item.channel), item.warp)):
            if lacking := [name for name, table in self.tables.items() if self.keys[item] not in table.places]:
                tasks.setdefault(item.id, []).append((item, self.keys[item], lacking))
        if tasks:
            job.workers.say(f"Extracting the statistics of {len(tasks):,} sides")
        folders = {name: table.folder for name, table in self.tables.items()}
        write = partial(_write_shards, self.front_ends, self.extractors, job.folder.features, folders, job.skip_bad)
        shards = list(_shards(list(tasks.values()), job.workers.threads))
        for failures in job.workers.map("Extracting", write, shards, anywhere=True):
            job.skipped.update(failures)
        self._discover()

    def _discover(self) -> None:
        for table in self.tables.values():
            table.discover()

    @contextmanager
    def decoding_ahead(self, items: Sequence[Item]) -> Iterator[None]:
        """Fill the cache for sides that are needed later, while the block's serial steps leave a core idle."""
        workers, ended = self.job.workers, threading.Event()
        helps = workers.threads > 1 and workers.remote is None and self.front_ends.rate is not None

        def decode() -> None:
            for item in takewhile(lambda _: helps and not ended.is_set(), self.job.usable(items)):
                with suppress(InputError):  # `ensure` reports it
                    self.utterance(item)

        with workers.meanwhile(decode):
            try:
                yield
            finally:
                ended.set()

    def signature(self, names: Iterable[str], items: Iterable[Item]) -> str:
        """Changes whenever these tables' rows for these items would."""
        return identity([self.tables[name].folder.name for name in names], [self.keys[item] for item in items])

    def utterance(self, item: Item) -> Utterance:
        whole = self.front_ends.utterance(item.entry.side, item.id, self.job.folder.features)
        return next(utterances_of(self.front_ends, whole, [item]))

    def read(self, items: Sequence[Item], names: Iterable[str] | None = None) -> Statistics:
        keys, sides = [self.keys[item] for item in items], [item.entry.side for item in items]
        return Statistics(
            self.extractors,
            {name: self.tables[name].read(keys) for name in names or self.tables},
            [side.information for side in sides],
            [side.recording_digest() for side in sides],
            lambda number: self.utterance(items[number]),
        )

    def blocks(
        self,
        label: str,
        function: Callable[[slice, Statistics], Result],
        items: Sequence[Item],
        names: Iterable[str] | None = None,
    ) -> list[Result]:
        """`function` of where each block lies among the items, and of its statistics."""
        size = block_size(len(items))
        places = [slice(first, min(first + size, len(items))) for first in range(0, len(items), size)]
        return self.job.workers.map(label, lambda place: function(place, self.read(items[place], names)), places)


def block_size(count: int) -> int:
    """Equal blocks, in an even number, so that two threads finish together. Results never depend on the threads.

    Each block reads all the impostors once, so a large job takes larger blocks.
    """
    most = min(max(count // _BLOCKS, BLOCK), 3 * BLOCK)
    pairs = max(math.ceil(count / (2 * most)), 1)
    return max(math.ceil(count / (2 * pairs)), 1)


def _shards(tasks: list[Task], threads: int) -> Iterator[list[Task]]:
    """The last shards are smaller, so that the threads finish together."""
    first = 0
    while first < len(tasks):
        size = min(max((len(tasks) - first) // (2 * threads), _SHARD_SIDES // 8), _SHARD_SIDES)
        yield tasks[first : first + size]
        first += size


def _write_shards(
    front_ends: FrontEnds,
    extractors: dict[str, Extractor],
    features: Cache,
    folders: dict[str, Path],
    skip_bad: bool,
    tasks: list[Task],
) -> dict[str, str]:
    """Write one shard of each table. Returns why any side failed."""
    tables: dict[str, dict[str, Rows]] = {name: {} for name in folders}
    failures = {}
    for task in tasks:
        id, side = task[0][0].id, task[0][0].entry.side
        try:
            whole = front_ends.utterance(side, id, features)
            utterances = utterances_of(front_ends, whole, [item for item, _, _ in task])
            for (_, key, names), utterance in zip(task, utterances, strict=True):
                for name in names:
                    tables[name][key] = extract(utterance, extractors, name)
        except InputError as error:
            if not skip_bad:
                raise InputError(f"side {id!r}: {error}") from None
            failures[id] = str(error)
    for name, rows in tables.items():
        if rows:
            write_shard(folders[name], list(rows), stacked(list(rows.values())))
    return failures
