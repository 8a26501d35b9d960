"""The bytes that a program holds at its end in every order."""

from __future__ import annotations

from insitu.analysis.cost.prices import Prices
from insitu.ir.program import is_public
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Guard
from insitu.rules.moves.rearranging import rearrangement


def least_held(graph: Graph, prices: Prices) -> int:
    """Results that different ops compute are apart, so they need all that no argument can hold."""
    is_closed = all(node.guard is Guard.READ_ONLY for node in graph.nodes if node.supply)
    if not is_closed or graph.unknown or graph.calls:
        return 0
    destinations = (node for node in graph.nodes if node.is_destination)
    written = closure(destinations, lambda node: [*filter(None, [node.base]), *node.incoming])
    total = 0
    for function, signature in graph.signatures.items():
        if not is_public(function) or len(function.regions[0]) != 1 or signature.outs:
            continue
        computed = [
            node
            for node in map(graph.given.get, set(function.body.terminator.operands))
            if node and node.is_static and node.op.indexing_maps is not None
            if not node.refill and rearrangement(node.op) is None
        ]
        hosts = [n for n in signature.parameters if n and (not n.guard or n in written)]
        if all(host.is_static for host in hosts):
            total += max(sum(map(prices.size, computed)) - sum(map(prices.size, hosts)), 0)
    return total
