"""Which tensors have contents that are defined, and which have contents that anyone reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from insitu.rules.model.graph import Graph, Need, Node, Use

Item = TypeVar("Item")


def closure(seeds: Iterable[Item], onward: Callable[[Item], Iterable[Item]]) -> set[Item]:
    reached = set(seeds)
    pending = list(reached)
    while pending:
        for item in onward(pending.pop()):
            if item not in reached:
                reached.add(item)
                pending.append(item)
    return reached


def trace_contents(graph: Graph) -> None:
    into: defaultdict[Node, list[Node]] = defaultdict(list)
    out_of: defaultdict[Node, list[Node]] = defaultdict(list)
    flows = [*graph.also_feeds, *(pair for jump in graph.jumps for pair in jump.pairs)]
    read = [node for node in graph.nodes if node.is_observed]
    for use in graph.uses:
        if use.need is Need.CONTENTS:
            if use.feeds is None:
                read.append(use.node)
            else:
                flows.append((use.node, use.feeds))
    for source, target in flows:
        out_of[source].append(target)
        into[target].append(source)
    # What a piece is given, its whole has too.
    computed = [write.spares for write in graph.writes if write.spares and write.node.is_computed]
    computed += [node for node in graph.nodes if node.is_computed]
    for node in closure(computed, lambda node: out_of.get(node, ())):
        node.is_defined = True
    for node in closure(read, lambda node: into.get(node, ())):
        node.is_needed = True


def is_worth_keeping(graph: Graph, source: Node, target: Node) -> bool:
    """False if a copy from one to the other may be left out."""
    off = graph.options.without_exemptions
    return (source.is_defined or "undefined" in off) and (target.is_needed or "unread" in off)


def reads_by_node(graph: Graph) -> defaultdict[Node, list[Use]]:
    """The uses of each tensor's contents."""
    found: defaultdict[Node, list[Use]] = defaultdict(list)
    for use in graph.uses:
        if use.need is Need.CONTENTS:
            found[use.node].append(use)
    return found
