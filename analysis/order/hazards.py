"""Edges that would save a copy: an old value is read, and a target finished, before a write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from insitu.analysis.order.dependences import Edge, Segment, is_tensor
from insitu.ir import Op, Value

Hazards = Callable[[Segment, Collection[Op] | None], Iterator[Edge]]  # of all writes, or of some

VIEWS = tuple(
    f"tensor.{name}"
    for name in ("extract_slice", "collapse_shape", "expand_shape", "cast", "reshape")
)
_INSERTS = ("tensor.insert", "tensor.insert_slice", "vector.transfer_write")
_MOST_EDGES = 2_000  # of each kind, since each one updates the ancestors of all that follows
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


def reads_first(segment: Segment, only: Collection[Op] | None = None) -> Iterator[Edge]:
    """Each reader of a tensor or of its views, before the op that writes over it."""
    roots: dict[Value, Value] = {}
    readers: dict[Value, list[int]] = defaultdict(list)
    for position, op in enumerate(segment.ops):
        if op.name in VIEWS:
            roots[op.result] = roots.get(op.operands[0], op.operands[0])
        for value in filter(is_tensor, segment.uses[position] if op.name not in VIEWS else ()):
            readers[roots.get(value, value)].append(position)
    for position, op in enumerate(segment.ops):
        for into in destinations(op).values() if only is None or op in only else ():
            if not _is_blank(segment, root := roots.get(into, into)):
                for reader in readers[root][:_MOST_EDGES]:
                    overwrites = destinations(segment.ops[reader]).values()
                    if all(roots.get(value, value) is not root for value in overwrites):
                        yield reader, position


def targets_first(segment: Segment, only: Collection[Op] | None = None) -> Iterator[Edge]:
    """What an insert goes into, and where, before the first op that builds what it inserts."""
    for op in segment.ops:
        if op.name != "tensor.insert_slice" or not (only is None or op in only):
            continue
        value, chain = op.operands[0], list[int]()
        while value in segment.defined and len(chain) < _LONGEST_CHAIN:
            maker = segment.ops[position := segment.defined[value]]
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
        for needed in filter(segment.defined.__contains__, op.operands[1:]):
            yield from ((segment.defined[needed], position) for position in chain)


def _is_blank(segment: Segment, value: Value) -> bool:
    """A write to it needs no copy, whoever else uses it."""
    maker = segment.ops[segment.defined[value]] if value in segment.defined else None
    return maker is not None and maker.name in ("tensor.empty", "linalg.fill", "tensor.splat")


def feasible(segment: Segment, edges: Iterable[Edge]) -> list[Edge]:
    """Each in turn, unless it would close a cycle."""
    ancestors = [0] * len(segment.ops)  # as sets of bits, each with the op itself
    for position, row in enumerate(segment.before):
        ancestors[position] = 1 << position
        for earlier in row:
            ancestors[position] |= ancestors[earlier]
    kept: list[Edge] = []
    for (first, second), _ in zip(edges, range(_MOST_EDGES), strict=False):
        if not (ancestors[first] >> second & 1 or ancestors[second] >> first & 1):
            kept.append((first, second))
            added, bit = ancestors[first], 1 << second
            ancestors = [each | added if each & bit else each for each in ancestors]
    return kept
