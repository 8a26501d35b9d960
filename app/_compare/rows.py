"""What one strategy or tool made of one program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from insitu.rules.cost import COST_MODEL, Cost


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One strategy or tool on one program."""

    program: str
    strategy: str  # the name of a strategy, of a contender or of a part of the gap
    series: str = "strategies"  # or `moves`, `trade-off`, `work-trade-off` or `parts`
    moves: tuple[str, ...] = ()  # empty for another tool
    memory_limit: int | None = None
    status: str  # optimal, feasible, measured (another tool's output), failed, crashed or timeout
    cost: Cost | None = None  # of the output once its buffers are freed
    optimum: float | None = None  # what `optimal` costs in the first criterion, with the same moves
    ratio: float | None = None  # to that: infinite if only the optimum is zero
    seconds: float = 0.0
    message: str = ""
    verdict: str = "unchecked"  # or proved, verified, wrong or undecided
    insitu_version: str | None = None  # that made it, unless that was a release which did not say
    allow: tuple[str, ...] = ()
    pipeline: str = ""  # how the output was made, where the name does not say
    shared_seconds: float | None = None  # of `seconds`, in posing the problem for all strategies
    search_seconds: float | None = None  # and in choosing the plan
    output: str | None = None  # the file that holds it, if outputs are kept
    cost_model: int = COST_MODEL  # says what `moved` counts
    # What each of the user's cost functions makes of the output. None where one has failed.
    prices: Mapping[str, float | None] = field(default_factory=dict, hash=False)

    def counted(self, criterion: str) -> float | None:
        """What it adds to a summary. A wrong output adds nothing."""
        return self.cost[criterion] if self.cost and self.verdict != "wrong" else None
