"""One job over a corpus: its checked sides, its folder and caches, its workers, and the sides that it had to skip."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, TypeVar

from kwfast.corpus.checks import checked_corpus
from kwfast.corpus.corpus import Corpus, Entry
from kwfast.errors import InputError
from kwfast.formats.forks import check_usable_after_fork
from kwfast.formats.text import PathLike
from kwfast.pipeline.folder import WorkFolder
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.workers import Workers, working
from kwfast.store.records import identity

CorpusLike = Corpus | PathLike
Result = TypeVar("Result")
Member = TypeVar("Member", Entry, Item)


class JobOptions(TypedDict, total=False):
    """The keywords that every job takes; `kwfast.train` explains them."""

    n_threads: int | None
    executor: Executor | None
    skip_bad: bool
    progress: bool


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    folder: WorkFolder
    workers: Workers
    skip_bad: bool
    skipped: dict[str, str]  # why each side could not be used
    keeps_stages: bool
    stages_used: set[str] = field(default_factory=set)

    def usable(self, sides: Iterable[Member]) -> list[Member]:
        return [side for side in sides if side.id not in self.skipped]

    def select(self, *sets: str) -> list[Entry]:
        return self.usable(entry for name in sets for entry in self.corpus.select(name))

    def skip(self, side: str, reason: str) -> None:
        if not self.skip_bad:
            raise InputError(f"side {side!r}: {reason}") from None
        self.skipped[side] = reason

    def map_ids(self, label: str, function: Callable[[str], Result], ids: Sequence[str]) -> list[Result]:
        """`function` of each side's id, in parallel. A side that is bad input is skipped."""

        def attempt(id: str) -> list[Result]:
            try:
                return [] if id in self.skipped else [function(id)]
            except InputError as error:
                self.skip(id, str(error))
                return []

        return [result for results in self.workers.map(label, attempt, ids) for result in results]

    def stage(self, record_type: Any, inputs: Any, compute: Callable[[], Result]) -> Result:
        """The result of a stage, computed only if no earlier job finished it with the same `inputs`."""
        if not self.keeps_stages:
            return compute()
        self.stages_used.add(key := identity(inputs))
        return self.folder.stages.kept(key, record_type, compute)


@contextmanager
def start_job(
    corpus: CorpusLike,
    folder: PathLike | None,
    *,
    n_threads: int | None = None,
    executor: Executor | None = None,
    skip_bad: bool = False,
    progress: bool = False,
) -> Iterator[Job]:
    """Check a corpus and hold a folder, or a temporary one. A second job on the same folder waits its turn."""
    check_usable_after_fork()
    checked, skipped = checked_corpus(corpus, skip_bad=skip_bad)
    with ExitStack() as stack:
        path = stack.enter_context(TemporaryDirectory(prefix="kwfast-")) if folder is None else folder
        work = WorkFolder(Path(path).absolute())
        workers = stack.enter_context(working(n_threads, executor, progress, work.stages.folder))
        stack.enter_context(work.held(lambda: workers.say(f"Waiting for another job in {folder}")))
        yield Job(checked, work, workers, skip_bad, skipped, keeps_stages=folder is not None)
