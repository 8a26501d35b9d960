"""What the two programs must share outside their functions."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache

from insitu.ir import MemRefType, Op, TensorType, Type, Value
from insitu.ir.dense import fingerprint
from insitu.ir.program import is_public
from insitu.ir.properties import with_properties
from insitu.ir.types import is_static
from insitu.verify.convention import added_arguments
from insitu.verify.faults import Undecided
from insitu.verify.obligations import ALLOCATORS
from insitu.verify.symbols import Symbols, has_body, has_signature, is_mutable

_OF_GLOBALS = {
    *("sym_name", "sym_visibility", "type", "alignment"),
    *("constant", "is_mutable", "value", "initial_value"),
}


@lru_cache(maxsize=2)
def require_same_surroundings(source: Symbols, target: Symbols, fast_space: str | None) -> None:
    """Raises Undecided."""
    for name, old in source.ops.items():
        new = target.ops.get(name)
        if new is None and name in source.globals and is_public(old):
            raise Undecided(f"@{name} is gone").at(old.location)
        if new is not None and old.get("sym_visibility", "public") != new.get(
            "sym_visibility", "public"
        ):
            raise Undecided(f"the visibility of @{name} has changed").at(new.location)
    for name, new in target.globals.items():
        _require_same_global(name, source.globals.get(name), new)
    _require_same_rest(source, target)
    _require_known_spaces(source, target, fast_space)


def require_no_heap(target: Symbols, aliases: Mapping[str, str]) -> None:
    """`aliases` gives the built-in op that a plugin's stands for."""
    for op in target.program.module.walk():
        if aliases.get(op.name, op.name) in ALLOCATORS:
            raise Undecided("static code allocates on the heap").at(op.location)


def _require_same_global(name: str, old: Op | None, new: Op) -> None:
    """Its contents are a matter for the runs."""
    if _attributes(new, _OF_GLOBALS) != (_attributes(old, _OF_GLOBALS) if old else ()):
        raise Undecided(f"the attributes of @{name} have changed").at(new.location)
    if old is None:
        if is_public(new):
            raise Undecided(f"@{name} is public, and not the tensor program's").at(new.location)
        return
    before, after = old.get("type"), new.get("type")
    if not is_static(before) and _spelled(old) != _spelled(new):
        raise Undecided(f"the shape of @{name} is not constant").at(new.location)
    if is_public(old) and is_mutable(old) != is_mutable(new):
        raise Undecided(f"@{name} is mutable in only one of the programs").at(new.location)
    if isinstance(before, TensorType) and isinstance(after, MemRefType) and after.layout is None:
        after = TensorType(after.shape, after.element, before.encoding)
    if before != after or new.get("alignment", 1) < old.get("alignment", 1):
        raise Undecided(f"the type or the alignment of @{name} has changed").at(new.location)


def _require_same_rest(source: Symbols, target: Symbols) -> None:
    """Modules keep their attributes, and ops that no run looks into stay as they are."""
    before, after = (_rest(symbols, symbols.program.module) for symbols in (source, target))
    olds, news = list(before), list(after)
    for (old, wanted), (new, got) in zip(olds, news, strict=False):
        if wanted != got or (not old.name.endswith(".module") and _has_more_flags(new, old)):
            cause = (
                f"this '{new.name}' is not the tensor program's, and the prover cannot look into it"
            )
            raise Undecided(cause).at(new.location)
    if unmatched := olds[len(news) :] or news[len(olds) :]:
        op = unmatched[0][0]
        raise Undecided(f"only one of the programs has this '{op.name}'").at(op.location)


def _has_more_flags(new: Op, old: Op) -> bool:
    pairs = zip(new.walk(), old.walk(), strict=True)
    return any(not set(ours.properties) <= set(theirs.properties) for ours, theirs in pairs)


def _rest(symbols: Symbols, module: Op) -> Iterator[tuple[Op, Hashable]]:
    yield module, (module.name, _attributes(module, set()))
    for op in (op for region in module.regions for block in region for op in block.ops):
        if op.name.endswith(".module"):
            yield from _rest(symbols, op)
        elif not has_signature(op) and symbols.names.get(op) not in symbols.globals:
            yield op, _spelled(op)


def _spelled(outer: Op) -> Hashable:
    """Equal for ops that differ only in their locations."""
    numbers: dict[Value, int] = {}

    def numbered(values: tuple[Value, ...]) -> Hashable:
        return tuple((numbers.setdefault(x, len(numbers)), x.type) for x in values)

    rows = []
    for op in outer.walk():
        blocks = tuple(tuple((numbered(b.arguments), len(b.ops)) for b in r) for r in op.regions)
        values = numbered(op.operands), numbered(op.results)
        rows.append((op.name, _attributes(op, set()), values, op.successors, blocks))
    return tuple(rows)


def _attributes(op: Op, but: set[str]) -> tuple[tuple[str, str], ...]:
    named = with_properties(op).attributes.items()
    return tuple(sorted((name, fingerprint(value)) for name, value in named if name not in but))


def _require_known_spaces(source: Symbols, target: Symbols, fast_space: str | None) -> None:
    """The prover does not know which ops can reach a memory space."""
    used = {space: op for op in target.program.module.walk() for space in _spaces(op)}
    for op in source.program.module.walk() if used else ():
        for space in _spaces(op):
            used.pop(space, None)
    if fast_space in used:
        _require_only_for_temporaries(source, target, fast_space)
        del used[fast_space]
    for space, op in used.items():
        raise Undecided(f"the tensor program does not use the memory space {space}").at(op.location)


def _require_only_for_temporaries(source: Symbols, target: Symbols, space: str) -> None:
    """Code outside the module passes and takes buffers where it always has."""
    for name, new in target.ops.items():
        old = source.ops.get(name)
        if (
            old
            and has_signature(old)
            and has_signature(new)
            and (is_public(new) or not has_body(new))
        ):
            type_ = new.get("function_type")
            _, workspaces = added_arguments(new, len(old.get("function_type").inputs))
            types = [*type_.inputs[: workspaces.start], *type_.results]
            if any(isinstance(x, MemRefType) and x.space == space for x in types):
                cause = f"the signature of @{name} has a buffer in the fast memory"
                raise Undecided(cause).at(new.location)


def _spaces(op: Op) -> Iterator[str]:
    """Those that an op's types have, or that it asks for. An encoding may name one."""
    blocks = (block for region in op.regions for block in region)
    types: list[Type] = [x.type for x in (*op.results, *(x for b in blocks for x in b.arguments))]
    if has_signature(op):
        types += [*op.get("function_type").inputs, *op.get("function_type").results]
    for type_ in types:
        if isinstance(type_, MemRefType) and type_.space:
            yield type_.space
        elif isinstance(type_, TensorType) and type_.encoding:
            yield type_.encoding
    if op.name == "bufferization.alloc_tensor" and "memory_space" in op.attributes:
        yield op.attributes["memory_space"].text
