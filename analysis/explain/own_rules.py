"""Finds the copies and refills that a plan makes only because of one of the user's own rules."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.explain.alternatives import paid_by_tensor
from insitu.analysis.explain.wording import RULES
from insitu.analysis.solve.check import check
from insitu.analysis.solve.diagnosis import Conflict, read_conflict
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.strategies import solve
from insitu.rules.model.graph import Node, Offer


def copies_by_own_rule(problem: Problem, moves: Mapping[Node, Offer]) -> dict[Node, Conflict]:
    """What a plan moves that the optimum would not but for a rule, and where that rule fires.

    Each rule is lifted alone, and then all together, since two may forbid the same plan.
    """
    if not problem.graph.options.rules:
        return {}
    conflicts = [(read_conflict(problem.graph, name), atom) for name, atom in problem.conflicts]
    rules = sorted({conflict.rule for conflict, _ in conflicts}.difference(RULES))
    if not rules:
        return {}
    circuit, numbers = problem.whole()
    budget = Budget.of(problem.graph.options)
    ruled = solve(problem, "optimal", budget)
    blamed = _moved(problem, moves)
    found: dict[Node, Conflict] = {}
    for lifted in dict.fromkeys([*((rule,) for rule in rules), tuple(rules)]):
        free = reduce(Problem.ignoring, lifted, problem)
        best = solve(free, "optimal", budget)
        values = circuit.evaluate(tuple(s.moves.index(best.moves[s]) for s in problem.sites))
        fired = [conflict for conflict, atom in conflicts if values[numbers[atom]]]
        if fired and best.cost[MAIN] < ruled.cost[MAIN]:
            spared = _moved(free, best.moves)
            for node in (node for node, size in blamed.items() if spared.get(node, 0) < size):
                nearest = min(fired, key=lambda each: abs((each.node or node).id - node.id))
                found.setdefault(node, nearest)
    return found


def _moved(problem: Problem, moves: Mapping[Node, Offer]) -> dict[Node, float]:
    paid = paid_by_tensor(problem, check(problem, dict(moves)).charges)
    return {node: amounts["traffic"] for node, amounts in paid.items()}
