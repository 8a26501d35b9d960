"""Asynchronous tasks. One that only reads gives the same at any time, if what it reads stays."""

from __future__ import annotations

from typing import Any

from insitu.ir import Op
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import both
from insitu.verify.prove.memory import Access
from insitu.verify.prove.ops.opaque import unknown_op, yielded
from insitu.verify.prove.ops.scalars import signature
from insitu.verify.prove.regions import captured
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.tensors import filled


@handles("async.execute", models=None)
def _execute(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    if run.scope:  # the next trip's writes would come after it, and have been followed already
        raise Undecided("the prover does not follow a task that a loop starts")
    parts, accesses = yielded(run, op.regions[0])
    views = (option for memref in captured(run, [op]) for option in memref.under(run.state.guard))
    run.pending += [Access(view, both(run.state.guard, when), False, op) for when, view in views]
    run.pending += [x for x in accesses if run.state.has(x.view.storage)]
    given = [*operands, *(filled(*part) for part in parts)]
    return unknown_op(run, op, signature(op), given, range(len(given)), ())
