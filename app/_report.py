"""What a run of the bufferizer reports."""

from __future__ import annotations

import gc
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from insitu.rules.cost import Cost
from insitu.rules.options import CRITERIA
from insitu.rules.schedule import Buffer

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Report:
    """`optimal` means: in the objective's first criterion, for these rules and moves."""

    strategy: str
    moves: tuple[str, ...]
    objective: tuple[str, ...]
    rules: tuple[str, ...]  # the user's rule files
    without_exemptions: tuple[str, ...]
    status: str  # optimal or feasible
    cost: Cost
    lower_bound: Mapping[str, int]  # among the plans that are best in the criteria before
    moves_chosen: Mapping[str, int]
    seconds: Mapping[str, float]
    buffers: tuple[Buffer, ...]

    def to_json(self) -> str:
        return json.dumps(self._fields(), indent=2) + "\n"

    def _fields(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "strategy": self.strategy,
            "moves": self.moves,
            "objective": self.objective,
            "rules": self.rules,
            "without_exemptions": self.without_exemptions,
            "status": self.status,
            "cost": {criterion: self.cost[criterion] for criterion in CRITERIA},
            "lower_bound": dict(self.lower_bound),
            "moves_chosen": dict(self.moves_chosen),
            "seconds": {phase: round(seconds, 4) for phase, seconds in self.seconds.items()},
            "buffers": [_buffer_fields(buffer) for buffer in self.buffers],
        }


def _buffer_fields(buffer: Buffer) -> dict[str, Any]:
    return {
        "function": buffer.function,
        "location": str(buffer.location),
        "size": buffer.size,
        "lifetime": [buffer.first_step, buffer.last_step],
        "last_use": str(buffer.last_use),
        "allocation": buffer.allocation,
        "offset": buffer.offset,
    }


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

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
