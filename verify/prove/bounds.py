"""The bounds on its arguments that a proof may assume, since the function stops beyond them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from insitu.ir import Op, TensorType
from insitu.verify.convention import Bound, bounds_of
from insitu.verify.prove.choices import at_most, both, negated
from insitu.verify.prove.ops.signatures import argument, passed
from insitu.verify.prove.record import Attempt, Record
from insitu.verify.prove.run import Run
from insitu.verify.prove.terms import Term
from insitu.verify.symbols import Symbols, has_body

_CHECKS = (
    *("cf.assert", "memref.dim", "arith.constant", "arith.cmpi", "arith.andi"),
    *("arith.index_cast", "arith.index_castui", "arith.extsi", "arith.extui"),
)


def checked_bounds(attempt: Attempt, name: str, target: Op, max_size: int | None) -> list[Bound]:
    """Of the bounds that the user has granted, those that the target asserts before all else."""
    source = attempt.source.ops[name]
    granted = list(bounds_of(source, max_size))
    first_ops = list(takewhile(partial(_is_harmless, attempt.target, target), target.body.ops))
    if not granted or not any(op.name == "cf.assert" for op in first_ops):
        return []
    # As a tensor program is run, so that each assertion becomes a fact. The unknowns have names
    # of their own, and take no part in the proof proper.
    run = Run(attempt.target, target, Record(name, attempt), is_source=True)
    parameters = target.body.arguments
    inputs = [argument(f"{name} unchecked", at, x.type, {}) for at, x in enumerate(parameters)]
    for at, parameter in enumerate(parameters):
        run.values[parameter] = passed(run, parameter, (name, at), inputs[at], "caller")
    for op in first_ops:
        if op.name in _CHECKS and all(x in run.values for x in op.operands):
            run.execute(op)
    return [x for x in granted if run.record.facts.rule_out(negated(within(x, inputs)), 0)]


def _is_harmless(symbols: Symbols, function: Op, op: Op) -> bool:
    """True if it touches no memory."""
    if op.name == "func.call":  # as of the identity that hides a workspace from LLVM
        callee = symbols.resolve(op.get("callee"), function)
        return has_body(callee) and callee.body.ops[0].name == "func.return"
    makes_tensor = any(isinstance(x.type, TensorType) for x in op.results)
    return op.name in (*_CHECKS, "memref.view", "memref.get_global") and not makes_tensor


def within(bound: Bound, arguments: Sequence[Any]) -> Term:
    value = arguments[bound.position]
    number = value if bound.dimension is None else value.shape[bound.dimension]
    return both(at_most(0, number), at_most(number, bound.most))
