"""Rebuild a draft as its schedule says."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from insitu.ir.attributes import UNIT, Attribute
from insitu.ir.builder import Builder
from insitu.ir.program import NO_ATTRIBUTES, Block, Op, Program, Region, Value
from insitu.ir.types import I1, FunctionType
from insitu.ir.workspace import WORKSPACE
from insitu.rewrite.memory.emit import Emitter
from insitu.rules.schedule import ACCESS, Edge, Point, Schedule, Veil, Workspace


def apply_schedule(draft: Program, schedule: Schedule) -> Program:
    if not (schedule.storages or schedule.dropped or schedule.disarmed or schedule.releases):
        return draft
    return replace(draft, module=_Rebuilder(schedule, draft.module).op(draft.module, ()))


class _Rebuilder:
    """Values keep their identity, so only the ops that change are made anew."""

    def __init__(self, schedule: Schedule, module: Op) -> None:
        self._schedule = schedule
        self._dropped, self._storages = schedule.dropped, schedule.storages
        self._views, self._releases = schedule.views, schedule.releases
        self._passed, self._received = schedule.passed, schedule.received
        self._returned, self._renamed = schedule.returned, schedule.renamed
        self._identities: dict[Op, list[Op]] = {}
        for veil in (veil for row in schedule.veils.values() for veil in row):
            self._identities.setdefault(veil.beside, []).append(_identity(veil))
        self._scheduled = self._dropped.union(
            *(self._storages, self._views, self._releases, self._passed, self._received),
            *(self._renamed, self._identities, schedule.veils, schedule.workspaces),
            schedule.disarmed,
        )
        self._renames: dict[Value, Value] = {}
        self._allocations: set[Value] = set()
        # Known from the start, since a block may be written before the one that dominates it.
        for row in self._views.values():
            for view in row:
                is_whole = view.offset is None and not view.sizes
                if is_whole and view.storage.type == view.buffer.type:
                    self._renames[view.buffer] = view.storage
        if self._releases:
            self._allocations.update(op.result for op in module.walk() if op.name == "memref.alloc")
            self._allocations.update(s.buffer for row in self._storages.values() for s in row)

    def op(self, op: Op, extra: Sequence[Value]) -> Op:
        renames = self._renames
        regions = op.regions and tuple([self._region(region) for region in op.regions])
        kept = regions == op.regions and not extra and op not in self._scheduled
        if kept and renames.keys().isdisjoint(op.operands):
            return op
        attributes = op.attributes
        if extra and "operandSegmentSizes" in attributes:
            *sizes, last = op.get("operandSegmentSizes")
            segments = Attribute.integers([*sizes, last + len(extra)], "i32")
            attributes = attributes.set("operandSegmentSizes", segments)
        if op.name == "func.call" and op in self._renamed:
            attributes = attributes.set("callee", Attribute.symbol(self._renamed[op]))
        results = (*op.results, *self._received.get(op, ()))
        rebuilt = Op(
            op.name,
            (*[renames.get(value, value) for value in op.operands], *extra),
            results,
            attributes,
            regions,
            op.successors,
            op.location,
            op.indexing_maps,
            op.origin,
        )
        if op.name == "func.call":
            rebuilt = _pad(rebuilt, "arg_attrs", len(extra))
        if op in self._schedule.workspaces:
            rebuilt = _with_workspaces(rebuilt, self._schedule.workspaces[op])
        return _pad(rebuilt, "res_attrs", len(results) - len(op.results))

    def _region(self, region: Region) -> Region:
        detours: list[Block] = []
        blocks = [self._block(block, region, detours) for block in region]
        return (*blocks, *detours)

    def _block(self, block: Block, region: Region, detours: list[Block]) -> Block:
        if self._is_untouched(block):
            return block
        out = Emitter(self._renames, self._allocations)
        for op in block.ops:
            if not (op in self._scheduled or op.successors or op in self._returned):
                out.ops.append(self.op(op, ()))
                continue
            out.ops += self._identities.get(op, ())
            for release in self._releases.get(op, ()):
                out.release(release)
            for storage in self._storages.get(op, ()):
                out.allocate(storage, self._schedule.dimensions)
            for veil in self._schedule.veils.get(op, ()):
                out.veil(veil)
            for view in self._views.get(op, ()):
                if view.buffer not in self._renames:
                    out.view(view, self._schedule.dimensions)
            if op in self._schedule.choices:
                out.choose(self._schedule.choices[op])
            if op in self._dropped:
                continue
            if op in self._schedule.disarmed:
                new = replace(self.op(op, ()), name=ACCESS, attributes=NO_ATTRIBUTES)
            elif op.name == "cf.br":
                new = self.op(op, self._along((op, 0), out))
            else:
                new = self.op(op, self._extra(op, out))
                if op.successors:
                    targets = [
                        self._detour((op, n), region, detours) for n in range(len(op.successors))
                    ]
                    new = replace(new, successors=tuple(targets))
            if op in self._returned:
                out.ops += _with_flags(new, self._returned[op], self._renamed.get(op))
            else:
                out.ops.append(new)
        return out.block((*block.arguments, *self._received.get(block, ())))

    def _is_untouched(self, block: Block) -> bool:
        """True for most bodies of `linalg` ops, which are most of a model's blocks."""
        scheduled, renamed = self._scheduled, self._renames.keys()
        for op in block.ops:
            if (
                op.regions
                or op.successors
                or op in scheduled
                or not renamed.isdisjoint(op.operands)
            ):
                return False
        return block not in scheduled

    def _extra(self, point: Point, out: Emitter) -> Sequence[Value]:
        return [out.use(value) for value in self._passed[point]] if point in self._passed else ()

    def _along(self, edge: Edge, out: Emitter) -> Sequence[Value]:
        for release in self._releases.get(edge, ()):
            out.release(release)
        return self._extra(edge, out)

    def _detour(self, edge: Edge, region: Region, detours: list[Block]) -> int:
        """The block to branch to: a new one, if anything happens on this edge alone."""
        branch, position = edge
        target = branch.successors[position]
        if edge not in self._releases and edge not in self._passed:
            return target
        out = Emitter(self._renames, self._allocations)
        out.location = branch.location
        arguments = [Value(value.type, value.location) for value in region[target].arguments]
        operands = (*arguments, *self._along(edge, out))
        out.ops.append(Op("cf.br", operands, successors=(target,), location=branch.location))
        detours.append(out.block(arguments))
        return len(region) + len(detours) - 1


