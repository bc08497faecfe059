"""Where work runs: this process's threads, and any executor that the user brings, such as Dask's."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before threadpoolctl looks)
from rich.console import Console
from rich.progress import Progress
from threadpoolctl import ThreadpoolController

from kwfast.acoustic.threads import thread_count
from kwfast.errors import KwfastError, printable

Task = TypeVar("Task")
Result = TypeVar("Result")

_log = logging.getLogger(__name__)
_counting, _jobs, _host_limits = threading.Lock(), set[object](), ExitStack()


@dataclass(frozen=True)
class Workers:
    threads: int
    local: Executor
    remote: Executor | None
    console: Console
    blas: ThreadpoolController

    def say(self, message: str) -> None:
        _log.info("%s", printable(message))
        self.console.print(printable(message), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def silenced(self) -> "Workers":
        return replace(self, console=Console(quiet=True))

    def map(
        self, label: str, function: Callable[[Task], Result], tasks: Sequence[Task], *, anywhere: bool = False
    ) -> list[Result]:
        """The results, in order. Tasks that may run `anywhere` must pickle, and find the same files there."""
        if not tasks:
            return []
        executor = self.remote if anywhere and self.remote else self.local
        bar = Progress(console=self.console, transient=True, disable=not self.console.is_terminal)
        with self.blas.limit(limits=1), bar:
            futures = [executor.submit(function, task) for task in tasks]
            try:
                return [future.result() for future in bar.track(futures, description=label)]
            finally:
                for future in futures:
                    future.cancel()

    @contextmanager
    def meanwhile(self, function: Callable[[], Result]) -> Iterator[Future[Result]]:
        """Call a function on a spare thread while the block runs; with one thread, before it."""
        with ThreadPoolExecutor(1) as spare:
            future = spare.submit(function)
            if self.threads == 1:
                future.result()
            yield future
            future.result()

    def large_products(self) -> AbstractContextManager[object]:
        """Give BLAS every thread. Elsewhere it has one: on small products its threads only spin."""
        return self.blas.limit(limits=self.threads)

    def delegate(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function on the user's executor, if there is one, from inside a local task."""
        return function(*arguments) if self.remote is None else self.remote.submit(function, *arguments).result()


@contextmanager
def working(n_threads: int | None, executor: Executor | None, progress: bool) -> Iterator[Workers]:
    """BLAS has one number of threads for the whole process, so the last of overlapping jobs restores the host's."""
    threads, blas, job = thread_count(n_threads), ThreadpoolController().select(user_api="blas"), object()
    with _counting:
        if not _jobs:
            _host_limits.enter_context(blas.limit(limits=1))
        _jobs.add(job)
    try:
        with ThreadPoolExecutor(threads) as local:
            yield Workers(threads, local, executor, Console(stderr=True, quiet=not progress), blas)
    finally:
        with _counting:
            _jobs.remove(job)
            if not _jobs:
                _host_limits.close()


@contextmanager
def dask_executor(scheduler: str | None) -> Iterator[Executor | None]:
    """An executor on the Dask scheduler at this address; None without one."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise KwfastError("--scheduler needs Dask: install kwfast with its dask extra") from None
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as error:
        raise KwfastError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
