"""Turns an op's declared effects into steps."""

from __future__ import annotations

from insitu.ir import Op, Type, Value
from insitu.rules.extract.describer import Describer
from insitu.rules.extract.unknown import describe_regions
from insitu.rules.model.buffer_types import dense_type
from insitu.rules.model.effects import Alias, Effects, New, Update
from insitu.rules.model.graph import Guard, Node, Pin, Refill
from insitu.rules.model.views import Cast, Collapse, Opaque, Slice, may_repeat


def describe_effects(d: Describer, op: Op, effects: Effects) -> None:
    values = [op.results[i] for i in d.tensors(op.results)]
    operands = {position: d.operand(position) for position in d.tensors(op.operands)}
    reads = [read for read in effects.reads_of(op) if read.operand in operands]
    inputs = operands | _converted(d, effects) if effects.operand_types else operands
    nodes, written = [], []
    for value, kind in zip(values, effects.results, strict=True):
        nodes.append(node := _result(d, value, kind))
        if not isinstance(kind, Alias) and node.may_move:
            written.append((node, kind))
    for position, type_ in effects.operand_types.items():
        d.graph.taken[op, position].wanted = type_
    targets = _write(d, written, inputs) if written else []
    in_step: dict[int, tuple[Node, ...]] = {}  # the results, by the operand that is read so
    for node, kind in written:
        for position in set(kind.in_step):
            in_step[position] = (*in_step.get(position, ()), node)
    for read in reads:
        d.graph.taken.setdefault((op, read.operand), inputs[read.operand])
        if read.operand in in_step:
            d.read(inputs[read.operand])  # every earlier write counts, whatever its order
    if op.regions and not d.index.around_tensors.isdisjoint(_inner(op)):
        bans = effects.no_allocation_in_regions
        describe_regions(d, op, runs=effects.regions_run, bans_allocation=bans)
    d.tick()
    for read in reads:  # as late as they may be
        d.read(inputs[read.operand], read.window).in_step = in_step.get(read.operand, ())
    if len(targets) > 1:
        d.hold(targets)
    for position, operand in operands.items():
        d.graph.taken.setdefault((op, position), operand)
    if effects.refills is not False and "refill" in d.options.moves:
        sources = tuple(inputs[read.operand] for read in reads)
        scalar = effects.refills if isinstance(effects.refills, Value) else None
        nodes[0].refill = Refill(scalar) if scalar else Refill(None, op, sources)
        may_be_seen = nodes[0].base and d.index.has_outside_storage  # through a memref
        nodes[0].is_lazy = not nodes[0].pin and not may_be_seen
    for value, node in zip(values, nodes, strict=True):
        d.bind(value, node)


def _write(
    d: Describer, written: list[tuple[Node, Update | New]], inputs: dict[int, Node]
) -> list[Node]:
    """Gives the parts of the results that are written."""
    targets = [_target(d, node, kind) for node, kind in written]
    if any(kind.in_step and node.inherits for node, kind in written):
        d.tick()  # a copy into a result comes before the op, and is in step with nothing
    for (node, kind), target in zip(written, targets, strict=True):
        node.is_computed = True
        node.in_step = tuple(map(inputs.__getitem__, kind.in_step))
        node.by_rows = isinstance(kind, Update) and kind.by_rows
        d.write(target, spares=None if target is node else node)
    return targets


def _converted(d: Describer, effects: Effects) -> dict[int, Node]:
    """For the inputs that the op takes only in one buffer type: the tensor, or else a copy."""
    updated = {kind.operand for kind in effects.results if isinstance(kind, Update)}
    return {at: d.pass_operand(at) for at in effects.operand_types if at not in updated}


def _inner(op: Op) -> list[Op]:
    return [inner for region in op.regions for block in region for inner in block.ops]


