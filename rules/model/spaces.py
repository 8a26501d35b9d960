"""Gives each tensor its memory space. No move changes it, so it is settled before the search."""

from __future__ import annotations

from collections import defaultdict

from msgspec.structs import replace

from insitu.ir import InputError, MemRefType
from insitu.rules.model.buffer_types import ANY_SPACE, converted
from insitu.rules.model.graph import Graph, Node


def settle_spaces(graph: Graph) -> None:
    """Also tells each tensor that is passed on what type its receiver has declared."""
    open_wants = {node: node.wanted for node in graph.nodes if _wanted_space(node) == ANY_SPACE}
    for node in open_wants:
        node.wanted = None
    _pass_wants_back(graph)
    if any(node.space or _wanted_space(node) for node in graph.nodes):
        _infer_spaces(graph)
    for node, wanted in open_wants.items():
        assert isinstance(wanted, MemRefType)
        node.wanted = replace(wanted, space=node.space)


def _infer_spaces(graph: Graph) -> None:
    for node in graph.nodes:
        node.widens = False  # a caller in another space has to copy anyway
    _pass_wants_back(graph)
    while _spread(graph):
        _pass_wants_back(graph)
    for node in graph.nodes:
        for other in node.incoming[1:] if node.declared is None else ():
            if other.space != node.incoming[0].space:
                raise _mismatch(node, node.incoming[0], other)


def _pass_wants_back(graph: Graph) -> None:
    for node in graph.nodes:
        if node.declared is not None and not node.widens:
            for source in node.incoming:
                source.wanted = node.declared


def _wanted_space(node: Node) -> str | None:
    return node.wanted.space if isinstance(node.wanted, MemRefType) else None


def _spread(graph: Graph) -> bool:
    """True if a parameter had to declare its type, because its callers disagree."""
    takers: defaultdict[Node, list[Node]] = defaultdict(list)
    pending = []
    for node in graph.nodes:
        givers = [*filter(None, [node.base, node.space_of]), *node.incoming]
        if isinstance(node.wanted, MemRefType):
            node.space, givers = node.wanted.space, []
        elif isinstance(node.declared, MemRefType):
            node.space, givers = node.declared.space, []
        for giver in givers:
            takers[giver].append(node)
        if not givers:
            pending.append(node)
    settled = set(pending)
    while pending:
        giver = pending.pop()
        for node in takers[giver]:
            if node not in settled:
                settled.add(node)
                node.space = giver.space
                pending.append(node)
    disputed = [
        node
        for signature in graph.signatures.values()
        for node in (*signature.parameters, *signature.outs.values())
        if node and not node.declared and any(other.space != node.space for other in node.incoming)
    ]
    for node in disputed:
        node.space = None
        node.declared = converted(graph, node, "fully-dynamic-layout-map")
    return bool(disputed)


def _mismatch(join: Node, first: Node, second: Node) -> InputError:
    names = [f"memory space {side.space or 'default'}" for side in (first, second)]
    return InputError(
        join.op.location,
        f"'{join.op.name}' joins a buffer in {names[0]} with one in {names[1]}",
        tuple(
            (side.op.location, f"this side is in {name}")
            for side, name in zip((first, second), names, strict=True)
        ),
    )
