"""The tensor dialect."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from insitu.ir import Attribute, Builder, Index, MemRefType, Op, TensorType, Type, Value, layouts
from insitu.ir.indices import Term, combine
from insitu.ir.layouts import Groups
from insitu.ir.types import Shape, is_static
from insitu.rules.extract.declared import check_space, describe_effects
from insitu.rules.extract.describer import Describer, Model
from insitu.rules.extract.dialects.arith import ELEMENTWISE_DIALECTS, constant, elementwise
from insitu.rules.extract.unknown import describe_regions
from insitu.rules.model.effects import Alias, Effects, New, Read, Update
from insitu.rules.model.graph import Extension, Node
from insitu.rules.model.registry import Declared
from insitu.rules.model.views import Border, Cast, Collapse, Expand, Slice, static


def tensor_type(value: Value) -> TensorType:
    assert isinstance(value.type, TensorType)
    return value.type


def sizes_of(value: Value, dynamic: Sequence[Value]) -> list[Index]:
    operands = iter(dynamic)
    return [next(operands) if size is None else size for size in tensor_type(value).shape or ()]


def slice_of(op: Op, part: Value) -> Slice:
    names = ("static_offsets", "static_sizes", "static_strides")
    offsets, sizes, strides = map(op.mixed, names, op.segments()[-3:])
    return Slice(offsets, sizes, strides, tensor_type(part).shape or ())


def padding_value(op: Op) -> Value | None:
    """What a pad puts everywhere, or None if that depends on the index."""
    simple = all(inner.name == "arith.constant" for inner in op.body.ops[:-1])
    (value,) = op.body.terminator.operands
    return value if simple and value not in op.body.arguments else None


def interior(op: Op, source: Node) -> Slice:
    return _box(op.mixed("static_low", op.segments()[1]), source)


def _box(offsets: Sequence[Term], part: Node) -> Slice:
    """Sizes that the part's type leaves open stay open, so that the two types agree."""
    shape, sizes = part.shape or (), part.sizes or ()
    return Slice(tuple(offsets), sizes, (1,) * len(shape), static(sizes))


def _view(op: Op) -> Effects:
    shape, other = tensor_type(op.result).shape, tensor_type(op.operands[0]).shape or ()
    view: Slice | Collapse | Expand | Cast = Cast(shape)
    if op.name == "tensor.extract_slice":
        view = slice_of(op, op.result)
    elif op.name == "tensor.collapse_shape":
        view = Collapse(_groups(op.get("reassociation"), other, shape or ()), other, shape or ())
    elif op.name == "tensor.expand_shape":
        sizes = op.mixed("static_output_shape", op.operands[1:])
        view = Expand(_groups(op.get("reassociation"), shape or (), other), sizes, shape or ())
    return Effects(reads=(), results=[Alias(operand=0, view=view)])


@lru_cache(layouts.MOST_REMEMBERED)
def _groups(groups: Groups, wide: Shape, narrow: Shape) -> Groups:
    """Unit dimensions are always grouped alike, so that a reshape is seen to undo another."""
    only_units = Collapse(groups, wide, narrow).drops_only_units
    return (layouts.unit_groups(wide, narrow) or groups) if only_units else groups


def _reshaped_type(op: Op, source: Type) -> Type | None:
    assert isinstance(source, MemRefType)
    is_dense = source.shape is None or layouts.fits(source, replace(source, layout=None))
    return replace(source, shape=tensor_type(op.result).shape, layout=None) if is_dense else None


def _reshape(d: Describer, op: Op) -> None:
    shape = d.pass_operand(1)
    shape.wanted = MemRefType(shape.shape, tensor_type(op.operands[1]).element)
    d.tick()
    d.read(shape)
    describe_effects(
        d, op, Effects(reads=(), results=[Alias(operand=0, buffer_type=_reshaped_type)])
    )


def _bitcast(d: Describer, op: Op) -> None:
    """If only one side is unranked, it has the other's shape."""
    source, old, new = op.operands[0], tensor_type(op.operands[0]), tensor_type(op.result)
    b = Builder(op.location)
    if old == new and old.shape is None:
        b.value("tensor.cast", [source], new)
    elif old.shape is None and new.shape is not None:
        b.value(op.name, [b.value("tensor.cast", [source], replace(old, shape=new.shape))], new)
    elif new.shape is None and old.shape is not None:
        b.value("tensor.cast", [b.value(op.name, [source], replace(new, shape=old.shape))], new)
    if b.ops:
        d.expand(op, b.ops)
    else:
        describe_effects(d, op, elementwise(op))


