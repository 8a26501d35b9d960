"""Structured control flow. Parallel loops run in order, and memory watches them for races."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from insitu.ir import Op
from insitu.verify.faults import Fault, Stop
from insitu.verify.interpret.buffers import scratch
from insitu.verify.interpret.dialects.arith import bits_of, signed, unsigned, wrapped
from insitu.verify.interpret.dialects.tensor import insert_slice
from insitu.verify.interpret.machine import Machine, as_tensor, handles
from insitu.verify.interpret.values import Data, integer, mixed, number


def steps(start: int, stop: int, step: int) -> range:
    if step <= 0:
        raise Fault(f"the loop's step is {step}")
    return range(start, stop, step)


def iterations(machine: Machine, op: Op, ranges: Sequence[range]) -> Iterator[list[Data]]:
    """The counters of a parallel loop, for each iteration."""
    machine.spend(sum(max(-((x.start - x.stop) // x.step), 0) for x in ranges))
    with machine.memory.parallel(op) as loop:
        for loop.iteration, point in enumerate(product(*ranges)):
            yield list(map(number, point))


@handles("scf.for")
def _for(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    type_, read = op.operands[0].type, unsigned if "unsignedCmp" in op.attributes else signed
    bounds = (int(read(bound.defined("a loop bound"), bits_of(type_))) for bound in operands[:3])
    carried = operands[3:]
    for counter in steps(*bounds):
        value = Data(wrapped(number(counter % 2**64, "u8").values, type_))
        carried = machine.run(op.regions[0], [value, *carried])
    return carried


@handles("scf.while")
def _while(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    while True:
        condition, *forwarded = machine.run(op.regions[0], operands)
        if not condition.defined("the condition"):
            return forwarded
        operands = machine.run(op.regions[1], forwarded)


@handles("scf.if")
def _if(machine: Machine, op: Op, operands: list[Data]) -> list[Any]:
    region = op.regions[0 if operands[0].defined("the condition") else 1]
    return machine.run(region) if region else []


@handles("scf.index_switch")
def _index_switch(machine: Machine, op: Op, operands: list[Data]) -> list[Any]:
    cases, flag = op.get("cases"), integer(operands[0], "the flag")
    return machine.run(op.regions[1 + cases.index(flag) if flag in cases else 0])


@handles("scf.execute_region")
def _execute_region(machine: Machine, op: Op, operands: list[Data]) -> list[Any]:
    return machine.run(op.regions[0])


@handles("scf.forall")
def _forall(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    rest = iter(operands)
    bounds = [mixed(op, f"static{name}", rest) for name in ("LowerBound", "UpperBound", "Step")]
    ranges, shared = [steps(*row) for row in zip(*bounds, strict=True)], list(rest)
    # Every iteration sees the initial tensors, whatever the others have inserted.
    arguments = op.body.arguments[len(ranges) :]
    results = {a: scratch(machine.contents(x)) for a, x in zip(arguments, shared, strict=True)}
    for counters in iterations(machine, op, ranges):
        machine.run(op.regions[0], [*counters, *shared])
        for insert in op.body.terminator.body.ops:
            source, _, *indices = (machine.values[value] for value in insert.operands)
            try:
                target = results[insert.operands[1]]
                insert_slice(machine, insert, machine.contents(source), target, indices)
            except Stop as stop:
                stop.at(insert.location)
                raise
    return [as_tensor(result) for result in results.values()]


@handles("scf.parallel")
def _parallel(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    rank = len(op.body.arguments)
    bounds = [integer(bound, "a loop bound") for bound in operands[: 3 * rank]]
    totals, reducers = operands[3 * rank :], op.body.terminator.regions
    for counters in iterations(machine, op, [steps(*bounds[d::rank]) for d in range(rank)]):
        terms = machine.run(op.regions[0], counters)
        rows = zip(reducers, totals, terms, strict=True)
        totals = [machine.run(reducer, [total, term])[0] for reducer, total, term in rows]
    return totals
