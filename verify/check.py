"""Run a tensor program and its buffer program on one input, and compare them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from insitu.ir import InputError, MemRefType, Op, Program, TensorType
from insitu.ir.program import is_public
from insitu.verify.blame import blame
from insitu.verify.convention import bounds_of
from insitu.verify.differences import Visible, first_difference, visible
from insitu.verify.faults import Aborted, Fault, Stop, Undecided, Unfinished
from insitu.verify.interpret.buffers import Buffer
from insitu.verify.interpret.calls import (
    Call,
    Counterpart,
    Passed,
    call,
    counterpart,
    function_named,
)
from insitu.verify.interpret.inputs import to_json, typed
from insitu.verify.interpret.machine import MAX_STEPS, Machine
from insitu.verify.interpret.meanings import Meaning
from insitu.verify.interpret.memory import Memory
from insitu.verify.interpret.values import Data
from insitu.verify.obligations import Demands, paired_results
from insitu.verify.outcome import Outcome, Verdict
from insitu.verify.symbols import Symbols, symbols_of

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
    keep_arguments: bool = False,
    results_owned: bool = False,
    paired: bool = True,
    static: bool = False,
    max_size: int | None = None,
    then: Sequence[Any] | None = None,
    extensions: Mapping[str, Meaning] | None = None,
    max_steps: int = MAX_STEPS,
    blames: bool = True,
) -> Outcome:
    """Whether `bufferized` does what `source` does, when `function` gets these arguments.

    An argument is a number, nested lists or a NumPy array, and is never changed. If the call leaves
    anything in a global, a second follows, with the arguments `then` or else the same again.
    `native` also runs the first through LLVM, and the other switches are the fields of `Demands`.
    `blames` looks for the op behind a wrong value, which takes many more runs.
    Raises InputError if `source` has no such function, or the arguments are not of its types.
    """
    demands = Demands(
        leaks=leaks,
        donated=donated,
        keep_arguments=keep_arguments,
        results_owned=results_owned,
        paired=paired,
        static=static,
        max_size=max_size,
    )
    symbols, output = symbols_of(source), symbols_of(bufferized)
    entry = function_named(symbols, function)
    machine = Machine(symbols, extensions or {}, max_steps=max_steps)
    first = _prepared(machine, entry, arguments, output, demands)
    if isinstance(first, Outcome):
        return first
    outcome, has_state = replace(first, blames=blames).interpreted()
    if native and not outcome.is_refused:
        outcome = first.compiled(outcome)
    calls = {f"@{function} was called with": first.values}
    if outcome.verdict == "right" and has_state:
        again = Machine(symbols, machine.meanings, max_steps=max_steps)
        again.globals = {symbol: _copied(buffer) for symbol, buffer in machine.globals.items()}
        second = _prepared(again, entry, arguments if then is None else then, output, demands)
        if isinstance(second, _Trial):
            later, _ = replace(second, previous=first).interpreted()
            if later.verdict not in ("right", "discarded"):
                outcome = replace(later, then=[data.values for data in second.values])
                calls["and then with"] = second.values
    if outcome.verdict == "wrong":
        notes = (f"{entry.location}: note: {text} {_shown(x)}" for text, x in calls.items())
        outcome = replace(outcome, message="\n".join([outcome.message, *notes]))
    return replace(outcome, steps=machine.steps)


def _prepared(
    machine: Machine, entry: Op, arguments: Sequence[Any], output: Symbols, demands: Demands
) -> _Trial | Outcome:
    """Run the tensor program. An outcome says why the buffer program need not run."""
    try:
        values = typed(entry, arguments)
        original = call(machine, entry, [Passed(data, may_free=True) for data in values])
        _contents(original, visible(original, original.results, original))
    except Stop as stop:
        verdict: Verdict = "discarded" if isinstance(stop, Fault | Unfinished) else "undecided"
        return Outcome(verdict, str(stop), steps=machine.steps)
    try:
        plan = counterpart(original, values, output, demands)
    except Stop as stop:
        return Outcome("wrong" if isinstance(stop, Fault) else "undecided", str(stop))
    return _Trial(values, original, output, plan, demands)


def _copied(buffer: Buffer) -> Buffer:
    old = buffer.storage
    storage = replace(old, cells=old.cells.copy(), undefined=old.undefined.copy())
    return replace(buffer, storage=storage, cells=storage.cells)


@dataclass(frozen=True, slots=True)
class _Trial:
    values: list[Data]
    original: Call
    symbols: Symbols
    plan: Counterpart
    demands: Demands
    previous: _Trial | None = None  # the call that comes before this one
    is_eager: bool = False
    blames: bool = True

    def interpreted(self) -> tuple[Outcome, bool]:
        """Also whether the call has used a global that can change."""
        memory = Memory()
        try:
            done, seen = self._run(memory)
            self._require_workspaces_given_back(done)
            actual = _contents(done, seen)
            expected = self._expected(done)
            if difference := first_difference(expected, actual):
                notes = blame(self._rerun, expected, difference) if self.blames else ()
                raise Fault(difference.cause, *notes).at(done.machine.exit.location)
            self._require_promised_storage(done)
            if self.demands.leaks:
                _require_no_leak(self.original, done)
        except Stop as stop:
            if isinstance(stop, Aborted) and self._exceeds_a_bound():
                return Outcome("discarded", str(stop), is_refused=True), False
            return Outcome("wrong" if isinstance(stop, Fault) else "undecided", str(stop)), False
        if done.machine.tasks and not self.is_eager:
            return replace(self, is_eager=True).interpreted()
        has_state = any(not x.storage.read_only for x in done.machine.globals.values())
        return Outcome("right", counts=memory.counts), has_state

    def compiled(self, interpreted: Outcome) -> Outcome:
        """The interpreter's outcome, with what a native run adds to it."""
        from insitu.verify.native.compare import native_fault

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
        memory.has_heap = not self.demands.static
        memory.may_repeat = self.original.machine.memory.has_repeated
        machine = Machine(
            self.symbols,
            self.original.machine.meanings,
            backed=True,
            memory=memory,
            max_steps=patience,
            is_eager=self.is_eager,
        )
        earlier: Visible = {}
        if self.previous:
            before, seen = self.previous._run(Memory())
            machine.globals = before.machine.globals
            earlier = {name: seen[own] for name, own in self._earlier_results().items()}
        done = call(machine, self.plan.function, self.plan.passed)
        results = self.plan.signature.results(done.arguments, done.results)
        return done, visible(done, results, self.original) | earlier

    def _rerun(self, memory: Memory) -> tuple[Machine, Visible]:
        done, seen = self._run(memory)
        return done.machine, seen

    def _expected(self, done: Call) -> dict[str, Data]:
        seen = visible(self.original, self.original.results, done)
        if self.previous:
            before = self.previous.original
            results = visible(before, before.results, before)
            seen |= {name: results[own] for name, own in self._earlier_results().items()}
        return _contents(self.original, seen)

    def _earlier_results(self) -> dict[str, str]:
        """The first call's tensors, which are values that no later call may change."""
        types = self.original.function.get("function_type").results
        tensors = (at for at, type_ in enumerate(types) if isinstance(type_, TensorType))
        return {f"result {at} of the first call": f"result {at}" for at in tensors}

    def _exceeds_a_bound(self) -> bool:
        for bound in bounds_of(self.original.function, self.demands.max_size):
            data = self.values[bound.position]
            number = int(data.values) if bound.dimension is None else data.shape[bound.dimension]
            if not 0 <= number <= bound.most:
                return True
        return False

    def _require_workspaces_given_back(self, done: Call) -> None:
        """An outside caller may use them for something else as soon as the call is over."""
        if not is_public(done.function):
            return
        lent = (done.arguments[at] for at in self.plan.signature.workspaces)
        storages = {x.storage for x in lent if isinstance(x, Buffer)}
        if any(isinstance(x, Buffer) and x.nbytes and x.storage in storages for x in done.results):
            raise Fault("a result lies in the workspace").at(done.machine.exit.location)

    def _require_promised_storage(self, done: Call) -> None:
        source, where = self.original.function, done.machine.exit.location
        pairs, types = paired_results(source), source.get("function_type").results
        kept = (at for at in range(len(types)) if at not in self.plan.signature.out_params)
        new_types = self.plan.function.get("function_type").results
        for at, result, type_ in zip(kept, done.results, new_types, strict=True):
            if not (isinstance(types[at], TensorType) and isinstance(type_, MemRefType)):
                continue
            assert isinstance(result, Buffer)
            if at in pairs and self.demands.paired and not self.demands.results_owned:
                argument = done.arguments[pairs[at]]
                if not isinstance(argument, Buffer) or argument.shape != result.shape:
                    continue  # a result of other sizes cannot lie there
                if not _fills(result, argument):
                    cause = f"result {at} is not returned in argument {pairs[at]}, as promised"
                    raise Fault(cause).at(where)
            elif self.demands.results_owned and result.storage not in done.machine.memory.live:
                note = (result.storage.origin, "the storage comes from here")
                raise Fault(f"the caller cannot free result {at}", note).at(where)


def _fills(result: Buffer, argument: Buffer) -> bool:
    """True if the elements lie at the same places in the same order, whatever the two shapes."""
    if not result.nbytes or result.storage is not argument.storage:
        return not result.nbytes
    ours, theirs = (x.units(x.addresses).reshape(-1) for x in (result, argument))
    return np.array_equal(ours, theirs)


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
    in_use = returned | done.machine.captured
    return [storage for storage in done.machine.memory.live if storage not in in_use]


def _shown(arguments: Sequence[Data]) -> str:
    count = sum(argument.values.size for argument in arguments)
    if count > _LONGEST_INPUT:
        return f"{len(arguments)} arguments of {count:,} elements in all"
    return json.dumps({"args": [to_json(argument.values) for argument in arguments]})
