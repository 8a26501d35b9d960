"""What is asked of each program, and who takes part."""

from __future__ import annotations

import math
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from insitu.rules.options import BY_COST, STRATEGIES, Options

if TYPE_CHECKING:
    from insitu._sites import Cost, Order
    from insitu._strategy import Strategy

ONE_SHOT, ONE_SHOT_BEST = PEERS = "one-shot", "one-shot-best"
_NAMED = re.compile(r"([\w.+-]+)=((\S+)\s+(\S+).*)", re.DOTALL)


class BadRequest(ValueError):
    """The caller is at fault, whatever the programs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    options: Options
    strategies: tuple[str, ...]  # `optimal` first
    orders: Mapping[str, Order | Strategy]
    costs: Mapping[str, Cost]
    tools: Mapping[str, str]  # commands, by the names of their rows
    each_move: bool
    trade_off: bool
    parts: bool
    check: bool
    outputs: str | None  # a folder
    timeout: float
    detailed: bool = False
    trusts_mlir: bool = True  # to free another tool's output, though its passes may crash

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise BadRequest("timeout must be more than zero")
        if self.options.test_analysis_only:
            raise BadRequest("test-analysis-only gives no buffer program to compare")
        for command in self.tools.values():
            if "{}" not in command:
                raise BadRequest(f"the tool '{command}' needs {{}} where the program's file goes")
        for name, function in (*self.orders.items(), *self.costs.items()):
            if not callable(function):
                raise BadRequest(f"'{name}' must be a function, not {type(function).__name__}")
        taken = {*STRATEGIES, *PEERS}
        for name in (*self.orders, *self.costs, *self.tools):
            if not isinstance(name, str) or not name or name in taken:
                raise BadRequest(f"each row needs a name of its own, and {name!r} is none")
            taken.add(name)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.strategies, *self.orders, *self.costs, *self.tools)

    def recorded(self) -> dict[str, object]:
        """For a stored comparison. Functions go by their rows' names."""
        return {
            "strategies": list(self.strategies),
            "tools": dict(self.tools),
            "orders": list(self.orders),
            "costs": list(self.costs),
            **{name: getattr(self, name) for name in ("each_move", "trade_off", "parts", "check")},
            "timeout": self.timeout if math.isfinite(self.timeout) else None,
        }


def on_the_heap(options: Options) -> Options:
    """For an output whose buffers stay allocations of their own, as another tool's do."""
    return replace(options, arena=False, static=False, max_size=None, fast_memory=None)


def chosen_strategies(given: Sequence[str] | None, options: Options) -> tuple[str, ...]:
    known = (*STRATEGIES, *PEERS)
    if given is None:
        usual = [name for name in known if name != BY_COST]  # stored journals go by this list
        given = usual if options.strategy == "optimal" else PEERS
    given = given.split(",") if isinstance(given, str) else given
    for name in given:
        if name not in known:
            raise BadRequest(f"unknown strategy '{name}': choose from {', '.join(known)}")
    return tuple(dict.fromkeys(["optimal", options.strategy, *given]))


def named_tools(given: str | Iterable[str] | Mapping[str, str]) -> dict[str, str]:
    if isinstance(given, Mapping):
        return dict(given)
    tools: dict[str, str] = {}
    for name, command in map(_named, [given] if isinstance(given, str) else given):
        if tools.setdefault(name, command) != command:
            raise BadRequest(f"two tools are called '{name}'")
    return tools


def _named(tool: str) -> tuple[str, str]:
    """`NAME=COMMAND`, unless the shell would read it as a variable that is set for a command."""
    if not (found := _NAMED.fullmatch(tool)):
        return tool, tool
    name, command, value, following = found.groups()
    is_followed = bool(shutil.which(following) or re.match(r"\w+=", following))
    is_variable = name.isidentifier() and (
        value.startswith(("{}", "$", "'", '"'))
        or (is_followed and name.isupper())
        or ((is_followed or value.endswith(";") or following == "&&") and not shutil.which(value))
    )
    return (tool, tool) if is_variable else (name, command)