def _result(d: Describer, value: Value, kind: Update | New | Alias) -> Node:
    if isinstance(kind, Alias):
        return _alias(d, value, kind)
    if isinstance(kind, New):
        return _new(d, value, kind)
    operand = d.operand(kind.operand)
    overwrites = kind.fills_window and kind.window and d.is_whole(kind.window, operand)
    inherits = kind.keeps_old and not overwrites
    node = d.destination(kind.operand, inherits=inherits, own=not kind.must_stay_in_place)
    if kind.window and kind.fills_window and "disjoint" in d.options.moves:
        d.keep_outside(node, kind.window)
    # The op may compute other results, or indices, from the old contents.
    node.is_observed = inherits and kind.window is None
    if kind.must_stay_in_place:
        node.pin, node.is_placeable = _pin(d, kind.operand), False
    return node


def _target(d: Describer, node: Node, kind: Update | New) -> Node:
    """The part of a result that its op writes."""
    if isinstance(kind, Update) and kind.window and "disjoint" in d.options.moves:
        return d.view(node, kind.window, node.type, inherits=False)
    return node


def _new(d: Describer, value: Value, kind: New) -> Node:
    node = d.new(value.type, kind.sizes if kind.like is None else d.operand(kind.like).sizes)
    node.is_computed = True
    if kind.owns_buffer:
        node.declared = kind.buffer_type
        if d.scope.bans_allocation:
            raise d.fail(f"'{d.op.name}' would allocate in a region that may hold no allocation")
    else:
        node.wanted = kind.buffer_type
        if node.sizes is None or any(size in d.graph.dimensions for size in _own_sizes(d, node)):
            raise d.fail(f"cannot tell the size of the {value.type} that '{d.op.name}' makes")
        node.may_move = node.is_placeable = node.is_destination = True
        check_space(d, node)
    return node


def _own_sizes(d: Describer, node: Node) -> list[Value]:
    sizes = [size for size in node.sizes or () if isinstance(size, Value)]
    return [size for size in sizes if d.graph.dimensions.get(size, (None,))[0] is node]


def check_space(d: Describer, node: Node) -> None:
    if d.options.must_infer_memory_space and node.space is None:
        raise d.fail("could not infer memory space: nothing gives one to this op's buffer")


def _alias(d: Describer, value: Value, kind: Alias) -> Node:
    source = d.op.operands[kind.operand]
    anchored = value in d.anchored
    base = d.graph.given[source] if anchored else d.node(source)
    view = kind.view or Opaque(d.op, kind.buffer_type or _same_type)
    if isinstance(view, Slice) and not view.dropped and d.is_whole(view, base):
        view = Cast(view.shape)
    # A slice is copied after it is taken, since it is smaller. A collapse is copied before,
    # since its source's layout may be what is in the way.
    if isinstance(view, Collapse | Opaque) or view == Cast(None):
        site = d.site(base, operand=kind.operand)
        if view == Cast(None) and d.index.reshapes_unranked and base.sizes is not None:
            site.wanted = dense_type(base.type)  # no type will show the layout from here on
        node = d.view(site, view, value.type)
        d.graph.taken[d.op, kind.operand] = site
        node.is_lazy = not isinstance(view, Opaque)
    else:
        # An iteration that copied all of a shared output would race with the others.
        is_shared = d.index.definitions[source].name == "scf.forall" and base.scope.loop
        if d.index.has_map_layouts and not anchored and not is_shared:
            base = d.site(base)
        part = d.view(base, view, value.type)
        if isinstance(view, Slice) and may_repeat(view, d.graph.indices):
            part.guard = Guard.READ_ONLY
        node = site = d.site(part, operand=kind.operand)
    if anchored or kind.must_stay_in_place:
        site.pin = _pin(d, kind.operand) if kind.must_stay_in_place else Pin()
    return node


def _pin(d: Describer, operand: int) -> Pin:
    return Pin(f"operand #{operand} of '{d.op.name}' must stay in place")


def _same_type(op: Op, source: Type) -> Type:
    return source
