"""One contender against the optimum, on program after program: for `reduce` and `fuzz`."""

from __future__ import annotations

import runpy
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

from insitu import _sandbox
from insitu._compare.program import Contest
from insitu._compare.request import PEERS, Request
from insitu._compare.rows import Row
from insitu._compare.runs import File
from insitu._plugin_checks import blaming
from insitu._tool import Misuse
from insitu.ir import InputError, Location
from insitu.rules.options import STRATEGIES, Options

if TYPE_CHECKING:
    from insitu._sites import Order
    from insitu._strategy import Strategy


@dataclass(frozen=True, slots=True)
class Outcome:
    contender: Row
    optimal: Row | None = None  # None if the contender failed, or costs nothing
    amounts: tuple[float, float] | None = None  # of the two, if the contender loses

    @property
    def failure(self) -> Row | None:
        """The row that has no cost, or a wrong output."""
        rows = filter(None, [self.contender, self.optimal])
        return next((row for row in rows if not row.cost or row.verdict == "wrong"), None)


@dataclass(frozen=True, slots=True)
class Duel:
    name: str  # of the contender
    request: Request
    run: str

    def within(self, seconds: float) -> Duel:
        return replace(self, request=replace(self.request, timeout=seconds))

    def row(self, file: File, name: str, *, check: bool) -> Row:
        return Contest(self.run, replace(self.request, check=check), file).row(name)

    def outcome(self, file: File, criterion: str) -> Outcome:
        """The contender loses if it costs more both in this criterion and by the objective."""
        theirs = self.row(file, self.name, check=False)
        if not theirs.cost or not theirs.cost[criterion]:  # no plan costs less than nothing
            return Outcome(theirs)
        best = self.row(file, "optimal", check=False)
        if not best.cost:
            return Outcome(theirs, best)
        objective = self.request.options.criteria
        more, less = ([cost[name] for name in objective] for cost in (theirs.cost, best.cost))
        amounts = theirs.cost[criterion], best.cost[criterion]
        if more <= less or amounts[0] <= amounts[1]:
            return Outcome(theirs, best)
        if self.name in (*PEERS, *self.request.tools):  # checking is slow, so it comes last
            theirs = self.row(file, self.name, check=True)
            if not theirs.cost or theirs.verdict == "wrong":
                return Outcome(theirs, best)
            amounts = theirs.cost[criterion], amounts[1]  # the best pipeline may be another now
        return Outcome(theirs, best, amounts if amounts[0] > amounts[1] else None)


@contextmanager
def duel_with(
    contender: str | Order | Strategy, options: Options, seconds: float
) -> Iterator[Duel]:
    """A contender is a strategy, One-Shot, a command with `{}`, a function, or `FILE.py:NAME`."""
    strategies, tools, orders = ["optimal"], {}, {}
    name = name_of(contender)
    if callable(contender):
        orders[name] = contender
    elif contender in (*STRATEGIES, *PEERS):
        strategies.append(name)
    elif "{}" in contender:
        tools[name] = contender
    elif path := file_of(contender):
        orders[name] = _function_in(path, contender[len(path) + 1 :])
    else:
        known = ", ".join((*STRATEGIES[1:], *PEERS))
        others = "a command with {} for the file, or FILE.py:FUNCTION"
        raise Misuse(f"unknown contender '{contender}': choose from {known}, {others}")
    if options.test_analysis_only:
        raise Misuse("test-analysis-only leaves no buffer program to check")
    request = Request(
        # The peak that is minimized must be the one that is measured.
        options=replace(options, dealloc=True) if "peak" in options.criteria else options,
        strategies=tuple(strategies),
        orders=orders,
        costs={},
        tools=tools,
        each_move=False,
        trade_off=False,
        parts=False,
        check=False,
        outputs=None,
        timeout=seconds,
    )
    run = uuid.uuid4().hex
    try:
        yield Duel(name, request, run)
    finally:
        _sandbox.end(run)


def name_of(contender: str | Order | Strategy) -> str:
    if callable(contender):
        return f"{getattr(contender, '__name__', 'function')}()"
    if not isinstance(contender, str):
        raise Misuse(f"a contender is a string or a function, not {type(contender).__name__}")
    return "the tool" if "{}" in contender else contender


def file_of(contender: str) -> str | None:
    """That of `FILE.py:NAME`."""
    path = contender.rpartition(":")[0]
    return path if path.endswith(".py") else None


def _function_in(path: str, name: str) -> Order:
    with blaming("loading the file", Location(path)):
        function = runpy.run_path(path).get(name)
    if not callable(function):
        raise InputError(Location(path), f"the file defines no function '{name}'")
    return cast("Order", function)
