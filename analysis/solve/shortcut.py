"""Tries the plan in which no site pays anything, before the rules are ground with all moves open.

With its moves fixed, a long program grounds in a fraction of the time and memory. If that plan is
legal and pays only what every plan must, there is nothing to search for.
"""

from __future__ import annotations

from collections.abc import Callable

from insitu.analysis.solve.planner import check
from insitu.analysis.solve.problem import Charge, Problem
from insitu.ir import InputError
from insitu.rules.model.demand import surely_used
from insitu.rules.model.graph import Graph, Move, Node

FEWEST_SITES = 200  # below this, a failed try costs more than a good one saves


def pose_free_plan(graph: Graph, pose: Callable[[Graph], Problem]) -> Problem | None:
    """A problem with the optimal plan as its only one. If None, the graph is as it was."""
    offered = {node: node.moves for node in graph.nodes if len(node.moves) > 1}
    if len(offered) < FEWEST_SITES or not all(map(_has_free_move, offered)):
        return None
    needed, uses = surely_used(graph), graph.uses
    served = {node: node.serves for node in graph.nodes if node.serves is not None}
    chosen = {moves[0] for moves in offered.values()}
    dropped = {move for moves in offered.values() for move in moves} - chosen

    def is_unavoidable(charge: Charge) -> bool:
        may_vanish = charge.move.parent and charge.move.source
        return charge.node not in offered and charge.node in needed and not may_vanish

    for node, moves in offered.items():
        node.moves = moves[:1]
    for node, moves in served.items():
        node.serves = [move for move in moves if move in chosen]
    graph.uses = [use for use in uses if not use.only_for or not dropped.issuperset(use.only_for)]
    try:
        problem = pose(graph)
        if all(_is_free(c.move) or is_unavoidable(c) for c in check(problem, {}).charges):
            return problem
    except InputError:  # it is illegal
        pass
    for node, moves in offered.items():
        node.moves = moves
    for node, moves in served.items():
        node.serves = moves
    graph.uses = uses
    return None


def _has_free_move(site: Node) -> bool:
    first = site.moves[0]
    return _is_free(first) and (first.kind == "inplace" or not site.pin)


def _is_free(move: Move) -> bool:
    return bool(move.parent) and not move.source and not move.refill
