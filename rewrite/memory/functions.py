"""The functions that a schedule adds, or whose types it changes."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.ir.attributes import UNIT, Attribute
from insitu.ir.builder import Builder
from insitu.ir.program import Block, Op, Value
from insitu.ir.types import I1, FunctionType
from insitu.ir.workspace import WORKSPACE
from insitu.rewrite.memory.emit import Dimensions, Emitter
from insitu.rules.schedule import Veil, Workspace, Wrapper

_NO_MARKS = Attribute.dictionary({})


def with_workspaces(function: Op, workspaces: Sequence[Workspace]) -> Op:
    marks = []
    for workspace in workspaces:
        entries = {WORKSPACE: UNIT}
        if workspace.alignment:
            entries["llvm.align"] = Attribute.integer(workspace.alignment)
        marks.append(Attribute.dictionary(entries))
    return _with_arguments(function, [workspace.buffer for workspace in workspaces], marks)


def with_flags(function: Op, flags: int, name: str | None) -> list[Op]:
    """The function with flags among its results, after a wrapper if it is renamed."""
    old = function.get("function_type")
    new = FunctionType(old.inputs, (*old.results, *[I1] * flags))
    attributes = function.attributes.set("function_type", Attribute.of_type(new))
    inner = padded(replace(function, attributes=attributes), "res_attrs", flags)
    if name is None:
        return [inner]
    arguments = [Value(type_, function.location) for type_ in old.inputs]
    return _calling(function, _private(inner, name), Builder(), arguments, [])


def wrapped(function: Op, wrapper: Wrapper, dimensions: Dimensions) -> list[Op]:
    names = list(wrapper.names)
    inner = _with_arguments(function, names, [_NO_MARKS] * len(names))
    inner = _never_inlined(_private(inner, wrapper.function), "noinline")
    arguments = {old: Value(old.type, old.location) for old in function.body.arguments}
    out = Emitter(arguments, set())
    for storage in wrapper.storages:
        out.allocate(storage, dimensions)
    pools = list(map(out.use, wrapper.names.values()))
    return _calling(function, inner, out, list(arguments.values()), pools)


def identity(veil: Veil) -> Op:
    type_, location = veil.pool.type, veil.pool.location
    out, argument = Builder(location), Value(type_, location)
    out.op("func.return", [argument])
    attributes = {"function_type": Attribute.of_type(FunctionType((type_,), (type_,)))}
    function = Builder(location).op("func.func", [], [], attributes, [(out.block([argument]),)])
    return _never_inlined(_private(function, veil.function), "noinline", "optnone")


def padded(op: Op, name: str, added: int) -> Op:
    """With no attributes for the arguments or results that were added."""
    if not added or name not in op.attributes:
        return op
    listed = [*op.attributes[name].elements, *[_NO_MARKS] * added]
    return replace(op, attributes=op.attributes.set(name, Attribute.array(listed)))


def _with_arguments(function: Op, added: Sequence[Value], marks: Sequence[Attribute]) -> Op:
    old, (entry, *others) = function.get("function_type"), function.regions[0]
    new = FunctionType((*old.inputs, *(value.type for value in added)), old.results)
    given = function.attributes.get("arg_attrs")
    listed = [*(given.elements if given else [_NO_MARKS] * len(old.inputs)), *marks]
    changed = {"function_type": Attribute.of_type(new), "arg_attrs": Attribute.array(listed)}
    body = (Block((*entry.arguments, *added), entry.ops), *others)
    return replace(function, attributes=function.attributes.update(changed), regions=(body,))


def _private(function: Op, name: str) -> Op:
    changed = {"sym_name": Attribute.string(name), "sym_visibility": Attribute.string("private")}
    return replace(function, attributes=function.attributes.update(changed))


def _never_inlined(function: Op, *words: str) -> Op:
    given = function.attributes.get("passthrough")
    kept = [x for x in given.elements if x.value not in (*words, "alwaysinline")] if given else []
    passthrough = Attribute.array([*kept, *map(Attribute.string, words)])
    changed = {"no_inline": UNIT, "passthrough": passthrough}
    return replace(function, attributes=function.attributes.update(changed))


def _calling(
    function: Op, inner: Op, out: Builder, arguments: list[Value], further: list[Value]
) -> list[Op]:
    """The function with a body that ends in a call of `inner`, and then that."""
    out.location = function.location
    callee = {"callee": Attribute.symbol(inner.get("sym_name"))}
    call = out.op("func.call", arguments + further, inner.get("function_type").results, callee)
    out.op("func.return", call.results[: len(function.get("function_type").results)])
    return [replace(function, regions=((out.block(arguments),),)), inner]
