"""Times the phases of a run, for its report. No decision rests on it."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def copy(self) -> Stopwatch:
        other = Stopwatch()
        other.seconds.update(self.seconds)
        return other

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        # A phase builds millions of lasting objects, which the collector would scan in vain.
        start, collects = time.perf_counter(), gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collects:
                gc.enable()
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
