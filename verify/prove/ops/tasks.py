"""Asynchronous tasks. One that only reads gives the same at any time, if what it reads stays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from insitu.ir import Op
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import both
from insitu.verify.prove.memory import Access
from insitu.verify.prove.ops.opaque import unknown_op, yielded
from insitu.verify.prove.ops.scalars import signature
from insitu.verify.prove.regions import captured
from insitu.verify.prove.run import HANDLERS, OTHERWISE, Run, handles
from insitu.verify.prove.tensors import filled
from insitu.verify.symbols import Symbols


@handles("async.execute", models=None)
def _execute(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    if run.scope and op not in _awaits(run.symbols).values():
        # The next trip's writes would come after it, and have been followed already.
        raise Undecided("a loop starts this task, and its block does not await it")
    parts, accesses = yielded(run, op.regions[0])
    views = (option for memref in captured(run, [op]) for option in memref.under(run.state.guard))
    reads = [Access(view, both(run.state.guard, when), False, op) for when, view in views]
    reads += [replace(x, op=op) for x in accesses if run.state.has(x.view.storage)]
    run.pending += reads
    run.lent.update(read.view.storage.root for read in reads)
    given = [*operands, *(filled(*part) for part in parts)]
    return unknown_op(run, op, signature(op), given, range(len(given)), ())


@handles("async.await", models=None)
def _await(run: Run, op: Op, operands: list[Any]) -> Sequence[Any]:
    task = _awaits(run.symbols).get(op)
    for read in (x for x in run.pending if x.op is task):
        claim = "what the task reads has not been freed"
        run.require(run.state.is_alive(read.view.storage), claim, read.guard)
    run.pending = [read for read in run.pending if read.op is not task]
    return HANDLERS[OTHERWISE](run, op, operands)


@lru_cache(maxsize=2)
def _awaits(symbols: Symbols) -> dict[Op, Op]:
    """Each await of a task of its own block, with that task. No path from the task avoids it."""
    regions = (region for op in symbols.program.module.walk() for region in op.regions)
    found = {}
    for block in (block for region in regions for block in region):
        tasks = {x: op for op in block.ops if op.name == "async.execute" for x in op.results}
        for op in block.ops:
            if op.name == "async.await" and op.operands[0] in tasks:
                found[op] = tasks[op.operands[0]]
    return found
