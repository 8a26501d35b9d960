"""Runs MLIR's and IREE's passes, and keeps them away from the program's own memref accesses."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from insitu.ir.errors import InputError
from insitu.ir.program import Block, Op, Program
from insitu.ir.reader import parse
from insitu.ir.types import MemRefType
from insitu.ir.writer import run_passes

BRAKE_NAME = "insitu.brake"
_HIDDEN = "insitu.hidden."


def run(
    program: Program,
    pipeline: str,
    purpose: str,
    *,
    hiding: Collection[str] = (),
    may_stop: Callable[[str], bool] | None = None,
) -> Program:
    """The program after the passes, to which memref accesses and the ops in `hiding` are unknown.

    MLIR's folders assume that no buffer behind a tensor is written: they turn a load from a
    `to_buffer` into a read of the tensor. An op that they do not know is left where it is.
    """

    def hide(op: Op) -> list[Op]:
        if op.name == "vector.mask":  # its verifier has to know the op inside
            return [rewritten(op, reveal)]
        is_hidden = op.origin is None and (op.name in hiding or _touches_memory(op))
        return [replace(op, name=_HIDDEN + op.name) if is_hidden else op]

    def reveal(op: Op) -> list[Op]:
        if not op.name.startswith(_HIDDEN):
            return [op]
        return [replace(op, name=op.name.removeprefix(_HIDDEN), origin=None)]

    try:
        hidden = replace(program, module=rewritten(program.module, hide))
        done = run_passes(hidden, pipeline, may_stop=may_stop)
    except InputError as error:
        raise InputError(error.location, f"{purpose} failed: {error.cause}", error.notes) from None
    return replace(done, module=rewritten(done.module, reveal))


def run_until(
    brake: str, program: Program, pipeline: str, purpose: str, expected: Collection[str]
) -> Program:
    """Runs the first passes of a pipeline, for those that the bindings do not offer singly.

    `brake` is a function named BRAKE_NAME, on which the last pass that is wanted fails.
    Messages that hold one of the `expected` phrases are no errors.
    """

    def with_ops(base: Program, ops: Iterable[Op]) -> Program:
        return replace(base, module=replace(base.module, regions=((Block((), tuple(ops)),),)))

    braked = with_ops(program, (*program.module.body.ops, *parse(brake).module.body.ops))
    done = run(braked, pipeline, purpose, may_stop=lambda text: any(x in text for x in expected))
    return with_ops(done, (op for op in done.module.body.ops if op.get("sym_name") != BRAKE_NAME))


def _touches_memory(op: Op) -> bool:
    if op.dialect == "bufferization":
        return True
    if op.dialect not in ("memref", "vector", "affine") or op.regions or op.name == "memref.dim":
        return False
    is_terminator = op.name.endswith(("yield", "return"))
    values = (*op.operands, *op.results)
    return not is_terminator and any(isinstance(value.type, MemRefType) for value in values)


def rewritten(op: Op, change: Callable[[Op], Iterable[Op]]) -> Op:
    """The op, with each op inside it replaced by what `change` gives, innermost first."""
    if not op.regions:
        return op

    def block(old: Block) -> Block:
        ops = (new for inner in old.ops for new in change(rewritten(inner, change)))
        return Block(old.arguments, tuple(ops))

    return replace(op, regions=tuple(tuple(map(block, region)) for region in op.regions))
