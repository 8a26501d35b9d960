"""In static code, a buffer of dynamic size is a view of room for the most that it can be."""

from __future__ import annotations

from collections import defaultdict
from math import prod

from msgspec.structs import replace

from insitu.analysis.cost.limit.check import size_sources
from insitu.analysis.cost.limit.sizes import Activation, Activations
from insitu.analysis.memory.pools.stage import Stage
from insitu.ir.errors import InputError
from insitu.ir.indices import Indices
from insitu.ir.intervals import TOO_MANY
from insitu.ir.program import Op, Value
from insitu.ir.types import MemRefType
from insitu.ir.workspace import MAX_SHAPE, MAX_VALUE
from insitu.rules.model.contents import closure
from insitu.rules.schedule import Schedule, Storage, View

HOW_TO_BOUND = f"give a bound with --max-size, {MAX_SHAPE}, {MAX_VALUE} or a cf.assert"


class Ceilings:
    """The most that sizes and trip counts come to in any call from outside."""

    def __init__(self, stage: Stage) -> None:
        self.indices = Indices.of(stage.program)
        activations = Activations(stage.calls, self.indices)
        unknowing = {function: activations.of(function) for function in stage.aliases}
        entries = (found for f, found in unknowing.items() if found and f not in stage.inner)

        def callees(caller: Activation) -> list[Activation]:
            functions = stage.calls.callee
            found = (x or unknowing.get(functions.get(op, op)) for op, x in caller.callees.items())
            return [each for each in found if each]

        self._shapes: dict[Value, tuple[int, ...]] = {}
        self._trips: dict[Op, int] = defaultdict(int)
        for activation in closure(entries, callees):
            for buffer, shape in activation.shapes.items():
                highest = tuple([most for _, most in shape])
                self._shapes[buffer] = tuple(map(max, highest, self._shapes.get(buffer, highest)))
            for loop, (_, most) in activation.trips.items():
                self._trips[loop] = max(self._trips[loop], most)

    def shape(self, buffer: Value) -> tuple[int, ...]:
        """A dynamic size is 0 where the op cannot run."""
        assert isinstance(buffer.type, MemRefType)
        return self._shapes.get(buffer) or tuple([size or 0 for size in buffer.type.shape or ()])

    def trips(self, loop: Op) -> int:
        return self._trips[loop]


def bound_sizes(stage: Stage) -> Schedule:
    """Raises InputError for a size without a bound."""
    dynamic = [op for op in stage.ops if op.name == "memref.alloc" and op.operands]
    if not dynamic:
        return Schedule()
    ceilings, storages, views = Ceilings(stage), {}, {}
    for alloc in dynamic:
        buffer, shape = alloc.result, ceilings.shape(alloc.result)
        assert isinstance(buffer.type, MemRefType)
        if prod(shape) >= TOO_MANY:
            listed, notes = size_sources(buffer, ceilings.indices)
            cause = f"--static needs a bound on the size of this {buffer.type}, which depends on"
            raise InputError(alloc.location, f"{cause} {listed}: {HOW_TO_BOUND}", notes)
        room = Value(replace(buffer.type, shape=shape), buffer.location)
        storages[alloc] = [Storage(room, (), alloc.attributes)]
        views[alloc] = [View(buffer, room, sizes=alloc.operands)]
    return Schedule(dropped=frozenset(dynamic), storages=storages, views=views)
