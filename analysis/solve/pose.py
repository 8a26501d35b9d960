"""From a program to its problem: describe it, offer the moves, ground the rules and price them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf

from insitu.analysis.budget import Budget
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.prices import CostFunction, Prices
from insitu.analysis.indices.proofs import WindowProver
from insitu.analysis.solve.problem import Problem
from insitu.ir import Program
from insitu.rules.extract.describe import describe
from insitu.rules.ground.facts import Facts
from insitu.rules.ground.grounding import ground
from insitu.rules.ground.local_facts import LocalFacts
from insitu.rules.ground.windows import Windows
from insitu.rules.model.contents import trace_contents
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.model.naming import Names
from insitu.rules.model.registry import Registry
from insitu.rules.model.spaces import settle_spaces
from insitu.rules.moves.offers import offer_moves
from insitu.rules.options import Options

OwnRules = Callable[[Facts, Names, Callable[[Node], int]], str]  # given each tensor's bytes too


def build_graph(program: Program, options: Options, registry: Registry, *, prune: bool) -> Graph:
    """Unless pruned, sites keep the moves that no legal or cheapest plan could make."""
    graph = describe(program, options, registry)
    trace_contents(graph)
    settle_spaces(graph)
    offer_moves(graph, prune=prune)
    return graph


def prices_of(graph: Graph, cost: CostFunction | None = None) -> Prices:
    return Prices(graph, Frequencies(graph.program, graph.options, graph.indices), cost)


def pose(
    graph: Graph,
    *,
    cost: CostFunction | None = None,
    rules: OwnRules | None = None,
    written: Program | None = None,
    budget: Budget | None = None,
) -> Problem:
    """`rules` are a user's own. `written` is the user's program, if the graph's is made of it.

    Given a budget, its time limit or Ctrl-C leaves only the moves that are quick to ground.
    """
    prices, names = prices_of(graph, cost), Names(graph, written)
    facts = Facts(graph, WindowProver(graph), complete=bool(rules))
    extra = [rules(facts, names, prices.size)] if rules else []
    try:
        found = ground(facts, extra, deadline=budget.deadline if budget else inf)
    except (TimeoutError, KeyboardInterrupt) as error:
        if budget is None:
            raise
        if isinstance(error, KeyboardInterrupt):
            budget.interrupt()
        budget.is_over()
        found = ground(facts, extra, moves=_cautious_moves(facts))
        return Problem(facts, found, prices, names, is_cut_short=True)
    return Problem(facts, found, prices, names)


def _cautious_moves(facts: Facts) -> list[int]:
    """Those that copy before each write. They share little, so the rules have little to ground."""
    return [
        number
        for number, (site, move) in enumerate(facts.moves, 1)
        if move.parent is None
        or (move.parent is site.base and not site.is_written)
        or move is site.moves[-1]
    ]


def local_facts(graph: Graph, moves: Mapping[Node, Offer]) -> LocalFacts:
    """What spec.lp takes to judge a plan."""
    return LocalFacts(graph, moves, Windows(graph, WindowProver(graph)))
