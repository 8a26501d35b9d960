"""Freezes a graph where it stands. Its records refer to one another, so they are not made anew."""

from __future__ import annotations

from functools import cache
from types import MappingProxyType
from typing import Any, NoReturn

from insitu.rules.model.graph import Graph

_READ_ONLY: dict[type, Any] = {list: tuple, set: frozenset, dict: MappingProxyType}


def freeze(graph: Graph) -> None:
    """From here on, no field of the graph or of a record in it can be set or added to."""
    scopes = graph.scopes.values()
    siblings = {scope.siblings for scope in scopes if scope.siblings}
    others = *scopes, *siblings, *graph.loops, *graph.calls.values(), *graph.signatures.values()
    for record in (*graph.nodes, *graph.uses, *others, graph):
        kind: type = type(record)
        for name in _collections(kind):
            if make := _READ_ONLY.get(type(held := getattr(record, name))):
                setattr(record, name, make(held))
        record.__class__ = _frozen(kind)


@cache
def _collections(kind: Any) -> list[str]:
    fields = kind.__annotations__.items()
    return [name for name, type_ in fields if type_.startswith(("list", "set", "dict"))]


@cache
def _frozen(kind: type) -> type:
    def refuse(record: object, name: str, *_: object) -> NoReturn:
        raise AttributeError(f"cannot change '{name}': the graph is frozen")

    return type(kind.__name__, (kind,), {"__setattr__": refuse, "__delattr__": refuse})
