"""Which tensors a program updates. A bufferizer must leave every other argument as it was."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache

from insitu.ir import Op, Region, Value
from insitu.ir.program import is_function
from insitu.verify.faults import Undecided
from insitu.verify.symbols import Symbols

_DESTINATION = {
    **dict.fromkeys(("tensor.insert", "tensor.insert_slice", "tensor.parallel_insert_slice"), 1),
    **dict.fromkeys(("tensor.scatter", "linalg.softmax", "linalg.pack", "linalg.unpack"), 1),
    **dict.fromkeys(("bufferization.materialize_in_destination", "vector.transfer_write"), 1),
    **dict.fromkeys(("vector.scatter", "bufferization.dealloc_tensor"), 0),
}
_VIEWS = ("extract_slice", "cast", "bitcast", "collapse_shape", "expand_shape", "reshape")
_LOOPS = ("scf.for", "scf.forall", "scf.while", "affine.for")
_LIKE_LINALG = ("iree_linalg_ext", "tm_tensor")
_ONLY_READ = ("tensor", "arith", "math", "complex", "vector", "ml_program", "shape", "linalg")
_ONLY_READ_OR_PASSED_ON = (*_ONLY_READ, "scf", "cf", "affine", "func", "bufferization")

Flow = tuple[Sequence[Value], Sequence[Value]]  # values, and what each of them becomes


@lru_cache(maxsize=4)
def destinations_of(symbols: Symbols) -> set[Value]:
    """The values that are a destination, directly or through views, branches and calls."""
    return updated_values(symbols)


def updated_values(symbols: Symbols, passing_on: Container[Op] = ()) -> set[Value]:
    """The destinations, if the ops `passing_on` only hand their last operand to their result."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for function in filter(is_function, symbols.names):
        for op in function.walk():
            if op in passing_on:
                sources[op.result].append(op.operands[-1])
                continue
            callee = _callee(symbols, function, op)
            pending += () if callee else _updated(op)
            for before, after in _calling(op, callee) if callee else _flows(op):
                for source, value in zip(before, after, strict=False):
                    sources[value].append(source)
    found = set(pending)
    while pending:
        fresh = set(sources.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def _callee(symbols: Symbols, function: Op, op: Op) -> Op | None:
    try:
        callee = symbols.resolve(op.get("callee"), function) if op.name == "func.call" else None
    except Undecided:
        return None
    return callee if callee and callee.regions[0] else None


def _updated(op: Op) -> Sequence[Value]:
    if op.name in _DESTINATION:
        return [op.operands[_DESTINATION[op.name]]]
    if op.indexing_maps is not None or op.dialect in _LIKE_LINALG:
        return op.operands[len(op.operands) - len(op.results) :]
    if op.name == "bufferization.to_buffer":
        return () if "read_only" in op.attributes else op.operands
    is_opaque = op.dialect not in _ONLY_READ_OR_PASSED_ON or op.name.startswith("func.call")
    return op.operands if is_opaque or op.name in _LOOPS else ()


def _calling(call: Op, callee: Op) -> Iterator[Flow]:
    yield call.operands, callee.body.arguments
    for exit_ in _exits(callee.regions[0]):
        yield exit_.operands, call.results


def _flows(op: Op) -> Iterator[Flow]:
    if op.name.removeprefix("tensor.") in _VIEWS:
        yield op.operands, op.results
    elif op.name == "arith.select":
        yield op.operands[1:], op.results * 2
    elif op.name == "scf.while":
        before, after = (region[0] for region in op.regions)
        yield before.terminator.operands[1:], after.arguments
        yield before.terminator.operands[1:], op.results
        yield after.terminator.operands, before.arguments
        return
    elif op.name in _LOOPS:
        yield op.body.terminator.operands, op.body.arguments[1:]
    for region in op.regions:
        for exit_ in _exits(region):
            yield exit_.operands, op.results
        for branch in (block.terminator for block in region if block.ops):
            targets = [a for successor in branch.successors for a in region[successor].arguments]
            yield branch.operands[len(branch.operands) - len(targets) :], targets


def _exits(region: Region) -> list[Op]:
    return [block.terminator for block in region if block.ops and not block.terminator.successors]
