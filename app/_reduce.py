"""`insitu reduce`: shrink a program while a gap, a wrong result or a command's status stays."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from insitu._compare.duel import Duel, duel_with
from insitu._compare.runs import File
from insitu._compare.tables import number
from insitu._files import Source, as_program
from insitu._tool import Misuse, Refusal, run_command
from insitu._verdict import gist
from insitu.ir import InputError, Location, Program, parse, write
from insitu.rules.options import Options
from insitu.verify.shrinking import Candidate, count_ops, shrink

if TYPE_CHECKING:
    from insitu._sites import Order
    from insitu._strategy import Strategy

_NAME = "<reduced>"
# An edit can leave a loop without an end, so a candidate gets only so long.
_LEAST_SECONDS, _TIMES_THE_ORIGINAL = 30, 10


@dataclass(frozen=True, slots=True)
class Reduced:
    text: str
    finding: str  # what is true of it
    ops: int  # functions and terminators included
    original_ops: int
    tried: int = 0  # programs

    @property
    def program(self) -> Program:
        return parse(self.text, _NAME)


class _Observed(NamedTuple):
    holds: bool
    words: str  # what was seen, either way
    kind: object = None  # must stay that of the original, or one fault could turn into another


class _Property(Protocol):
    def __call__(self, text: str, seconds: float) -> _Observed: ...


def reduce(
    source: Source,
    options: Options | None = None,
    *,
    strategy: str | Order | Strategy | None = None,
    tool: str | None = None,
    wrong: bool = False,
    command: str | None = None,
    status: int | None = None,
    matching: str | None = None,
    timeout: float | None = None,
    progress: Callable[[Reduced], object] = lambda best: None,
) -> Reduced:
    """Shrink a program while `strategy` or the shell command `tool` costs more than the optimum.

    With `wrong`, while their output is wrong, or else insitu's. With `command`, while that ends
    with `status`, by default the one it has now, and prints something `matching` an expression.
    `progress` is given the best so far after each try. Raises InputError if this is not true of
    the program to begin with, and ValueError for a bad argument.
    """
    options = options or Options()
    if strategy is None and options.strategy != "optimal":
        strategy = options.strategy
    _require_sense(strategy, tool, wrong, command, timeout)
    if command is None and (status is not None or matching is not None):
        raise Misuse("status and matching need a command")
    program = as_program(source)
    with ExitStack() as stack:
        observe: _Property
        if command is not None:
            observe = _Status(command, status, _expression(matching))
        else:
            duel = stack.enter_context(duel_with(tool or strategy or "optimal", options, math.inf))
            observe = _Wrong(duel) if wrong else _Gap(duel)
        return _shrunk(program, observe, timeout, progress)


def _require_sense(
    strategy: object, tool: str | None, wrong: bool, command: str | None, timeout: float | None
) -> None:
    if sum(each is not None for each in (strategy, tool, command)) > 1:
        raise Misuse("strategy, tool and command exclude each other")
    if wrong and command is not None:
        raise Misuse("wrong and command exclude each other")
    if not wrong and strategy in (None, "optimal") and tool is None and command is None:
        raise Misuse("say what must stay true: the gap of a strategy or tool, wrong, or a command")
    if any(each is not None and "{}" not in each for each in (tool, command)):
        raise Misuse("the command needs {} where the program's file goes")
    if timeout is not None and not timeout > 0:
        raise Misuse("timeout must be more than zero")


def _expression(matching: str | None) -> re.Pattern[str]:
    try:
        return re.compile(matching or "", re.MULTILINE)
    except re.error as error:
        raise Misuse(f"matching needs a regular expression: {error}") from None


def _shrunk(
    program: Program,
    observe: _Property,
    timeout: float | None,
    progress: Callable[[Reduced], object],
) -> Reduced:
    text, start = write(program), time.monotonic()
    first = observe(text, timeout or math.inf)
    if not first.holds:
        raise InputError(Location(program.name), f"there is nothing to reduce: {first.words}")
    seconds = timeout or max(_LEAST_SECONDS, _TIMES_THE_ORIGINAL * (time.monotonic() - start))
    best = Reduced(text, first.words, count_ops(program), count_ops(program))
    progress(best)

    def holds(candidate: Candidate) -> bool:
        nonlocal best
        seen = observe(candidate.text, seconds)
        best = replace(best, tried=best.tried + 1)
        if stays := seen.holds and seen.kind == first.kind:
            ops = count_ops(candidate.program)
            best = replace(best, text=candidate.text, finding=seen.words, ops=ops)
        progress(best)
        return stays

    # Or most gaps would end as one unused op, which only insitu drops.
    shrink(program, holds, avoids_dead_code=isinstance(observe, _Gap))
    return best


@dataclass(frozen=True, slots=True)
class _Gap:
    duel: Duel

    def __call__(self, text: str, seconds: float) -> _Observed:
        name, criterion = self.duel.name, self.duel.request.options.criteria[0]
        found = self.duel.within(seconds).outcome(File(_NAME, text.encode()), criterion)
        if row := found.failure:
            return _Observed(False, f"{row.strategy} gives no right output: {row.message}")
        if not found.amounts or not found.optimal:
            return _Observed(False, f"{name} costs no more than the optimum in '{criterion}'")
        more, less = map(number, found.amounts)
        best = "the optimum" if found.optimal.status == "optimal" else "the best plan found"
        return _Observed(True, f"{name} costs {more} in '{criterion}', and {best} {less}")


@dataclass(frozen=True, slots=True)
class _Wrong:
    duel: Duel

    def __call__(self, text: str, seconds: float) -> _Observed:
        name = self.duel.name
        row = self.duel.within(seconds).row(File(_NAME, text.encode()), name, check=True)
        if not row.cost:
            return _Observed(False, f"{name} gives no output: {row.message}")
        words = "\n".join(filter(None, [f"the output of {name} is {row.verdict}", row.message]))
        return _Observed(row.verdict == "wrong", words, gist(row.message))


@dataclass(frozen=True, slots=True)
class _Status:
    command: str
    status: int | None
    matching: re.Pattern[str]

    def __call__(self, text: str, seconds: float) -> _Observed:
        try:
            done = run_command(self.command, text, seconds)
        except (Refusal, Misuse) as error:
            return _Observed(False, str(error))
        words = f"the command ends with the status {done.status}"
        if not self.matching.search(f"{done.output.decode(errors='replace')}\n{done.errors}"):
            return _Observed(False, f"{words}, and prints no match of '{self.matching.pattern}'")
        return _Observed(self.status in (None, done.status), words, done.status)
