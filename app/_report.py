"""What a run of the bufferizer reports."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from insitu.ir import Location
from insitu.rules.cost import COST_MODEL, Cost
from insitu.rules.fast_memory import FastBuffer, FastMemory
from insitu.rules.options import CRITERIA
from insitu.rules.schedule import Buffer

FORMAT_VERSION = 1  # stays while keys are only added
_LISTS = "moves", "objective", "rules", "without_exemptions", "restrictions"
_FAST = "space", "capacity", "held", "traffic", "total_traffic"


@dataclass(frozen=True, kw_only=True)
class Report:
    """`optimal` means: in the objective's first criterion, for these rules and moves."""

    strategy: str
    moves: tuple[str, ...]
    allow: tuple[str, ...] = ()
    objective: tuple[str, ...]
    rules: tuple[str, ...]  # the user's rule files
    without_exemptions: tuple[str, ...]
    restrictions: tuple[str, ...] = ()  # an experiment's pins and forbidden copies
    status: str  # optimal or feasible
    proved: tuple[str, ...] = ()  # the criteria, from the first on, in which no plan is better
    cut_short_by: str | None = None  # time-limit or interrupt
    cost_model: int = COST_MODEL  # says what `moved` counts
    cost: Cost
    source_work: int | None = None  # None in a report that has no `work`
    lower_bound: Mapping[str, float]  # of all plans
    # Of the plans that are best in the objective's earlier criteria.
    lower_bound_among_ties: Mapping[str, float] = field(default_factory=dict)
    least_peak_without_trades: int | None = None  # given where trades leave no other bound
    moves_chosen: Mapping[str, int]
    seconds: Mapping[str, float]
    buffers: tuple[Buffer, ...]
    fast_memory: FastMemory | None = None
    insitu_version: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # all of them, defaults included

    @property
    def work_ratio(self) -> float | None:
        """The output's work to the source's. None if only the source's is zero, or is not known."""
        if self.source_work:
            return self.cost.work / self.source_work
        return 1.0 if self.source_work == self.cost.work else None

    def to_json(self) -> str:
        return json.dumps(self._fields(), indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Report:
        """Reads what `to_json` or `--report` wrote. Raises ValueError if the text is not that."""
        try:
            given = json.loads(text)
            if given["version"] != FORMAT_VERSION:
                version = f"version {given['version']!r}, and this insitu reads {FORMAT_VERSION}"
                raise ValueError(f"it has {version}")
            return cls(
                strategy=given["strategy"],
                **{name: tuple(given[name]) for name in _LISTS},
                status=given["status"],
                allow=tuple(given.get("allow", ())),
                proved=tuple(given.get("proved", _first_if_optimal(given))),
                cut_short_by=given.get("cut_short_by"),
                cost_model=given.get("cost_model", 1),
                insitu_version=given.get("insitu_version"),
                options=dict(given.get("options", {})),
                cost=Cost.from_fields(given["cost"]),
                source_work=given.get("source_work"),
                lower_bound=dict(given["lower_bound"]),
                lower_bound_among_ties=dict(given.get("lower_bound_among_ties", {})),
                least_peak_without_trades=given.get("least_peak_without_trades"),
                moves_chosen=dict(given["moves_chosen"]),
                seconds=dict(given["seconds"]),
                buffers=tuple(map(_buffer, given["buffers"])),
                fast_memory=_fast_memory(given.get("fast_memory")),
            )
        except KeyError as error:
            raise ValueError(f"cannot read the report: it has no {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"cannot read the report: {error}") from None

    def _fields(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "insitu_version": self.insitu_version,
            "strategy": self.strategy,
            "moves": self.moves,
            "allow": self.allow,
            "objective": self.objective,
            "rules": self.rules,
            "without_exemptions": self.without_exemptions,
            "restrictions": self.restrictions,
            "status": self.status,
            "proved": self.proved,
            "cut_short_by": self.cut_short_by,
            "cost_model": self.cost_model,
            "cost": {criterion: self.cost[criterion] for criterion in CRITERIA},
            "source_work": self.source_work,
            "work_ratio": self.work_ratio,
            "lower_bound": dict(self.lower_bound),
            "lower_bound_among_ties": dict(self.lower_bound_among_ties),
            "least_peak_without_trades": self.least_peak_without_trades,
            "moves_chosen": dict(self.moves_chosen),
            "seconds": {phase: round(seconds, 4) for phase, seconds in self.seconds.items()},
            "options": dict(self.options),
            "buffers": [_buffer_fields(buffer) for buffer in self.buffers],
            "fast_memory": self.fast_memory and _fast_memory_fields(self.fast_memory),
        }


def _first_if_optimal(given: dict[str, Any]) -> list[str]:
    return list(given["objective"][:1]) if given["status"] == "optimal" else []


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


def _buffer(given: dict[str, Any]) -> Buffer:
    first_step, last_step = given["lifetime"]
    return Buffer(
        function=given["function"],
        location=_location(given["location"]),
        size=given["size"],
        first_step=first_step,
        last_step=last_step,
        last_use=_location(given["last_use"]),
        allocation=given["allocation"],
        offset=given["offset"],
    )


def _fast_memory_fields(fast: FastMemory) -> dict[str, Any]:
    buffers = [
        {"locations": list(map(str, each.locations)), "size": each.size, "traffic": each.traffic}
        for each in fast.buffers
    ]
    return {name: getattr(fast, name) for name in _FAST} | {"share": fast.share, "buffers": buffers}


def _fast_memory(given: dict[str, Any] | None) -> FastMemory | None:
    if given is None:
        return None
    buffers = tuple(
        FastBuffer(tuple(map(_location, each["locations"])), each["size"], each["traffic"])
        for each in given["buffers"]
    )
    return FastMemory(**{name: given[name] for name in _FAST}, buffers=buffers)


def _location(text: str) -> Location:
    file, line, column = text.rsplit(":", 2)
    return Location(file, int(line), int(column))
