"""Mapping a function over drawn programs, in this process or in sandboxes."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from insitu import _sandbox
from insitu._tool import Misuse
from insitu.ir import InputError

T = TypeVar("T")
R = TypeVar("R")
_ITEMS_PER_JOB = 64


@contextmanager
def mapping(
    function: Callable[[T], R], jobs: int, died: Callable[[str], R]
) -> Iterator[Callable[[Sequence[T]], Iterator[R]]]:
    """`died` gives the result for an item that takes its process down, from the cause."""
    run = uuid.uuid4().hex

    def sandboxed(item: T) -> R:
        try:
            (result,) = _sandbox.stream(run, math.inf, partial(_attempt, function, item))
        except _sandbox.Died as death:
            return died(death.message)
        if isinstance(result, InputError | Misuse):
            raise result
        return result

    def each(items: Sequence[T]) -> Iterator[R]:
        # One lot at a time, so that a caller who pauses to shrink finds the workers free.
        size = _ITEMS_PER_JOB * jobs
        for start in range(0, len(items), size):
            yield from list(threads.map(sandboxed, items[start : start + size]))

    with ThreadPoolExecutor(jobs) as threads:
        try:
            yield each if jobs > 1 else partial(map, function)
        finally:
            _sandbox.end(run)


def _attempt(function: Callable[[T], R], item: T) -> Iterator[R | InputError | Misuse]:
    try:
        yield function(item)
    except (InputError, Misuse) as error:
        yield error
