"""Polars' threads do not survive a fork, and a child that waits for them hangs."""

import multiprocessing
import os
import threading

import polars as pl

from kwfast.errors import KwfastError

_IMPORTED_BY = os.getpid()
_PATIENCE = 2.0  # seconds, for a query that takes a millisecond


def check_usable_after_fork() -> None:
    """Refuse a child process in which Polars does not answer. One whose parent never used Polars works."""
    if os.getpid() != _IMPORTED_BY or multiprocessing.parent_process():
        probe = threading.Thread(target=pl.LazyFrame({"key": [0, 1]}).group_by("key").len().collect, daemon=True)
        probe.start()
        probe.join(_PATIENCE)
        if probe.is_alive():
            raise KwfastError(
                "a job cannot run in a process that was forked after its parent read a table; "
                'start it with multiprocessing.get_context("spawn")'
            )
