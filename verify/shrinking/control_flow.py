"""The edits that simplify loops, branches, calls and blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from insitu.ir import Block, Builder, Op, Value
from insitu.ir.builder import segment_sizes
from insitu.ir.dominance import successor_operands
from insitu.verify.shrinking.surgery import Changes, calls_of, edited, functions_of, without

_FOR_LOOPS = ("scf.for", "affine.for")  # what they carry comes last among operands and arguments
_CHOICES = ("scf.if", "scf.index_switch", "scf.execute_region", "affine.if")


def without_yielded_value(module: Op) -> Changes:
    """A loop's init stands for what it no longer carries. A branch loses only unused results."""
    for op in module.walk():
        if op.name in (*_FOR_LOOPS, *_CHOICES):
            for position in range(len(op.results)):
                yield partial(_less_yielded, module, op, position)


def _less_yielded(module: Op, op: Op, position: int) -> Op:
    ends = [block.terminator for region in op.regions for block in region]
    ops = {
        end: [replace(end, operands=without(end.operands, [position]))]
        for end in ends
        if not end.successors
    }
    after, values = replace(op, results=without(op.results, [position])), {}
    if op.name in _FOR_LOOPS:
        at = len(op.operands) - len(op.results) + position
        values = dict.fromkeys(
            [op.results[position], op.body.arguments[1 + position]], op.operands[at]
        )
        body = replace(op.body, arguments=without(op.body.arguments, [1 + position]))
        after = replace(after, operands=without(op.operands, [at]), regions=((body,),))
    if op.name == "affine.for":
        *bounds, carried = op.get("operandSegmentSizes")
        after = replace(after, attributes=op.attributes.update(segment_sizes(*bounds, carried - 1)))
    return edited(module, {**ops, op: [after]}, values)


def with_region_inlined(module: Op) -> Changes:
    """One arm in the place of a branch, one trip for a loop, or a callee for its only call."""

    def inlined(op: Op, block: Block, passed: Sequence[Value], *gone: Op) -> Op:
        values = dict(zip(block.arguments, passed, strict=True))
        values.update(zip(op.results, block.terminator.operands, strict=True))
        return edited(module, {op: block.ops[:-1], **dict.fromkeys(gone, ())}, values)

    for op in module.walk():
        if op.name == "scf.for":
            yield partial(inlined, op, op.body, (op.operands[0], *op.operands[3:]))
        elif op.name == "affine.for":
            builder = Builder()
            first_trip = builder.index(0), *op.segments()[2]
            body = replace(op.body, ops=(*builder.ops, *op.body.ops))
            yield partial(inlined, op, body, first_trip)
        elif op.name in _CHOICES:
            yield from (partial(inlined, op, arm[0], ()) for arm in op.regions if len(arm) == 1)
    for function in functions_of(module):
        calls = calls_of(function, module)
        if len(calls) == len(function.regions[0]) == 1 and not calls_of(function, function):
            yield partial(inlined, calls[0], function.body, calls[0].operands, function)


def without_branch(module: Op) -> Changes:
    """A jump in the place of a choice."""
    for op in module.walk():
        for number, region in enumerate(op.regions):
            for at, block in enumerate(region if len(region) > 1 else ()):
                end = block.terminator
                for target, passed in zip(
                    end.successors, successor_operands(end) or (), strict=False
                ):
                    jump = Op(
                        "cf.br", end.operands[passed.start : passed.stop], successors=(target,)
                    )
                    blocks = list(region)
                    blocks[at] = replace(block, ops=(*block.ops[:-1], jump))
                    yield partial(_with_blocks, module, op, number, blocks, at)


def _with_blocks(module: Op, op: Op, number: int, blocks: list[Block], changed: int) -> Op:
    """Only those that can be reached stay. No change if the changed one leads to no exit."""
    if all(blocks[at].terminator.successors for at in _reached(blocks, changed)):
        return module
    places = {old: new for new, old in enumerate(sorted(_reached(blocks, 0)))}
    kept = []
    for block in (blocks[at] for at in places):
        end = block.terminator
        end = replace(end, successors=tuple(places[target] for target in end.successors))
        kept.append(replace(block, ops=(*block.ops[:-1], end)))
    regions = (*op.regions[:number], tuple(kept), *op.regions[number + 1 :])
    return edited(module, {op: [replace(op, regions=regions)]})


def _reached(blocks: Sequence[Block], start: int) -> set[int]:
    reached, pending = set(), [start]
    while pending:
        if (at := pending.pop()) not in reached:
            reached.add(at)
            pending += blocks[at].terminator.successors
    return reached


def with_blocks_merged(module: Op) -> Changes:
    """A block joins the only one that jumps to it."""
    for op in module.walk():
        for number, region in enumerate(op.regions):
            if len(region) > 1:
                jumps = Counter(to for block in region for to in block.terminator.successors)
                for at, block in enumerate(region):
                    end = block.terminator
                    if end.name == "cf.br" and jumps[end.successors[0]] == 1:
                        yield partial(_merged, module, op, number, at)


def _merged(module: Op, op: Op, number: int, at: int) -> Op:
    blocks = list(op.regions[number])
    jump = blocks[at].terminator
    target = blocks[jump.successors[0]]
    blocks[at] = replace(blocks[at], ops=(*blocks[at].ops[:-1], *target.ops))
    if (after := _with_blocks(module, op, number, blocks, at)) is module:
        return module
    return edited(after, {}, dict(zip(target.arguments, jump.operands, strict=True)))
