"""The affine dialect."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from insitu.ir import AffineMap, Attribute, Op
from insitu.ir.dense import to_array
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.dialects.memref import load, store
from insitu.verify.interpret.dialects.scf import iterations, steps
from insitu.verify.interpret.machine import Machine, handles
from insitu.verify.interpret.values import Data, computed, integer, mixed, number


def _apply(map_: AffineMap, operands: Sequence[Data]) -> list[Data]:
    results = map_.apply([operand.values for operand in operands])
    return [computed(np.asarray(result, np.int64), operands) for result in results]


def _bounds(map_: AffineMap, operands: Sequence[Data]) -> list[int]:
    return [integer(bound, "a loop bound") for bound in _apply(map_, operands)]


@handles("affine.apply", "affine.min", "affine.max", batched=True)
def _evaluate(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    pick = np.minimum if op.name == "affine.min" else np.maximum
    results = _apply(op.get("map"), operands)
    return [computed(reduce(pick, (result.values for result in results)), results)]


@handles("affine.load")
def _load(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    return [load(machine, operands[0], _apply(op.get("map"), operands[1:]))]


@handles("affine.store")
def _store(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    store(machine, op, operands[0], operands[1], _apply(op.get("map"), operands[2:]))
    return []


@handles("affine.for")
def _for(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    lower, upper, _ = op.get("operandSegmentSizes")
    start = max(_bounds(op.get("lowerBoundMap"), operands[:lower]))
    stop = min(_bounds(op.get("upperBoundMap"), operands[lower : lower + upper]))
    carried = operands[lower + upper :]
    for counter in steps(start, stop, op.get("step")):
        carried = machine.run(op.regions[0], [number(counter), *carried])
    return carried


@handles("affine.parallel")
def _parallel(machine: Machine, op: Op, operands: list[Data]) -> list[Any]:
    if op.results:
        raise Undecided("the interpreter does not know the reductions of 'affine.parallel'")
    lower = op.get("lowerBoundsMap")
    split = lower.dims + lower.symbols
    starts = map(max, _grouped(op, "lower", operands[:split]))
    stops = map(min, _grouped(op, "upper", operands[split:]))
    for counters in iterations(machine, op, list(map(steps, starts, stops, op.get("steps")))):
        machine.run(op.regions[0], counters)
    return []


def _grouped(op: Op, side: str, operands: list[Data]) -> list[list[int]]:
    bounds = _bounds(op.get(f"{side}BoundsMap"), operands)
    sizes = np.asarray(to_array(op.attributes[f"{side}BoundsGroups"])).tolist()
    return [bounds[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


@handles("affine.if")
def _if(machine: Machine, op: Op, operands: list[Data]) -> list[Any]:
    map_, relations = constraints(op.get("condition"))
    rows = zip(_apply(map_, operands), relations, strict=True)
    sides = ((integer(side, "the condition"), relation) for side, relation in rows)
    holds = all(side == 0 if relation == "==" else side >= 0 for side, relation in sides)
    region = op.regions[0 if holds else 1]
    return machine.run(region) if region else []


@cache
def constraints(integer_set: str) -> tuple[AffineMap, list[str]]:
    """A set prints each constraint as `... >= 0` or `... == 0`: the left sides make a map."""
    text = re.sub(r" [>=]= 0", "", integer_set).replace("affine_set", "affine_map")
    return Attribute(text.replace(" : ", " -> ")).value, re.findall(r"[>=]=", integer_set)


@handles("affine.delinearize_index")
def _delinearize(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    rest, basis = operands[0].values, mixed(op, "static_basis", iter(operands[1:]))
    if min(basis, default=1) <= 0:
        raise Fault(f"the basis {basis} is not positive")
    digits = []
    for size in basis[::-1][: len(op.results) - 1]:
        rest, digit = np.divmod(rest, size)
        digits.append(digit)
    return [computed(digit, operands) for digit in (rest, *reversed(digits))]


@handles("affine.linearize_index")
def _linearize(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    rank = op.get("operandSegmentSizes")[0]
    basis, total = mixed(op, "static_basis", iter(operands[rank:])), operands[0].values
    for digit, size in zip(operands[1:rank], basis[len(basis) - rank + 1 :], strict=True):
        total = total * size + digit.values
    return [computed(total, operands)]
