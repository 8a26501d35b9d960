"""Undoes CSE on fills and empty tensors: One-Shot copies a shared fill for each op that writes."""

from __future__ import annotations

from collections import defaultdict

from msgspec.structs import replace

from insitu.ir import Block, Op, Program, TensorType, Value, run_passes

Use = tuple[Op, int]  # an op, and the position of an operand

_TAKE_NO_MORE_OPS = ("scf.forall.in_parallel", "vector.mask")
_READERS = ("tensor.concat", "tensor.dim", "tensor.extract", "tensor.pad", "vector.transfer_read")
_INSERTERS = ("tensor.insert_slice", "tensor.parallel_insert_slice")


def unshared(program: Program, *, readers_share: bool) -> Program:
    """With a fill or an empty tensor made anew just before each of its uses.

    If `readers_share`, the uses that only read keep the original, which moves fewer bytes but holds
    it for longer.
    """
    module = program.module
    for name in ("linalg.fill", "tensor.empty"):  # in this order, as new fills share their operand
        module = _Unsharing(module, name, readers_share).rebuilt(module, [])
    # Read back from MLIR, the copies of a fill no longer share the values of its region.
    return run_passes(replace(program, module=module), "")


class _Unsharing:
    def __init__(self, module: Op, name: str, readers_share: bool) -> None:
        homes = {op: b for x in module.walk() for r in x.regions for b in r for op in b.ops}
        makers = {op.result: op for op in homes if op.name == name and _gives_tensor(op)}
        uses: defaultdict[Op, list[Use]] = defaultdict(list)
        for op in homes:
            for at, operand in enumerate(op.operands):
                if operand in makers:
                    uses[makers[operand]].append((op, at))
        self._own: dict[Use, Op] = {}  # the op that is to be repeated for a use
        self._unused: set[Op] = set()
        for maker, all_uses in uses.items():
            served = [use for use in all_uses if not (readers_share and _only_reads(*use))]
            # One use within a loop shares the tensor between trips.
            if len(all_uses) > 1 or homes[all_uses[0][0]] is not homes[maker]:
                self._own |= dict.fromkeys(served, maker)
                if len(served) == len(all_uses):
                    self._unused.add(maker)

    def rebuilt(self, op: Op, before: list[Op]) -> Op:
        """Adds to `before` what is made for this op."""
        operands = list(op.operands)
        for at, operand in enumerate(op.operands):
            if maker := self._own.get((op, at)):
                operands[at] = Value(operand.type, operand.location)
                before.append(replace(self.rebuilt(maker, before), results=(operands[at],)))
        outer = before if op.name in _TAKE_NO_MORE_OPS else None
        regions = tuple(tuple(self._block(b, outer) for b in region) for region in op.regions)
        return replace(op, operands=tuple(operands), regions=regions)

    def _block(self, block: Block, outer: list[Op] | None) -> Block:
        ops: list[Op] = []
        for op in block.ops:
            if op not in self._unused:
                ops.append(self.rebuilt(op, ops if outer is None else outer))
        return Block(block.arguments, tuple(ops))


def _gives_tensor(op: Op) -> bool:
    return len(op.results) == 1 and isinstance(op.result.type, TensorType)


def _only_reads(op: Op, at: int) -> bool:
    if op.indexing_maps is not None:  # a structured op, whose results' destinations come last
        return at < len(op.operands) - len(op.results)
    return op.name in _READERS or (op.name in _INSERTERS and at == 0)
