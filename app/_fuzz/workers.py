"""Mapping a function over drawn programs, in this process or in several."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Generic, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Workers(Generic[T, R]):
    """`died` is the result for an item that takes its process down."""

    def __init__(self, function: Callable[[T], R], jobs: int, died: R) -> None:
        self._function, self._jobs, self._died = function, jobs, died
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        if error is not None and self._pool is not None:
            for process in self._pool._processes.values():  # public only from Python 3.14
                process.terminate()
        self._close()

    def __call__(self, items: Sequence[T]) -> Iterator[R]:
        if self._jobs == 1:
            yield from map(self._function, items)
            return
        done = 0
        while done < len(items):
            # One lot at a time, so that a caller who pauses to shrink finds the workers free.
            lot = items[done : done + 64 * self._jobs]
            for result in self._results(lot):
                done += 1
                yield result

    def _results(self, lot: Sequence[T]) -> list[R]:
        if self._pool is None:
            context = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(self._jobs, context, _follow_parent)
            # Start them all now: the pool hangs if it adds a worker while another is dying.
            list(self._pool.map(int, range(self._jobs)))
        try:
            return list(self._pool.map(self._function, lot))
        except BrokenProcessPool:
            self._close()
        return [self._died] if len(lot) == 1 else [self._results([item])[0] for item in lot]

    def _close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
