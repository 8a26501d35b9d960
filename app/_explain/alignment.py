"""Which op of the source each op of an output comes from, whichever tool wrote it.

Locations do not survive a tool's printer, so the ops that compute are matched by name and shape.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher

from insitu.ir import MemRefType, Op, Program, TensorType, Value
from insitu.ir.dominance import definitions
from insitu.ir.program import is_function

Token = tuple[str, Hashable]  # what an op does, and on what shapes
Steps = Sequence[tuple[Op, Token]]
Key = Callable[[Op, Token], Hashable]  # None for an op that it does not match
_ON_TENSORS = {"memref.load": "tensor.extract", "memref.store": "tensor.insert"}
_INSERTS = ("tensor.insert_slice", "tensor.parallel_insert_slice", "tensor.pad")
_INTO_A_PART = "copy into a part"


def steps_of(op: Op) -> Iterator[Op]:
    """The ops in source order, but for those in the scalar bodies of linalg ops."""
    yield op
    for region in () if op.dialect == "linalg" else op.regions:
        for block in region:
            for inner in block.ops:
                yield from steps_of(inner)


def counterparts(source: Program, output: Program, *, surely: bool = False) -> dict[Op, Op]:
    """For the ops of the output that have one. Allocations, views and most copies have none.

    Fills and copies come and go, so they are matched only between the rest, and not if `surely`.
    """
    made_by = definitions(output.module)
    ours = [(op, token) for op in steps_of(source.module) for token in _source_tokens(op)]
    theirs = [(op, _output_token(op, made_by)) for op in steps_of(output.module)]
    shared = {token[0] for _, token in ours} & {token[0] for _, token in theirs}
    ours, theirs = ([each for each in side if each[1][0] in shared] for side in (ours, theirs))
    keys = [_steady_token, _steady_name] if surely else [_steady_token, _steady_name, _name]
    return dict(_aligned(ours, theirs, keys))


def origins(source: Program, output: Program) -> dict[Op, Op]:
    """For every op of the output. One without a counterpart prepares for the next that has one."""
    matched, found = counterparts(source, output), {}
    following = None
    for op in reversed(list(steps_of(output.module))):
        following = matched.get(op, following)
        if following:
            found[op] = following
    return found


def shape_of(value: Value) -> Hashable:
    is_shaped = isinstance(value.type, TensorType | MemRefType)
    return (value.type.shape, value.type.element) if is_shaped else None  # type: ignore[union-attr]


def _source_tokens(op: Op) -> list[Token]:
    if op.name in _INSERTS or op.name == "tensor.concat":
        parts = op.operands if op.name == "tensor.concat" else op.operands[:1]
        return [(_INTO_A_PART, shape_of(part)) for part in parts]
    return [_token(op)] if _is_landmark(op) else []


def _output_token(op: Op, made_by: dict[Value, Op]) -> Token:
    if op.name == "memref.copy":
        maker = made_by.get(op.operands[1])
        if maker and maker.name == "memref.subview":
            return _INTO_A_PART, shape_of(op.operands[0])
    return _token(op) if _is_landmark(op) else ("", None)


def _is_landmark(op: Op) -> bool:
    is_control = bool(op.regions) or op.dialect in ("scf", "cf", "func")
    return is_control or any(map(shape_of, op.operands))


def _token(op: Op) -> Token:
    if is_function(op):
        return op.name, op.get("sym_name")
    shapes = () if op.dialect == "scf" else tuple(filter(None, map(shape_of, op.operands)))
    return _ON_TENSORS.get(op.name, op.name), shapes


def _steady_token(op: Op, token: Token) -> Hashable:
    is_fill = op.dialect == "linalg" and len(list(filter(shape_of, op.operands))) == 1
    return None if is_fill or token[0] == _INTO_A_PART else token


def _steady_name(op: Op, token: Token) -> Hashable:
    """For ops whose shapes were folded."""
    return _steady_token(op, token) and token[0]


def _name(op: Op, token: Token) -> Hashable:
    return token[0]


def _aligned(ours: Steps, theirs: Steps, keys: Sequence[Key]) -> Iterator[tuple[Op, Op]]:
    """By the first key, and then by the next in each gap that is left."""
    if not (ours and theirs and keys):
        return
    known = [
        {at: k for at, step in enumerate(side) if (k := keys[0](*step))} for side in (ours, theirs)
    ]
    heres, theres = map(list, known)
    pairs = [(heres[a], theres[b]) for a, b in _matches(*(list(k.values()) for k in known))]
    here = there = 0
    for next_here, next_there in [*pairs, (len(ours), len(theirs))]:
        yield from _aligned(ours[here:next_here], theirs[there:next_there], keys[1:])
        if next_here < len(ours):
            yield theirs[next_there][0], ours[next_here][0]
        here, there = next_here + 1, next_there + 1


def _matches(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The common start is taken first: among repeated layers, the longest match may lie askew."""
    pairs = enumerate(zip(ours, theirs, strict=False))
    same = next((at for at, (one, other) in pairs if one != other), min(len(ours), len(theirs)))
    blocks = SequenceMatcher(None, ours[same:], theirs[same:], autojunk=False).get_matching_blocks()
    rest = [(same + a + at, same + b + at) for a, b, size in blocks for at in range(size)]
    return [(at, at) for at in range(same)] + rest
