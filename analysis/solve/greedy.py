"""The orders in which greedy strategies visit the sites."""

from __future__ import annotations

import random
from collections.abc import Sequence

from insitu.ir import Op
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Node


def visiting_order(graph: Graph, sites: Sequence[Node], strategy: str) -> list[Node]:
    """As in One-Shot, an op comes after its regions, and its operands go from left to right."""
    if strategy == "random":
        order = list(sites)
        random.Random(graph.options.analysis_fuzzer_seed).shuffle(order)
        return order
    ranks: dict[Op, int] = {}
    _number(graph.program.module, ranks)
    if strategy == "top-down":
        return sorted(sites, key=lambda site: ranks[site.op])
    first: set[Node] = set()
    if strategy == "bottom-up-from-terminators":
        last_ops = {scope.block.terminator for scope in graph.scopes.values() if scope.block.ops}
        yielded = (node for node in graph.nodes if node.op in last_ops)
        first = closure(yielded, lambda node: [*filter(None, [node.base]), *node.incoming])
    return sorted(sites, key=lambda site: (site not in first, -ranks[site.op]))


def pinned_first(order: Sequence[Node]) -> list[Node]:
    """Sites that are asked to stay in place go first."""
    return sorted(order, key=lambda site: not site.pin)


def _number(op: Op, ranks: dict[Op, int]) -> None:
    for region in op.regions:
        for block in region:
            for inner in block.ops:
                _number(inner, ranks)
    ranks[op] = len(ranks)
