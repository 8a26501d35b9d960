"""Teach insitu ops, types and moves of your own. A plugin is a module with `register(plugin)`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from insitu import _plugin_checks as checks
from insitu._extensions import Extensions
from insitu._plugin_moves import Offer, Offers, PluginMove, Site
from insitu.ir import Attribute, Builder, MemRefType, Op, PlainType, TensorType, Type, Value
from insitu.ir.properties import with_properties
from insitu.rules.model.effects import Alias, Effects, New, Update
from insitu.rules.model.registry import Declared, TensorLike

__all__ = [
    "Alias",
    "Attribute",
    "Builder",
    "Effects",
    "MemRefType",
    "New",
    "Offer",
    "Op",
    "PlainType",
    "Plugin",
    "Site",
    "TensorType",
    "Type",
    "Update",
    "Value",
]

_REPLACEABLE = ("memref.alloc", "memref.copy", "memref.dealloc")


class Plugin:
    """What `register` is handed. Each op, type, move, meaning and replacement may be given once."""

    def __init__(self, extensions: Extensions) -> None:
        self._all = extensions

    def op(
        self,
        name: str,
        effects: Effects | Callable[[Op], Effects],
        *,
        rewrite: Callable[[Builder, Op, Sequence[Value]], Sequence[Value] | None] | None = None,
    ) -> None:
        """Describe an op on tensors. Without a `rewrite`, the same op takes buffers."""
        checks.op_name(name, self._all.models)
        where = checks.caller()
        given = (lambda _: effects) if isinstance(effects, Effects) else effects
        describe = checks.guarded(given, f"the effects of '{name}'", where)

        @cache
        def checked(op: Op) -> Effects:
            return checks.effects(describe(with_properties(op)), op, self._all, where)

        own = (
            None if rewrite is None else checks.guarded(rewrite, f"the rewrite of '{name}'", where)
        )
        self._all.models[name] = Declared(checked, own)

    def type(
        self,
        name: str,
        buffer_type: Callable[[Type], Type],
        *,
        allocate: Callable[[Builder, Type], Value] | None = None,
        copy: Callable[[Builder, Value, Value], None] | None = None,
        size: Callable[[Type], int] | None = None,
        is_compatible: Callable[[Type, Type], bool] | None = None,
    ) -> None:
        """Let a type such as `!my.grid`, with any parameters, bufferize as tensors do.

        `allocate`, `copy` and `size` are needed unless its buffer is a memref.
        """
        checks.type_name(name, self._all.types)
        where = checks.caller()

        def guarded(function: Any, role: str) -> Any:
            if function is None and role != "buffer_type":
                return None
            return checks.guarded(function, f"`{role}` of {name}", where)

        is_complete = None not in (allocate, copy, size)
        convert, measure = guarded(buffer_type, "buffer_type"), guarded(size or len, "size")
        self._all.types[name] = TensorLike(
            buffer_type=cache(
                lambda type_: checks.buffer_type(convert(type_), type_, is_complete, where)
            ),
            is_compatible=guarded(is_compatible or (lambda *_: False), "is_compatible"),
            allocate=guarded(allocate, "allocate"),
            copy=guarded(copy, "copy"),
            size=cache(lambda type_: checks.size(measure(type_), type_, where)),
        )

    def move(self, name: str, offers: Offers) -> None:
        """Add a move. `offers` is given each site in turn, and returns or yields its offers."""
        checks.move_name(name, self._all.moves)
        checks.function(offers, f"the move '{name}'")
        self._all.moves[name] = PluginMove(name, offers, checks.caller())

    def replace(
        self, name: str, replacement: Callable[[Builder, Op], Sequence[Value] | None]
    ) -> None:
        """Build other ops in place of each `memref.alloc`, `memref.copy` or `memref.dealloc`."""
        if name not in _REPLACEABLE:
            raise ValueError(f"cannot replace {name!r}: choose from {', '.join(_REPLACEABLE)}")
        checks.is_new(name, self._all.replacements, "a replacement")
        what = f"the replacement of '{name}'"
        self._all.replacements[name] = checks.guarded(replacement, what, checks.caller())

    def meaning(
        self, name: str, meaning: Callable[[Op, Sequence[Any]], Sequence[Any] | None] | str
    ) -> None:
        """Tell `run` and `verify` what an op does: as a function over arrays, or as another op."""
        checks.is_new(name, self._all.meanings, "a meaning")
        if isinstance(meaning, str):
            self._all.meanings[name] = meaning
            return
        checks.function(meaning, f"the meaning of '{name}'")
        visible = cache(with_properties)
        evaluate = checks.printing_aside()(meaning)
        self._all.meanings[name] = lambda op, operands: evaluate(visible(op), operands)

    def draw(
        self,
        name: str,
        operands: Sequence[str | Type],
        results: Sequence[str | Type],
        attributes: str = "",
    ) -> None:
        """Let `fuzz` draw the op with these types. Call it once for each signature to draw."""
        if isinstance(operands, str) or isinstance(results, str):
            raise TypeError(f"the operands and the results of '{name}' must be lists of types")
        types = tuple(map(str, operands)), tuple(map(str, results))
        self._all.drawn.append((name, *types, attributes))