def _is_only_a_shape(d: Describer, value: Value) -> bool:
    """True for the window of a pooling op, which needs a buffer but no memory of its own."""
    type_, users = tensor_type(value), d.index.users[value]
    return (
        all(user.name.startswith("linalg.pooling_") for user in users)
        and all(user.operands.count(value) == 1 and user.operands[1] is value for user in users)
        and is_static(type_)
        and type_.encoding is None
        and re.fullmatch(r"i\d+|b?f(16|32|64)", str(type_.element)) is not None
    )


def _empty(d: Describer, op: Op) -> None:
    if d.index.users[op.result] and _is_only_a_shape(d, op.result):
        zero = "0" if str(tensor_type(op.result).element).startswith("i") else "0.0"
        constant(d, op, Attribute(f"dense<{zero}> : {op.result.type}"))
        return
    node = d.allocation(op.result.type, sizes_of(op.result, op.operands))
    check_space(d, node)
    d.bind(op.result, node)


def _dim(d: Describer, op: Op) -> None:
    node = d.graph.taken[op, 0] = d.operand(0)
    dimension = d.graph.indices.constant(op.operands[1]) if op.name == "tensor.dim" else None
    if node.sizes is None:
        d.graph.inspected.add(node)
    elif dimension is not None and 0 <= dimension < len(node.sizes):
        d.graph.indices.assume(op.result, node.sizes[dimension])


def _element(indices: Sequence[Value]) -> Slice:
    return Slice.box(indices, [1] * len(indices))


def _insert(op: Op) -> Effects:
    return Effects(results=[Update(operand=1, window=_element(op.operands[2:]), fills_window=True)])


def _insert_slice(d: Describer, op: Op) -> None:
    source, target = op.operands[:2]
    if pad := d.postponed.pop(source, None):
        d.expand(op, [pad, op])
        return
    window = slice_of(op, source)
    is_whole = d.is_whole(window, d.operand(1))
    if d.is_own_empty(target) and len(d.index.users[target]) > 1:
        node = assembled(d, target.type, d.operand(1).sizes)
    else:
        node = d.destination(1, inherits=not is_whole, own=False)
        d.keep_outside(node, window)
    d.transfer(d.operand(0), node, None if is_whole and source.type == target.type else window)
    d.bind(op.result, node)


def assembled(d: Describer, type_: Type, sizes: Sequence[Term] | None) -> Node:
    """A result to be made of pieces, which may be built in its storage beforehand."""
    node = d.view(d.allocation(type_, sizes), None, type_, inherits=False)
    node.is_destination, node.is_lazy = True, False
    return node


def _concat(d: Describer, op: Op) -> None:
    axis, values = op.get("dim"), _concat_parts(d, op)
    parts = [d.node(value) for value in values]
    ends: list[Term] = [0]
    for part in parts:
        ends.append(combine("+", ends[-1], (part.sizes or ())[axis]))
    sizes = list(parts[0].sizes or ())
    sizes[axis] = ends[-1]
    node = assembled(d, op.result.type, sizes)
    for part, start in zip(parts, ends, strict=False):
        window = _box([start if i == axis else 0 for i in range(len(sizes))], part)
        d.graph.tiles.add(d.transfer(part, node, window))
    d.bind(op.result, node)
    d.concats.setdefault(len(op.operands), {})[axis, op.operands] = op.result
    if replaced := len(op.operands) - len(values):
        held = tuple(map(d.node, op.operands[: replaced + 1]))
        d.graph.extensions.append(Extension(node, parts[0], held))


def _concat_parts(d: Describer, op: Op) -> list[Value]:
    """A concat that extends an earlier one takes that as its first part, to become a view of it."""
    values = list(op.operands)
    counts = [count for count in range(len(values) - 1, 1, -1) if count in d.concats]
    for count in counts if d.graph.may_place else ():
        prefix = d.concats[count].get((op.get("dim"), op.operands[:count]))
        users = d.index.users[prefix] if prefix else ()
        is_near = prefix and d.node(prefix).scope is d.scope
        if prefix and is_near and all(only_reads(user, prefix) for user in users):
            values[:count] = [prefix]
            break
    return values


