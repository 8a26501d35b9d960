"""Which tensor of the source each copy in another tool's output serves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from insitu._explain.alignment import counterparts, shape_of, steps_of
from insitu.analysis.solve.problem import Problem
from insitu.ir import MemRefType, Op, Program, TensorType, Value
from insitu.ir.dominance import definitions
from insitu.rules.model.graph import Node
from insitu.rules.model.views import Slice


def served_tensors(
    problem: Problem, output: Program, copies: Collection[Op], likely: Collection[Node]
) -> Iterator[tuple[Op, Node]]:
    """For each copy, the tensor between the matched ops around it that fits it best.

    Where several fit alike, one that is `likely` gives the tool the benefit of the doubt.
    """
    source = problem.names.written
    matched, made_by = counterparts(source, output, surely=True), definitions(output.module)
    # By location, which an op keeps if the problem's program is made from the source.
    steps = {id(op.location): at for at, op in enumerate(steps_of(source.module))}
    spelled = {id(node.op.location): node for node in problem.graph.rearranged}
    waiting: defaultdict[int, list[Node]] = defaultdict(list)
    for node in problem.graph.nodes:
        if node.source or (node.may_move and node.base):
            waiting[steps.get(id(node.op.location), -1)].append(node)
    since, pending = 0, []
    for op in steps_of(output.module):
        if op not in matched:
            pending += [op] if op in copies else []
            continue
        twin = matched[op]
        if op in copies and id(twin.location) in spelled:
            yield op, spelled[id(twin.location)]
        until = steps[id(twin.location)]
        nodes = [node for at in range(since, until + 1) for node in waiting.get(at, ())]
        for copy in pending:
            fits = {
                node: (*_fit(copy, node, op, twin, made_by), node in likely, node.op is twin)
                for node in nodes
                if _is_alike(copy.operands[0], node)
            }
            if best := max(fits, key=fits.__getitem__, default=None):
                nodes.remove(best)
                waiting[steps[id(best.op.location)]].remove(best)
                yield copy, best
        since, pending = until, []


def _fit(copy: Op, node: Node, user: Op, twin: Op, made_by: Mapping[Value, Op]) -> tuple[bool, ...]:
    """`user` is the next op of the output that has a `twin` in the source."""
    origin = _uncast(copy.operands[0], made_by)
    target = _uncast(copy.results[0] if copy.results else copy.operands[1], made_by)
    operand = user.operands[node.operand :][:1] if node.operand is not None else ()
    read, written = (_offsets(made_by.get(end)) for end in (origin, target))
    is_slice = node.op.name == "tensor.extract_slice"
    return (
        node.op is twin and any(_uncast(value, made_by) is target for value in operand),
        any(move.source for move in node.moves),
        written is None or bool(node.source),
        shape_of(origin) == shape_of(Value(node.type)),
        isinstance(node.view, Slice) and any(written or ()) and written == _known(node.view),
        is_slice and written is None and read == tuple(node.op.get("static_offsets")),
    )


def _offsets(view: Op | None) -> tuple[int, ...] | None:
    return tuple(view.get("static_offsets")) if view and view.name == "memref.subview" else None


def _known(window: Slice) -> tuple[int | None, ...]:
    return tuple(offset if isinstance(offset, int) else None for offset in window.offsets)


def _is_alike(buffer: Value, node: Node) -> bool:
    if not (isinstance(buffer.type, MemRefType) and isinstance(node.type, TensorType)):
        return False
    one, other = buffer.type.shape or (), node.type.shape or ()
    sizes = zip(one, other, strict=False)
    return len(one) == len(other) and all(None in pair or pair[0] == pair[1] for pair in sizes)


def _uncast(value: Value, made_by: Mapping[Value, Op]) -> Value:
    while (op := made_by.get(value)) and op.name == "memref.cast":
        value = op.operands[0]
    return value
