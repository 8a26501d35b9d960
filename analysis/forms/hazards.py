"""Edges that would save a copy: an old value is read, and a target finished, before a write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from insitu.analysis.forms.dependences import is_tensor
from insitu.analysis.memory.order.precedence import Edge, Precedence
from insitu.ir import Op, Value

VIEWS = tuple(
    f"tensor.{name}"
    for name in ("extract_slice", "collapse_shape", "expand_shape", "cast", "reshape")
)
_INSERTS = ("tensor.insert", "tensor.insert_slice", "vector.transfer_write")
_MOST_READERS = 64  # before each write, or many writes to one tensor would be quadratic
_LONGEST_CHAIN = 32


def destinations(op: Op) -> dict[Value, Value]:
    """For each result, the operand that it would be written over."""
    if op.name in _INSERTS and op.results:
        return {op.result: op.operands[1]}
    if op.name == "scf.while":
        pairs = zip(op.results, op.operands, strict=False)
    elif op.dialect in ("linalg", "iree_linalg_ext", "tm_tensor", "scf", "affine"):
        pairs = zip(reversed(op.results), reversed(op.operands), strict=False)
    elif op.name == "func.call":
        by_type = {value.type: value for value in reversed(op.operands)}
        return {v: by_type[v.type] for v in op.results if is_tensor(v) and v.type in by_type}
    else:
        return {}
    return {
        result: into for result, into in pairs if is_tensor(result) and result.type == into.type
    }


def reads_first(block: Precedence) -> Iterator[Edge]:
    """Each reader of a tensor or of its views, before the op that writes over it."""
    roots: dict[Value, Value] = {}
    readers: dict[Value, list[int]] = defaultdict(list)
    for position, op in enumerate(block.ops[:-1]):
        if op.name in VIEWS:
            roots[op.result] = roots.get(op.operands[0], op.operands[0])
        for value in filter(is_tensor, block.uses[position] if op.name not in VIEWS else ()):
            readers[roots.get(value, value)].append(position)
    for position, op in enumerate(block.ops):
        for into in destinations(op).values():
            if not _is_blank(block, root := roots.get(into, into)):
                for reader in readers[root][-_MOST_READERS:]:
                    overwrites = destinations(block.ops[reader]).values()
                    if all(roots.get(value, value) is not root for value in overwrites):
                        yield reader, position


def targets_first(block: Precedence) -> Iterator[Edge]:
    """What an insert goes into, and where, before the first op that builds what it inserts."""
    for op in block.ops:
        if op.name != "tensor.insert_slice":
            continue
        value, chain = op.operands[0], list[int]()
        while value in block.defined and len(chain) < _LONGEST_CHAIN:
            maker = block.ops[position := block.defined[value]]
            if maker.name == "tensor.empty":
                break
            chain.append(position)
            value = (
                maker.operands[0]
                if maker.name in VIEWS
                else destinations(maker).get(value, op.result)
            )
            if value is op.result:
                break
        for needed in filter(block.defined.__contains__, op.operands[1:]):
            yield from ((block.defined[needed], position) for position in chain)


def _is_blank(block: Precedence, value: Value) -> bool:
    """A write to it needs no copy, whoever else uses it."""
    maker = block.ops[block.defined[value]] if value in block.defined else None
    return maker is not None and maker.name in ("tensor.empty", "linalg.fill", "tensor.splat")
