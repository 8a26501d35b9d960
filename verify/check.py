"""Run a tensor program and its buffer program on one input, and compare them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from insitu.ir import InputError, Program
from insitu.verify.blame import blame
from insitu.verify.buffers import Buffer
from insitu.verify.calls import Call, Counterpart, Passed, call, counterpart, function_named
from insitu.verify.differences import Visible, first_difference, visible
from insitu.verify.faults import Fault, Stop, Undecided, Unfinished
from insitu.verify.inputs import to_json, typed
from insitu.verify.machine import MAX_STEPS, Machine
from insitu.verify.meanings import Meaning
from insitu.verify.memory import Memory
from insitu.verify.outcome import Outcome, Verdict
from insitu.verify.symbols import Symbols, symbols_of
from insitu.verify.values import Data

__all__ = ["Meaning", "check"]

_LONGEST_INPUT = 500  # elements in a message


def check(
    source: Program,
    bufferized: Program,
    function: str,
    arguments: Sequence[Any],
    *,
    leaks: bool = False,
    native: bool = False,
    donated: bool = False,
    extensions: Mapping[str, Meaning] | None = None,
    max_steps: int = MAX_STEPS,
) -> Outcome:
    """Whether `bufferized` does what `source` does, when `function` gets these arguments.

    An argument is a number, nested lists or a NumPy array, and is never changed. `leaks` demands
    that the function free what it does not return, `native` also runs it through LLVM, and
    `donated` lets it write over any argument that is not marked read-only. Raises InputError if
    `source` has no such function, or the arguments are not of its types.
    """
    symbols, meanings = symbols_of(source), extensions or {}
    entry = function_named(symbols, function)
    machine = Machine(symbols, meanings, max_steps=max_steps)
    try:
        values = typed(entry, arguments)
        original = call(machine, entry, [Passed(data, may_free=True) for data in values])
        _contents(original, visible(original, original.results, original))
    except Stop as stop:
        verdict: Verdict = "discarded" if isinstance(stop, Fault | Unfinished) else "undecided"
        return Outcome(verdict, str(stop), steps=machine.steps)
    try:
        plan = counterpart(original, values, symbols_of(bufferized), donated=donated)
    except Fault as fault:
        return Outcome("wrong", str(fault))

    trial = _Trial(original, symbols_of(bufferized), plan, meanings)
    outcome = trial.interpreted(leaks)
    if native:
        outcome = trial.compiled(outcome)
    if outcome.verdict == "wrong":
        note = f"{entry.location}: note: @{function} was called with {_shown(values)}"
        outcome = replace(outcome, message=f"{outcome.message}\n{note}")
    return replace(outcome, steps=original.machine.steps)


@dataclass(frozen=True, slots=True)
class _Trial:
    original: Call
    symbols: Symbols
    plan: Counterpart
    meanings: Mapping[str, Meaning]

    def interpreted(self, leaks: bool) -> Outcome:
        memory = Memory()
        try:
            done, seen = self._run(memory)
            actual = _contents(done, seen)
            expected = self._expected(done)
            if difference := first_difference(expected, actual):
                notes = blame(self._rerun, expected, difference)
                raise Fault(difference.cause, *notes).at(done.machine.exit.location)
            if leaks:
                _require_no_leak(self.original, done)
        except Stop as stop:
            return Outcome("wrong" if isinstance(stop, Fault) else "undecided", str(stop))
        return Outcome("right", counts=memory.counts)

    def compiled(self, interpreted: Outcome) -> Outcome:
        """The interpreter's outcome, with what a native run adds to it."""
        from insitu.verify.native import native_fault

        where, cause = self.plan.function.location, None
        try:
            cause = native_fault(self.original, self.symbols, self.plan)
            note = f"a native run confirms it: {cause}" if cause else "a native run shows no fault"
        except Undecided as stop:
            note = stop.cause
            if interpreted.verdict == "right":
                return replace(interpreted, verdict="undecided", message=str(stop.at(where)))
        if cause and interpreted.verdict != "wrong":
            return Outcome("wrong", str(InputError(where, f"in a native run, {cause}")))
        if interpreted.verdict == "right":
            return interpreted
        return replace(interpreted, message=f"{interpreted.message}\n{where}: note: {note}")

    def _run(self, memory: Memory) -> tuple[Call, Visible]:
        # Bufferizing adds ops, and may turn one op into a loop.
        patience = 100_000 + 100 * self.original.machine.steps
        machine = Machine(
            self.symbols, self.meanings, backed=True, memory=memory, max_steps=patience
        )
        done = call(machine, self.plan.function, self.plan.passed)
        return done, visible(done, self.plan.results(done.arguments, done.results), self.original)

    def _rerun(self, memory: Memory) -> tuple[Machine, Visible]:
        done, seen = self._run(memory)
        return done.machine, seen

    def _expected(self, done: Call) -> dict[str, Data]:
        return _contents(self.original, visible(self.original, self.original.results, done))


def _contents(done: Call, seen: Visible) -> dict[str, Data]:
    return {name: done.look(value) for name, value in seen.items()}


def _require_no_leak(original: Call, done: Call) -> None:
    """The bufferizer need not free what the tensor program leaks, or marks as its own to free."""
    excused = Counter(original.machine.memory.live[s].results[0].type for s in _unfreed(original))
    for storage in _unfreed(done):
        op = done.machine.memory.live[storage]
        if "bufferization.manual_deallocation" not in op.attributes:
            excused[op.results[0].type] -= 1
            if excused[op.results[0].type] < 0:
                cause = f"leak: these {storage.cells.nbytes} bytes are neither freed nor returned"
                raise Fault(cause).at(op.location)


def _unfreed(done: Call) -> list[Any]:
    returned = {result.storage for result in done.results if isinstance(result, Buffer)}
    return [storage for storage in done.machine.memory.live if storage not in returned]


def _shown(arguments: Sequence[Data]) -> str:
    count = sum(argument.values.size for argument in arguments)
    if count > _LONGEST_INPUT:
        return f"{len(arguments)} arguments of {count:,} elements in all"
    return json.dumps({"args": [to_json(argument.values) for argument in arguments]})