def _with_workspaces(function: Op, workspaces: Sequence[Workspace]) -> Op:
    old, (entry, *others) = function.get("function_type"), function.regions[0]
    buffers = [workspace.buffer for workspace in workspaces]
    new = FunctionType((*old.inputs, *(buffer.type for buffer in buffers)), old.results)
    given = function.attributes.get("arg_attrs")
    marks = list(given.elements) if given else [Attribute.dictionary({})] * len(old.inputs)
    for workspace in workspaces:
        aligned = {"llvm.align": Attribute.integer(workspace.alignment)}
        marks.append(
            Attribute.dictionary({WORKSPACE: UNIT} | (aligned if workspace.alignment else {}))
        )
    changed = {"function_type": Attribute.of_type(new), "arg_attrs": Attribute.array(marks)}
    body = (Block((*entry.arguments, *buffers), entry.ops), *others)
    return replace(function, attributes=function.attributes.update(changed), regions=(body,))


def _identity(veil: Veil) -> Op:
    arena = veil.pool
    out, argument = Builder(arena.location), Value(arena.type, arena.location)
    out.op("func.return", [argument])
    attributes = {
        "sym_name": Attribute.string(veil.function),
        "sym_visibility": Attribute.string("private"),
        "function_type": Attribute.of_type(FunctionType((arena.type,), (arena.type,))),
        "no_inline": UNIT,
        "passthrough": Attribute.array(
            [Attribute.string(word) for word in ("noinline", "optnone")]
        ),
    }
    return Builder(arena.location).op("func.func", [], [], attributes, [(out.block([argument]),)])


def _with_flags(function: Op, flags: int, name: str | None) -> list[Op]:
    """The function with flags among its results, after a wrapper if it is renamed."""
    old = function.get("function_type")
    new = FunctionType(old.inputs, (*old.results, *[I1] * flags))
    attributes = function.attributes.set("function_type", Attribute.of_type(new))
    if name is None:
        return [_pad(replace(function, attributes=attributes), "res_attrs", flags)]
    private = {"sym_name": Attribute.string(name), "sym_visibility": Attribute.string("private")}
    inner = _pad(replace(function, attributes=attributes.update(private)), "res_attrs", flags)
    out = Builder(function.location)
    arguments = [Value(type_, function.location) for type_ in old.inputs]
    call = out.op("func.call", arguments, new.results, {"callee": Attribute.symbol(name)})
    out.op("func.return", call.results[: len(old.results)])
    return [replace(function, regions=((out.block(arguments),),)), inner]


def _pad(op: Op, name: str, added: int) -> Op:
    """With no attributes for the arguments or results that were added."""
    if not added or name not in op.attributes:
        return op
    listed = [*op.attributes[name].elements, *[Attribute.dictionary({})] * added]
    return replace(op, attributes=op.attributes.set(name, Attribute.array(listed)))
