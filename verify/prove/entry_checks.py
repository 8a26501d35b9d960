"""What the assertions with which static code starts say of its arguments."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from insitu.ir import Op, TensorType, Value
from insitu.verify.convention import Bound, bounds_of
from insitu.verify.prove.choices import at_most, both, negated
from insitu.verify.prove.ops.signatures import argument, passed
from insitu.verify.prove.record import Attempt, Record
from insitu.verify.prove.run import Run
from insitu.verify.prove.tensors import Tensor
from insitu.verify.prove.terms import Term
from insitu.verify.symbols import Symbols, has_body

_CHECKS = (
    *("cf.assert", "memref.dim", "arith.constant", "arith.cmpi", "arith.andi"),
    *("arith.index_cast", "arith.index_castui", "arith.extsi", "arith.extui"),
)
_FORMULAS = (
    *("arith.addi", "arith.subi", "arith.muli", "arith.minsi", "arith.maxsi"),
    *("arith.floordivsi", "arith.ceildivsi"),
)


def checked_bounds(attempt: Attempt, name: str, target: Op, max_size: int | None) -> list[Bound]:
    """Of the bounds that the user has granted, those that the target asserts before all else."""
    granted = list(bounds_of(attempt.source.ops[name], max_size))
    first_ops = _first_ops(attempt.target, target, _CHECKS)
    if not granted or not any(op.name == "cf.assert" for op in first_ops):
        return []
    # The unknowns have names of their own, and take no part in the proof proper.
    parameters = enumerate(target.body.arguments)
    inputs = [argument(f"{name} unchecked", at, x.type, {}) for at, x in parameters]
    facts = _ran(attempt, name, target, inputs, first_ops).record.facts
    return [x for x in granted if facts.rule_out(negated(within(x, inputs)), 0)]


def asserted_sizes(
    attempt: Attempt, name: str, target: Op, inputs: Sequence[Term | Tensor]
) -> dict[tuple[Value, Term], Term]:
    """By out-parameter and dimension, the formulas in the inputs that its sizes are compared to."""
    first_ops = _first_ops(attempt.target, target, (*_CHECKS, *_FORMULAS))
    values = _ran(attempt, name, target, inputs, first_ops).values
    sizes = {op.result: op.operands for op in first_ops if op.name == "memref.dim"}
    found = {}
    for size, formula in (op.operands for op in first_ops if op.name == "arith.cmpi"):
        if size in sizes and formula in values:
            buffer, dimension = sizes[size]
            found[buffer, values.get(dimension, -1)] = values[formula]
    return found


def _first_ops(symbols: Symbols, function: Op, names: Collection[str]) -> list[Op]:
    """Those of these names that run before anything has touched memory."""
    harmless = takewhile(partial(_is_harmless, symbols, function, names), function.body.ops)
    return [op for op in harmless if op.name in names]


def _ran(
    attempt: Attempt, name: str, target: Op, inputs: Sequence[Term | Tensor], ops: Sequence[Op]
) -> Run:
    """The ops that need only the inputs, run as a tensor program's: assertions become facts."""
    run = Run(attempt.target, target, Record(name, attempt), is_source=True)
    for at, (parameter, value) in enumerate(zip(target.body.arguments, inputs, strict=False)):
        run.values[parameter] = passed(run, parameter, (name, at), value, "caller")
    for op in ops:
        if all(operand in run.values for operand in op.operands):
            run.execute(op)
    return run


def _is_harmless(symbols: Symbols, function: Op, names: Collection[str], op: Op) -> bool:
    if op.name == "func.call":  # as of the identity that hides a workspace from LLVM
        callee = symbols.resolve(op.get("callee"), function)
        return has_body(callee) and callee.body.ops[0].name == "func.return"
    makes_tensor = any(isinstance(x.type, TensorType) for x in op.results)
    return op.name in (*names, "memref.view", "memref.get_global") and not makes_tensor


def within(bound: Bound, arguments: Sequence[Any]) -> Term:
    value = arguments[bound.position]
    number = value if bound.dimension is None else value.shape[bound.dimension]
    return both(at_most(0, number), at_most(number, bound.most))
