"""The ops of a buffer program that move data or allocate, as sites with one move each."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from insitu._sites import Move, Site, buffer_fields
from insitu.analysis.buffers.ops import ALLOCATIONS
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.moving import Movement, movements
from insitu.ir import MemRefType, Op, Program, Value
from insitu.ir.dominance import definitions
from insitu.ir.indices import Indices
from insitu.ir.program import is_function
from insitu.ir.properties import with_properties
from insitu.rules.options import Options

_FRESH = Move(
    kind="fresh", target=None, source=None, moved=0, copied=0, refilled=0, allocated=0, position=0
)
_BUFFER = "a buffer"  # an output's values have no names in the source


class OutputSites:
    def __init__(self, program: Program, options: Options) -> None:
        self._definitions = definitions(program.module)
        indices = Indices(self._definitions, program.module)
        self._frequencies = Frequencies(program, options, indices)
        self._blocks = {op: block for block, op in program.outer_ops}
        self._movements = movements(program, self._frequencies)
        functions = filter(is_function, program.module.walk())
        self._functions = {op: each.get("sym_name") for each in functions for op in each.walk()}
        self._ids = {op: -number for number, op in enumerate(self._blocks, 1)}

    def fixed(self, priced: Collection[Op]) -> Iterator[Site]:
        """The ops that move data, but for those that a plan's moves account for."""
        for each in self._movements:
            if each.op not in priced:
                yield self._site(each.op, replace(self._move(each), kind="fixed"))

    def all(self, refilled: float) -> Iterator[Site]:
        """An allocation and the first op that sets all of it are one move, as in a plan.

        No op shows that it is a refill, so the last fills are taken for the `refilled` bytes.
        """
        moves = {each.op: self._move(each) for each in self._movements}
        for op, move in reversed(moves.items()):
            if move.source is None and op.indexing_maps is not None:
                moves[op] = replace(move, refilled=min(move.moved, refilled))
                refilled -= moves[op].refilled
        setters = {_written(op): op for op in reversed(moves)}
        for op, block in self._blocks.items():
            if op.name in ALLOCATIONS:
                setter = setters.get(op.result)
                owner = setter if setter and self._blocks[setter] is block else op
                move = moves.get(owner) or replace(_FRESH, **buffer_fields(op.result.type, None))
                size, times = self._bytes(op, op.result), self._frequencies.total(block)
                moves[owner] = replace(
                    move, kind="fresh", target=None, allocated=size, allocs=times
                )
        return (self._site(op, move) for op, move in moves.items())

    def _move(self, movement: Movement) -> Move:
        target, source = _written(movement.op), self._read(movement.op)
        return replace(
            _FRESH,
            kind="inplace",
            target=_BUFFER,
            source=_BUFFER if source else None,
            moved=movement.moved,
            copied=movement.copied,
            copies=movement.copies,
            **buffer_fields(target.type, source.type if source else None),
        )

    def _read(self, op: Op) -> Value | None:
        if op.name == "bufferization.clone" or len(_buffers(op)) > 1:
            return _buffers(op)[0] if _buffers(op) else op.operands[0]
        if op.indexing_maps is None and (load := self._definitions.get(op.operands[0])):
            is_load = load.name.endswith(("load", "read"))
            return next(iter(_buffers(load)), None) if is_load else None
        return None

    def _bytes(self, op: Op, buffer: Value) -> float:
        frequencies = self._frequencies
        return frequencies.total(self._blocks[op], frequencies.extents.byte_factors(buffer))

    def _site(self, op: Op, move: Move) -> Site:
        target = _written(op)
        return Site(
            id=self._ids[op],
            name=f"a buffer of '{op.name}'",
            op=op.name,
            function=self._functions.get(op),
            location=op.location,
            type=str(target.type),
            space=move.space,
            bytes=self._bytes(op, target),
            times=self._frequencies.total(self._blocks[op]),
            is_destination=True,
            moves=(move,),
            operation=with_properties(op),
        )


def _buffers(op: Op) -> list[Value]:
    return [value for value in op.operands if isinstance(value.type, MemRefType)]


def _written(op: Op) -> Value:
    """An op that allocates, or that has stayed on tensors, gives what it writes."""
    return op.results[0] if op.results else _buffers(op)[-1]
