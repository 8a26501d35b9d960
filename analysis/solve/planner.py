"""From a program to a checked plan."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from pyrsistent import pmap, pset

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.prices import CostFunction, Prices, Vector
from insitu.analysis.indices.proofs import WindowProver
from insitu.analysis.solve.circuit import Body, holds
from insitu.analysis.solve.diagnosis import read_conflict
from insitu.analysis.solve.exact import LONG_STAGES
from insitu.analysis.solve.greedy import visiting_order
from insitu.analysis.solve.parts import Parts, split
from insitu.analysis.solve.problem import Charge, Problem
from insitu.analysis.solve.propagation import Contradiction
from insitu.analysis.solve.search import Outcome, Progress, Search
from insitu.ir import InputError, Location, Program
from insitu.ir.program import is_function
from insitu.rules.extract.describe import describe
from insitu.rules.ground.facts import Facts
from insitu.rules.ground.grounding import ground
from insitu.rules.ground.local_facts import LocalFacts
from insitu.rules.ground.relations import Row, evaluate
from insitu.rules.ground.windows import Windows
from insitu.rules.model.buffer_types import allocated_type
from insitu.rules.model.contents import trace_contents
from insitu.rules.model.demand import used_under
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.model.naming import Names
from insitu.rules.model.plan import Plan
from insitu.rules.model.spaces import settle_spaces
from insitu.rules.model.type_inference import infer_types
from insitu.rules.moves.offers import offer_moves
from insitu.rules.options import CRITERIA, Options
from insitu.rules.registry import Registry

Order = Callable[[Sequence[Node]], Sequence[Node]]
OwnRules = Callable[[Facts, Names, Callable[[Node], int]], str]  # given each tensor's bytes too


@dataclass(frozen=True)
class Checked:
    plan: Plan
    charges: list[Charge]  # the work that the plan has to do
    prices: Prices

    @cached_property
    def charged(self) -> dict[str, float]:
        """What all that work costs, by criterion."""
        totals = dict.fromkeys(CRITERIA, 0.0)
        for charge in self.charges:
            for name, amount in self.prices.of(charge.node).by_criterion(charge.move).items():
                totals[name] += amount
        return totals


def build_graph(program: Program, options: Options, registry: Registry, *, prune: bool) -> Graph:
    """Unless pruned, sites keep the moves that no legal or cheapest plan could make."""
    graph = describe(program, options, registry)
    trace_contents(graph)
    settle_spaces(graph)
    offer_moves(graph, prune=prune)
    return graph


def pose(
    graph: Graph,
    *,
    cost: CostFunction | None = None,
    rules: OwnRules | None = None,
    written: Program | None = None,
    deadline: float | None = None,
) -> Problem:
    """`rules` are a user's own. `written` is the user's program, if the graph's is made of it.

    Given a deadline, even an infinite one, the problem is cut short at that time or on Ctrl-C.
    """
    frequencies = Frequencies(graph.program, graph.options, graph.indices)
    prices, names = Prices(graph, frequencies, cost), Names(graph, written)
    facts = None

    def grounded(*, is_cut_short: bool) -> Problem:
        nonlocal facts
        facts = facts or Facts(graph, WindowProver(graph), complete=bool(rules))
        extra = [rules(facts, names, prices.size)] if rules else []
        if is_cut_short:
            found = ground(facts, extra, moves=_cautious_moves(facts))
        else:
            found = ground(facts, extra, deadline=inf if deadline is None else deadline)
        return Problem(facts, found, prices, names, is_cut_short=is_cut_short)

    try:
        problem = grounded(is_cut_short=False)
    except (TimeoutError, KeyboardInterrupt):
        if deadline is None:
            raise
        problem = grounded(is_cut_short=True)
    if deadline is not None:
        left = 0 if problem.is_cut_short else max(deadline - time.monotonic(), 0)
        problem.time_limit = min(problem.time_limit, left)
    return problem


def _cautious_moves(facts: Facts) -> list[int]:
    """Those that copy before each write. They share little, so the rules have little to ground."""
    return [
        number
        for number, (site, move) in enumerate(facts.moves, 1)
        if move.parent is None
        or (move.kind == "inplace" and not _is_written(site))
        or move is site.moves[-1]
    ]


def solve(
    problem: Problem,
    strategy: str,
    *,
    order: Order | None = None,
    banned: Sequence[Body] = (),
    progress: Progress | None = None,
) -> Outcome:
    """Raises InputError if no plan is legal."""

    def search(posed: Problem) -> Outcome:
        found = Search(posed, parts_of(posed, banned), progress)
        if order:
            return found.greedy(order(posed.sites))
        if strategy == "optimal":
            return found.optimal()
        return found.greedy(greedy_order(posed, strategy))

    start = time.monotonic()
    try:
        try:
            outcome = search(problem)
        except KeyboardInterrupt:  # before there was any plan
            outcome = replace(search(problem.within(0)), was_interrupted=True)
        if problem.is_cut_short:
            return replace(outcome, bound=problem.prices.zero, was_interrupted=True)
        if (relaxed := problem.relaxed()) is not problem and any(outcome.bound[:LONG_STAGES]):
            left = problem.time_limit - (time.monotonic() - start)
            return _bounded(outcome, search(relaxed.within(max(left, 0))).bound)
        return outcome if relaxed is problem else _bounded(outcome, problem.prices.zero)
    except Contradiction:
        if not problem.is_cut_short:
            from insitu.analysis.solve.no_plan import no_plan

            raise no_plan(problem) from None
    except TimeoutError:
        pass
    cause = "no legal plan was found in time: raise --time-limit"
    raise InputError(Location(problem.graph.program.name), cause)


def _bounded(outcome: Outcome, bound: Vector) -> Outcome:
    """A stage's bound says nothing of a plan that is not at the bounds of the stages before."""
    kept = (least * (outcome.cost[:n] == bound[:n]) for n, least in enumerate(bound))
    return replace(outcome, bound=tuple(kept))


