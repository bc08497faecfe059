"""Where work runs: this process's threads, and any executor that the user brings, such as Dask's."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, finalize

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before threadpoolctl looks)
from rich.console import Console
from rich.progress import Progress
from threadpoolctl import ThreadpoolController

from kwfast.acoustic.threads import thread_count
from kwfast.errors import KwfastError, printable
from kwfast.formats.atomic import aside

Task = TypeVar("Task")
Result = TypeVar("Result")

_log = logging.getLogger(__name__)
_counting, _jobs, _host_limits = threading.Lock(), set[object](), ExitStack()


@dataclass(frozen=True)
class Parcel:
    """A value that travels without its arrays. Those lie in files, which each worker maps into its memory."""

    outline: bytes
    arrays: list[Path]

    def open(self) -> Any:
        return pickle.loads(self.outline, buffers=[np.memmap(path, mode="r") for path in self.arrays])


class Depot:
    """Makes one parcel of each value, in a folder that the workers see. Its files last while the value does."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._parcels: WeakKeyDictionary[Any, Parcel] = WeakKeyDictionary()
        self._removals: list[Callable[[], object]] = []

    def parcel(self, value: Any) -> Parcel:
        with self._lock:
            if value not in self._parcels:
                buffers, paths = list[pickle.PickleBuffer](), list[Path]()
                outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
                with ExitStack() as files:
                    for buffer in buffers:
                        paths.append(files.enter_context(aside(self._folder / "parcel", private=True)))
                        paths[-1].write_bytes(buffer.raw())
                    self._removals.append(finalize(value, files.pop_all().close))
                self._parcels[value] = Parcel(outline, paths)
            return self._parcels[value]

    def close(self) -> None:
        for remove in self._removals:
            remove()


def _call_on_parcel(function: Callable[..., Result], parcel: Parcel, *arguments: Any) -> Result:
    return function(parcel.open(), *arguments)


@dataclass(frozen=True)
class Workers:
    threads: int
    local: Executor
    remote: Executor | None
    console: Console
    blas: ThreadpoolController
    depot: Depot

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

    def delegate(self, function: Callable[..., Result], shared: Any, *arguments: Any) -> Result:
        """Call a function on the user's executor, if there is one, from inside a local task.

        Its first argument, `shared`, is large, never changes and serves many calls, so it goes as a parcel.
        """
        if self.remote is None:
            return function(shared, *arguments)
        return self.remote.submit(_call_on_parcel, function, self.depot.parcel(shared), *arguments).result()


@contextmanager
def working(n_threads: int | None, executor: Executor | None, progress: bool, folder: Path) -> Iterator[Workers]:
    """The executor's workers must see `folder`.

    BLAS has one number of threads for the whole process, so the last of overlapping jobs restores the host's.
    """
    threads, blas, job = thread_count(n_threads), ThreadpoolController().select(user_api="blas"), object()
    with _counting:
        if not _jobs:
            _host_limits.enter_context(blas.limit(limits=1))
        _jobs.add(job)
    try:
        with closing(Depot(folder)) as depot, ThreadPoolExecutor(threads) as local:
            yield Workers(threads, local, executor, Console(stderr=True, quiet=not progress), blas, depot)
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
