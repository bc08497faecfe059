"""The folder that a job works in: its lock, its caches, and the sides that it had to skip."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from kwfast.errors import InputError
from kwfast.formats.atomic import UNFINISHED, remove_unfinished
from kwfast.formats.text import PathLike
from kwfast.pipeline.workers import Workers, working
from kwfast.store.cache import Cache
from kwfast.store.files import locked
from kwfast.store.records import identity

Record = TypeVar("Record")


@dataclass(frozen=True)
class Workspace:
    folder: Path
    workers: Workers
    skip_bad: bool
    skipped: dict[str, str] = field(default_factory=dict)  # why each side could not be used
    stages_used: set[str] = field(default_factory=set)
    keeps_stages: bool = True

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
        if not self.keeps_stages:
            return compute()
        self.stages_used.add(key := identity(inputs))
        return self.stages.kept(key, record_type, compute)

    def skip(self, side: str, reason: str) -> None:
        if not self.skip_bad:
            raise InputError(f"side {side!r}: {reason}")
        self.skipped[side] = reason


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
        workers = stack.enter_context(working(n_threads, executor, progress))
        stack.enter_context(locked(path / ".lock", lambda: workers.say(f"Waiting for another job in {folder}")))
        for name in ("model.h5", "metrics.json", "report.html", "skipped.tsv"):  # a watch-list here has its own lock
            remove_unfinished(path / name)
        for part in ("store", "cache", "scores", "fusions"):
            for left_by_a_kill in path.glob(f"{part}/**/{UNFINISHED}"):
                left_by_a_kill.unlink(missing_ok=True)
        yield Workspace(path, workers, skip_bad, keeps_stages=folder is not None)
