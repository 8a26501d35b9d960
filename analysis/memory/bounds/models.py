"""For each criterion that rests on the schedule, what no schedule of a plan can get below."""

from __future__ import annotations

from functools import cache

from insitu.analysis.cost.measure import measure
from insitu.analysis.cost.reach import Reach
from insitu.analysis.memory import Policy
from insitu.analysis.memory.bounds.lifetimes import Lifetimes
from insitu.analysis.memory.bounds.occupancy import Gift, Occupancy
from insitu.analysis.memory.donors import donated_parameters
from insitu.analysis.solve.problem import Problem
from insitu.ir import TensorType
from insitu.rules.model.graph import Graph, Node, Scope


def occupancy_of(criterion: str, problem: Problem) -> Occupancy:
    graph, frequencies = problem.graph, problem.prices.frequencies
    if criterion == "peak":
        frees = graph.options.dealloc or any(write.frees for write in graph.writes)
        frees = frees or any(op.name == "memref.dealloc" for op in graph.program.module.walk())
        for block in graph.scopes:
            frequencies.per_call(block)
        if frees or frequencies.took_odds:
            return _live(problem)
    return _allocated(problem, "allocs" if criterion == "allocs" else "allocated")


def are_only_guides(graph: Graph) -> bool:
    """True if the models can steer a search, but bound nothing.

    They do not know a plugin's offers, nor the bounds that a workspace has for dynamic sizes.
    """
    has_room = graph.options.static and not all(node.is_static for node in graph.nodes)
    return graph.has_own_offers or has_room


def _live(problem: Problem) -> Occupancy:
    """The bytes that are live at once, at moments that the run behind `peak` is sure to reach."""
    graph, frequencies = problem.graph, problem.prices.frequencies
    reach = Reach(graph, frequencies)

    def size(node: Node) -> int:
        is_sure = node.is_static or frequencies.function(node.scope.block) not in reach.steered
        return problem.prices.size(node) if is_sure else 0

    return Occupancy(
        Lifetimes(graph, frequencies, reach.runs_in_each_call), cache(size), _gifts(problem)
    )


def _allocated(problem: Problem, criterion: str) -> Occupancy:
    """Buffers that are live together need allocations of their own, each made at least so often."""
    graph, frequencies = problem.graph, problem.prices.frequencies
    policy = Policy.of(graph.options)
    moves_out = policy.hoists or policy.rotates or policy.packs

    @cache
    def fewest_times(scope: Scope) -> float:
        times = frequencies.total(scope.block)
        if not moves_out or (scope.loop and scope.loop.is_parallel):
            return times
        if scope.parent:
            return min(times, fewest_times(scope.parent))
        function = frequencies.function(scope.block)
        return min(times, frequencies.total(function.body)) if function else times

    def size(node: Node) -> int:
        once, function = problem.prices.size(node), frequencies.function(node.scope.block)
        is_called = function is not None and bool(frequencies.call_graph.sites[function])
        if graph.options.static or (policy.packs and is_called):  # the caller's memory serves
            return 0
        if criterion == "allocs":
            return int(fewest_times(node.scope)) * (once > 0 and not policy.packs)
        return int(min(once * fewest_times(node.scope), problem.prices.of(node).bytes))

    shares = policy.reuses or policy.rotates or policy.packs
    lifetimes = Lifetimes(graph, frequencies, persists=not shares)
    own = 0 if graph.options.static else int(measure(graph.program, graph.options)[criterion])
    gifts = _gifts(problem)
    return Occupancy(
        lifetimes, cache(size), gifts, adds_functions=True, packs=policy.packs, own=own
    )


def _gifts(problem: Problem) -> list[Gift]:
    gifts, size = [], problem.prices.size
    donated = donated_parameters(problem.graph, problem.prices.frequencies.call_graph)
    for function, parameters in donated.items():
        largest: dict[object, int] = {}
        for node in parameters.values():
            largest[_kind(node)] = max(largest.get(_kind(node), 0), size(node))

        def fits(node: Node, largest: dict[object, int] = largest) -> bool:
            return _kind(node) in largest and (
                not node.is_static or size(node) <= largest[_kind(node)]
            )

        gifts.append(Gift(function, frozenset(parameters.values()), fits))
    return gifts


def _kind(node: Node) -> object:
    return node.type.element if isinstance(node.type, TensorType) else None, node.space
