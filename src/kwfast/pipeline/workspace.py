"""The folder that a job works in: its lock, its caches, and the sides that it had to skip."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from kwfast.errors import InputError, KwfastError
from kwfast.formats.atomic import UNFINISHED
from kwfast.formats.text import PathLike
from kwfast.pipeline.workers import Workers, working
from kwfast.store.cache import Cache
from kwfast.store.records import identity

Record = TypeVar("Record")


@dataclass(frozen=True)
class Workspace:
    folder: Path
    workers: Workers
    skip_bad: bool
    skipped: dict[str, str] = field(default_factory=dict)  # why each side could not be used
    stages_used: set[str] = field(default_factory=set)

    @property
    def store(self) -> Path:
        return self.folder / "store"

    @property
    def features(self) -> Cache:
        return Cache(self.folder / "cache" / "features")

    @property
    def stages(self) -> Cache:
        return Cache(self.folder / "cache" / "stages")

    def stage(self, record_type: Any, inputs: Any, compute: Callable[[], Record]) -> Record:
        """The result of a stage, computed only if no earlier run finished it with the same `inputs`."""
        self.stages_used.add(key := identity(inputs))
        return self.stages.kept(key, record_type, compute)

    def skip(self, side: str, reason: str) -> None:
        if not self.skip_bad:
            raise InputError(f"side {side!r}: {reason}")
        self.skipped[side] = reason

    def remove_tables(self, kept: set[str]) -> None:
        for table in self.store.glob("[0-9a-f]" * 32):
            if table.name not in kept:
                shutil.rmtree(table)


@contextmanager
def workspace(
    folder: PathLike | None,
    *,
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
    skip_bad: bool = False,
) -> Iterator[Workspace]:
    """Hold a folder, or a temporary one, for one job. A second job on the same folder waits its turn."""
    with ExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory(prefix="kwfast-")) if folder is None else folder).absolute()
        try:
            path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(path / ".lock")
            try:
                stack.enter_context(lock.acquire(blocking=False))
                busy = False
            except Timeout:
                busy = True
        except OSError as error:
            raise KwfastError(f"{path}: cannot be written: {error.strerror or error}") from error
        workers = stack.enter_context(working(n_threads, executor, progress))
        if busy:
            workers.say(f"Waiting for another job in {folder}")
            stack.enter_context(lock)
        for pattern in (UNFINISHED, *(f"{part}/**/{UNFINISHED}" for part in ("store", "cache", "scores"))):
            for left_by_a_kill in path.glob(pattern):
                left_by_a_kill.unlink(missing_ok=True)
        yield Workspace(path, workers, skip_bad)
