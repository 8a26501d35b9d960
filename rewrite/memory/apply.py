"""Rebuild a draft as its schedule says."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.ir.attributes import Attribute
from insitu.ir.program import NO_ATTRIBUTES, Block, Op, Program, Region, Value
from insitu.rewrite.memory.emit import Emitter
from insitu.rewrite.memory.functions import identity, padded, with_flags, with_workspaces, wrapped
from insitu.rules.schedule import ACCESS, Edge, Point, Schedule, Veil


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
        self._renames: dict[Value, Value] = {}
        self._allocations: set[Value] = set()
        # Known from the start, since a block may be written before the one that dominates it.
        for view in (view for row in self._views.values() for view in row):
            if isinstance(view, Veil):
                self._identities.setdefault(view.beside, []).append(identity(view))
            elif view.offset is None and not view.sizes and view.storage.type == view.buffer.type:
                self._renames[view.buffer] = view.storage
        self._scheduled = self._dropped.union(
            *(self._storages, self._views, self._releases, self._passed, self._received),
            *(self._renamed, self._identities, schedule.disarmed),
            *(schedule.workspaces, schedule.wrappers),
        )
        if self._releases:
            self._allocations.update(op.result for op in module.walk() if op.name == "memref.alloc")
            self._allocations.update(s.buffer for row in self._storages.values() for s in row)

    def op(self, op: Op, extra: Sequence[Value]) -> Op:
        renames = self._renames
        regions = op.regions
        if regions and not (op.indexing_maps and op.body.is_scalar):
            regions = tuple([self._region(region) for region in regions])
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
            rebuilt = padded(rebuilt, "arg_attrs", len(extra))
        if op in self._schedule.workspaces:
            rebuilt = with_workspaces(rebuilt, self._schedule.workspaces[op])
        return padded(rebuilt, "res_attrs", len(results) - len(op.results))

    def _region(self, region: Region) -> Region:
        detours: list[Block] = []
        blocks = [self._block(block, region, detours) for block in region]
        return (*blocks, *detours)

    def _block(self, block: Block, region: Region, detours: list[Block]) -> Block:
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
            for view in self._views.get(op, ()):
                if isinstance(view, Veil):
                    out.veil(view)
                elif view.buffer not in self._renames:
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
                out.ops += with_flags(new, self._returned[op], self._renamed.get(op))
            elif op in self._schedule.wrappers:
                out.ops += wrapped(new, self._schedule.wrappers[op], self._schedule.dimensions)
            else:
                out.ops.append(new)
        return out.block((*block.arguments, *self._received.get(block, ())))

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