def local_facts(graph: Graph, moves: Mapping[Node, Offer]) -> LocalFacts:
    """What spec.lp takes to judge a plan."""
    return LocalFacts(graph, moves, Windows(graph, WindowProver(graph)))


def public_relations(problem: Problem, moves: dict[Node, Offer]) -> dict[str, list[Row]]:
    facts = Facts(problem.graph, WindowProver(problem.graph), complete=True)
    return evaluate(facts, problem.names, problem.prices.size, moves)


def greedy_order(problem: Problem, strategy: str) -> list[Node]:
    sites = problem.sites
    if strategy == "copy-before-write":
        sites = [site for site in sites if not _is_written(site)]
    return visiting_order(problem.graph, sites, strategy)


def parts_of(problem: Problem, banned: Sequence[Body] = (), watched: Sequence[Body] = ()) -> Parts:
    return split(problem, [*banned, *problem.withheld, *unanalysed(problem)], watched)


def _is_written(site: Node) -> bool:
    return site.is_destination and not site.pin


def unanalysed(problem: Problem) -> list[Body]:
    """In the functions that the user has filtered out, every write goes to a new buffer."""
    names = problem.graph.options.no_analysis_func_filter
    functions = (op for op in problem.graph.signatures if is_function(op))
    ops = {inner for op in functions if op.get("sym_name") in names for inner in op.walk()}
    sites = (site for site in problem.sites if site.op in ops and _is_written(site))
    return [(problem.move_atoms[move],) for site in sites for move in site.moves if move.parent]


def check(problem: Problem, moves: dict[Node, Offer]) -> Checked:
    """Evaluates the rules with the moves fixed, apart from the search and its simplifications."""
    graph = problem.graph
    circuit, numbers = problem.whole()
    values = circuit.evaluate(tuple(site.moves.index(moves[site]) for site in problem.sites))
    for name, atom in problem.conflicts:
        if values[numbers[atom]]:
            conflict = read_conflict(graph, name)
            where = conflict.node.op.location if conflict.node else Location(graph.program.name)
            raise InputError(where, f"the plan is illegal: {conflict.cause}")
    truths = {atom: values[number] for atom, number in numbers.items()}
    charges = [charge for charge in problem.charges if holds(charge.body, truths)]

    def move_of(node: Node) -> Offer | None:
        return moves[node] if len(node.moves) > 1 else next(iter(node.moves), None)

    used, paid = used_under(graph, move_of), {charge.node for charge in charges}
    types = infer_types(graph, move_of)
    copying = (node for node in used if (move := move_of(node)) and move.source)
    plan = Plan(
        pmap(moves),
        pmap({node: t for node, t in types.items() if t != allocated_type(graph, node)}),
        pset([node for node in copying if node not in paid]),
        pset([node for node in graph.nodes if node.may_move and node not in used]),
    )
    return Checked(plan, charges, problem.prices)