def only_reads(user: Op, value: Value) -> bool:
    return bool(
        user.name in ("tensor.extract", "tensor.pad", "tensor.concat", "func.return")
        or (user.dialect in ELEMENTWISE_DIALECTS and user.name != "arith.select")
        or (user.indexing_maps and value not in user.operands[-len(user.results) :])
    )


def _waits_for_its_target(d: Describer, pad: Op) -> bool:
    """True if a pad is only inserted into a later tensor, in which it could then be built."""
    users = d.index.users[pad.result]
    if (
        len(users) != 1
        or users[0].name != "tensor.insert_slice"
        or users[0].operands[1] is pad.result
    ):
        return False
    insert, target, parents = users[0], users[0].operands[1], d.index.parents
    is_near = parents[insert] is parents[pad] and not d.scope.siblings
    is_later = target not in d.graph.born and d.index.definitions[target].name != "tensor.empty"
    is_plain = padding_value(pad) is not None and "nofold" not in pad.attributes
    is_on = d.graph.may_place and not d.options.test_analysis_only
    return is_near and is_later and is_plain and is_on and pad.result not in d.anchored


def _pad(d: Describer, op: Op) -> None:
    if _waits_for_its_target(d, op):
        d.graph.expansions[op], d.postponed[op.result] = [], replace(op)
        return
    source = d.graph.taken[op, 0] = d.operand(0)
    window = interior(op, source)
    lows, highs = map(op.mixed, ("static_low", "static_high"), op.segments()[1:])
    if any((d.graph.indices.constant(side) or 0) < 0 for side in (*lows, *highs)):
        raise d.fail("cannot bufferize negative padding: take a slice instead")
    sides = zip(window.offsets, window.sizes, highs, strict=True)
    sizes = [combine("+", combine("+", low, size), high) for low, size, high in sides]
    node = assembled(d, op.result.type, sizes)
    assert node.base
    node.base.space_of = source
    if padding_value(op) is None:
        node.is_computed = True
        # The whole result is generated first, and then its interior is copied in.
        d.write(node)
        describe_regions(d, op)
        d.finish()
        d.defer(op, d.transfer(source, node, window, wish=False))
    else:
        d.graph.tiles.add(d.piece(node, Border(window), node.type))
        # `nofold` asks for a buffer of its own, as packing for a cache does.
        wish = "nofold" not in op.attributes
        d.graph.tiles.add(d.transfer(source, node, window, wish=wish))
    d.bind(op.result, node)


def _splat(op: Op) -> Effects:
    sizes = sizes_of(op.result, op.operands[1:])
    return Effects(results=[New(sizes=sizes)], refills=op.operands[0])


def _gather(d: Describer, op: Op) -> None:
    source, indices = d.operand(0).sizes or (), d.operand(1).sizes or ()
    gathered = op.get("gather_dims")
    kept = [size for i, size in enumerate(source) if i not in gathered]
    if len(indices) - 1 + len(kept) != len(tensor_type(op.result).shape or ()):
        kept = [1 if i in gathered else size for i, size in enumerate(source)]
    describe_effects(d, op, Effects(reads=[0, 1], results=[New(sizes=[*indices[:-1], *kept])]))


MODELS: dict[str, Model] = {
    "tensor.bitcast": _bitcast,
    "tensor.cast": Declared(_view),
    "tensor.collapse_shape": Declared(_view),
    "tensor.concat": _concat,
    "tensor.dim": _dim,
    "tensor.empty": _empty,
    "tensor.expand_shape": Declared(_view),
    "tensor.extract": Declared(lambda op: Effects(reads=[Read(0, _element(op.operands[1:]))])),
    "tensor.extract_slice": Declared(_view),
    "tensor.from_elements": Declared(lambda op: Effects(results=[New()])),
    "tensor.gather": _gather,
    "tensor.generate": Declared(
        lambda op: Effects(results=[New(sizes=sizes_of(op.result, op.operands))])
    ),
    "tensor.insert": Declared(_insert),
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.rank": _dim,
    "tensor.reshape": _reshape,
    "tensor.scatter": Declared(lambda op: Effects(reads=[0, 2], results=[Update(operand=1)])),
    "tensor.splat": Declared(_splat),
}
