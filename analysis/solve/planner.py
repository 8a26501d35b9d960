"""From a program to a checked plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyrsistent import pmap, pset

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.prices import CostFunction, Prices
from insitu.analysis.indices.proofs import WindowProver
from insitu.analysis.solve.circuit import Body, holds
from insitu.analysis.solve.diagnosis import no_plan, read_conflict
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
from insitu.rules.ground.relations import Row, evaluate
from insitu.rules.model.buffer_types import allocated_type
from insitu.rules.model.contents import trace_contents
from insitu.rules.model.demand import used_under
from insitu.rules.model.graph import Graph, Move, Node
from insitu.rules.model.naming import Names
from insitu.rules.model.plan import Plan
from insitu.rules.model.spaces import settle_spaces
from insitu.rules.model.type_inference import infer_types
from insitu.rules.moves.offers import offer_moves
from insitu.rules.options import Options
from insitu.rules.registry import Registry

Order = Callable[[Sequence[Node]], Sequence[Node]]
OwnRules = Callable[[Facts, Names, Callable[[Node], int]], str]  # given each tensor's bytes too


@dataclass(frozen=True, slots=True)
class Checked:
    plan: Plan
    charges: list[Charge]  # the work that the plan has to do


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
    naive: bool = False,
    name_all: bool = False,
) -> Problem:
    """`rules` are a user's own. `written` is the user's program, if the graph's is made of it."""
    frequencies = Frequencies(graph.program, graph.options, graph.indices)
    calls = frequencies.call_graph
    recursive = {f for group in calls.groups if calls.is_recursive(group) for f in group}
    for call in graph.calls.values():
        call.may_recurse = call.callee.op in recursive
    facts = Facts(graph, WindowProver(graph), naive=naive, complete=bool(rules) or name_all)
    prices, names = Prices(graph, frequencies, cost), Names(graph, written)
    extra = [rules(facts, names, prices.size)] if rules else []
    return Problem(facts, ground(facts, extra, name_all=name_all), prices, names)


def solve(
    problem: Problem,
    strategy: str,
    *,
    order: Order | None = None,
    banned: Sequence[Body] = (),
    progress: Progress | None = None,
) -> Outcome:
    """Raises InputError if no plan is legal."""
    graph = problem.graph
    try:
        search = Search(problem, parts_of(problem, banned), progress)
        if order:
            return search.greedy(order(problem.sites))
        if strategy == "optimal":
            return search.optimal()
        return search.greedy(greedy_order(problem, strategy))
    except Contradiction:
        raise no_plan(problem) from None
    except TimeoutError:
        cause = "no legal plan was found in time: raise --time-limit"
        raise InputError(Location(graph.program.name), cause) from None


def public_relations(problem: Problem, moves: dict[Node, Move]) -> dict[str, list[Row]]:
    facts = Facts(problem.graph, WindowProver(problem.graph), complete=True)
    return evaluate(facts, problem.names, problem.prices.size, moves)


def greedy_order(problem: Problem, strategy: str) -> list[Node]:
    sites = problem.sites
    if strategy == "copy-before-write":
        sites = [site for site in sites if not _is_written(site)]
    return visiting_order(problem.graph, sites, strategy)


def parts_of(problem: Problem, banned: Sequence[Body] = (), watched: Sequence[Body] = ()) -> Parts:
    return split(problem, [*banned, *unanalysed(problem)], watched)


def _is_written(site: Node) -> bool:
    return site.is_destination and not site.pin


def unanalysed(problem: Problem) -> list[Body]:
    """In the functions that the user has filtered out, every write goes to a new buffer."""
    names = problem.graph.options.no_analysis_func_filter
    functions = (op for op in problem.graph.signatures if is_function(op))
    ops = {inner for op in functions if op.get("sym_name") in names for inner in op.walk()}
    sites = (site for site in problem.sites if site.op in ops and _is_written(site))
    return [(problem.move_atoms[move],) for site in sites for move in site.moves if move.parent]


def check(problem: Problem, moves: dict[Node, Move]) -> Checked:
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

    def move_of(node: Node) -> Move | None:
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
    return Checked(plan, charges)
