"""Structured control flow: scf, and the ops of affine and shape that work as its ops do."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations

from insitu.ir import Op, TensorType, Value
from insitu.ir.indices import Term
from insitu.rules.extract.describer import Describer, Model
from insitu.rules.extract.dialects.tensor import slice_of
from insitu.rules.model.graph import Need, Node, Wish
from insitu.rules.model.views import Slice


def _branches(d: Describer, op: Op) -> None:
    """One of the regions runs, once."""
    opens = d.tick()
    exits: list[dict[int, Node]] = []
    for region in op.regions:
        d.region(
            region, opens, lambda _: None, lambda last: exits.append(_send_all(d, last.operands))
        )
    d.close(op.regions)
    d.receive(op.results)
    for sent in exits:
        d.jump(sent, op.results, opens)


def _send_all(d: Describer, operands: Sequence[Value]) -> dict[int, Node]:
    return d.send(range(len(operands)))


def _send_inits(d: Describer, op: Op) -> dict[int, Node]:
    count = len(op.operands) if op.name == "scf.while" else len(op.results)
    return d.send(range(len(op.operands) - count, len(op.operands)), as_destinations=True)


def _for(d: Describer, op: Op) -> None:
    inits = _send_inits(d, op)
    opens = d.tick()
    carried = op.body.arguments[1:]
    for i, init in inits.items():
        init.borrows = carried[i] in d.graph.program.borrowers
    with d.enter(op.body, opens, d.new_loop(op)):
        d.receive(carried)
        sent = _send_all(d, d.visit_up_to_terminator(op.body).operands)
        _come_round(d, sent, carried, carried)
    d.jump(inits, carried, opens)
    d.jump(sent, carried, opens, goes_back=True)
    d.close(op.regions)
    for result, i in zip(d.receive(op.results), sent, strict=True):
        if _same_sizes(d, sent[i], inits[i]) or _same_sizes(d, sent[i], d.graph.given[carried[i]]):
            result.sizes = inits[i].sizes
    d.jump(sent, op.results, opens)
    if not d.graph.indices.trips(op):
        d.jump(inits, op.results, opens)


def _same_sizes(d: Describer, one: Node, other: Node) -> bool:
    if one.sizes is None or other.sizes is None:
        return False
    return list(map(d.graph.indices.expand, one.sizes)) == list(
        map(d.graph.indices.expand, other.sizes)
    )


def _come_round(
    d: Describer, sent: dict[int, Node], carried: Sequence[Value], visible: Sequence[Value]
) -> None:
    """Relate what a trip yields to the buffers that it was given."""
    given = {i: d.graph.given[carried[i]] for i in sent}
    rotates = "rotate" in d.options.moves or len(sent) == 1
    d.hold(list(given.values()), Need.IDENTITY if rotates else Need.STORAGE)
    for i, node in sent.items():
        if not rotates:
            d.graph.separate += [(node, other) for j, other in given.items() if j != i]
        target = d.graph.given.get(visible[i]) if i < len(visible) else None
        is_alike = target and target.type == node.type and isinstance(node.type, TensorType)
        if target and is_alike and _same_sizes(d, node, target):
            node.is_placeable = True
            d.graph.wishes.append(Wish(node, target, d.scope, borrows=True))


def _while(d: Describer, op: Op) -> None:
    (before,), (after,) = op.regions
    inits = _send_inits(d, op)
    opens = d.tick()
    with d.enter(before, opens, d.new_loop(op)):
        d.receive(before.arguments)
        forwarded = d.send(range(1, len(d.visit_up_to_terminator(before).operands)))
        # The second region follows the first within a trip, as though nested at its end.
        with d.enter(after, d.tick()) as scope:
            scope.hides_parent = True
            d.receive(after.arguments)
            sent = _send_all(d, d.visit_up_to_terminator(after).operands)
            _come_round(d, sent, before.arguments, after.arguments)
        d.close([(after,)])
    d.jump(inits, before.arguments, opens)
    d.jump(forwarded, after.arguments, scope.start)
    d.jump(sent, before.arguments, opens, goes_back=True)
    d.close([(before,)])
    d.receive(op.results)
    d.jump(forwarded, op.results, opens)


def _forall(d: Describer, op: Op) -> None:
    """Iterations insert into parts of the shared outputs that are apart, as the op demands."""
    inits = _send_inits(d, op)
    opens = d.tick()
    shared = op.body.arguments[len(op.body.arguments) - len(op.results) :]
    with d.enter(op.body, opens, d.new_loop(op, is_parallel=True)):
        outputs = _sized_as(inits, d.receive(shared))
        d.graph.separate += combinations(inits.values(), 2)
        latest = dict(zip(shared, outputs, strict=True))
        for value, init in zip(shared, op.segments()[-1], strict=True):
            d.seen_by[value] = partial(_shared_output, d, value, d.node(init))
        combine = d.visit_up_to_terminator(op.body)
        for insert in combine.body.ops:
            if insert.name != "tensor.parallel_insert_slice" or insert.operands[1] not in latest:
                raise d.fail(f"cannot bufferize '{insert.name}' as the end of an scf.forall")
            d.op = insert
            latest[insert.operands[1]] = _insert(d, insert, latest[insert.operands[1]])
        d.op = combine
        d.hold(list(latest.values()), Need.CONTENTS)
    d.jump(inits, shared, opens)
    d.close(op.regions)
    _sized_as(inits, d.receive(op.results))
    d.jump(inits, op.results, opens)
    for result, node in zip(op.results, latest.values(), strict=True):
        d.graph.given[result].is_computed = True
        d.graph.also_feeds.append((node, d.graph.given[result]))


def _shared_output(d: Describer, shared: Value, init: Node, user: Op) -> Node:
    """Beyond its own tiles, an iteration must see the init, which others may be writing over."""
    output = d.graph.given[shared]
    if not d.is_allowed(user):  # it is taken to use all of its operand
        return init
    if user.name in ("tensor.dim", "tensor.rank"):
        return output
    inserts = d.index.definitions[shared].body.terminator.body.ops
    tiles = [slice_of(op, op.operands[0]) for op in inserts if op.operands[1:2] == (shared,)]
    part = slice_of(user, user.result) if user.name == "tensor.extract_slice" else None
    return output if any(_lies_in(d, part, tile, output) for tile in tiles) else init


def _lies_in(d: Describer, part: Slice | None, tile: Slice, whole: Node) -> bool:
    """True if, in each dimension, the tile is the part or else all there is."""
    if part is None:
        return d.is_whole(tile, whole)

    def axes(window: Slice) -> list[tuple[Term, ...]]:
        rows = zip(window.offsets, window.sizes, window.strides, strict=True)
        return [tuple(map(d.graph.indices.expand, row)) for row in rows]

    rows = zip(axes(part), axes(tile), whole.sizes or (), strict=True)
    return all(axis in (own, (0, d.graph.indices.expand(size), 1)) for own, axis, size in rows)


def _sized_as(inits: dict[int, Node], nodes: list[Node]) -> list[Node]:
    for init, node in zip(inits.values(), nodes, strict=True):
        node.sizes = init.sizes
    return nodes


def _insert(d: Describer, op: Op, output: Node) -> Node:
    window = slice_of(op, op.operands[0])
    is_whole = d.is_whole(window, output)
    node = d.view(output, None, output.type, inherits=not is_whole)
    node.is_destination = True
    d.keep_outside(node, window)
    same = is_whole and op.operands[0].type == output.type
    d.transfer(d.operand(0), node, None if same else window)
    return node


MODELS: dict[str, Model] = {
    "affine.for": _for,
    "affine.if": _branches,
    "scf.execute_region": _branches,
    "scf.for": _for,
    "scf.forall": _forall,
    "scf.if": _branches,
    "scf.index_switch": _branches,
    "scf.while": _while,
    "shape.assuming": _branches,
}
