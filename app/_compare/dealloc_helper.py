"""Makes MLIR's `@dealloc_helper` something that the count of the peak can follow.

Where it cannot tell which buffers to free, MLIR stores their addresses in small lists and has this
function compare them. Here each call gives way to those comparisons. The result is only counted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

from msgspec.structs import replace

from insitu.ir import Attribute, Block, Builder, Op, Program, Value
from insitu.ir.dominance import definitions
from insitu.ir.types import I1

_EQUAL, _UNEQUAL = ({"predicate": Attribute(f"{number} : i64")} for number in (0, 1))


def unrolled(program: Program) -> Program:
    if not any(map(_calls_helper, program.module.walk())):
        return program
    return replace(program, module=_op(program.module, definitions(program.module)))


def _calls_helper(op: Op) -> bool:
    is_named = op.name == "func.call" and op.get("callee").startswith("dealloc_helper")
    return is_named and len(op.operands) == 5 and not op.results


def _op(op: Op, made_by: Mapping[Value, Op]) -> Op:
    regions = tuple(tuple(_block(block, made_by) for block in region) for region in op.regions)
    return replace(op, regions=regions) if regions else op


def _block(block: Block, made_by: Mapping[Value, Op]) -> Block:
    b = Builder()
    lists: defaultdict[Value, dict[object, Value]] = defaultdict(dict)
    answers: dict[Value, Sequence[Value]] = {}
    for op in block.ops:
        index = made_by.get(op.operands[-1]) if op.operands else None
        at = index.get("value") if index and index.name == "arith.constant" else None
        if op.name == "memref.store" and isinstance(at, int):
            lists[op.operands[1]][at] = op.operands[0]
        if _calls_helper(op):
            given = [made_by[v].operands[0] if _is_cast(made_by.get(v)) else v for v in op.operands]
            freed, retained, owned = (list(lists[each].values()) for each in given[:3])
            answers[given[3]], answers[given[4]] = _answers(b, freed, retained, owned)
        elif op.name == "memref.load" and at in range(len(answers.get(op.operands[0], ()))):
            assert isinstance(at, int)
            answer = answers[op.operands[0]][at]
            b.ops.append(Op("arith.ori", (answer, answer), op.results, location=op.location))
        else:
            b.ops.append(_op(op, made_by))
    return b.block(block.arguments)


def _is_cast(op: Op | None) -> bool:
    return op is not None and op.name == "memref.cast"


def _answers(
    b: Builder, freed: Sequence[Value], retained: Sequence[Value], owned: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """Whether to free each buffer, and whether each that is retained is now owned."""

    def fold(name: str, truths: Sequence[Value]) -> Value:
        return reduce(lambda one, other: b.value(name, [one, other], I1), truths)

    frees = []
    for at, (address, is_owned) in enumerate(zip(freed, owned, strict=False)):
        others = (*retained, *freed[:at])
        apart = [b.value("arith.cmpi", [address, other], I1, _UNEQUAL) for other in others]
        frees.append(fold("arith.andi", [is_owned, *apart]))
    owners = []
    for kept in retained if frees else ():
        same = [b.value("arith.cmpi", [kept, address], I1, _EQUAL) for address in freed]
        pairs = zip(same, owned, strict=False)
        owners.append(fold("arith.ori", [fold("arith.andi", pair) for pair in pairs]))
    return frees, owners
