"""Evaluates the rules on a plan, apart from the search and its simplifications."""

from __future__ import annotations

from types import MappingProxyType

from msgspec import Struct

from insitu.analysis.solve.circuit import holds
from insitu.analysis.solve.diagnosis import read_conflict
from insitu.analysis.solve.problem import Charge, Problem
from insitu.ir import InputError, Location
from insitu.rules.model.demand import used_under
from insitu.rules.model.graph import Node, Offer
from insitu.rules.model.plan import Plan, chosen
from insitu.rules.model.type_inference import infer_types
from insitu.rules.options import CRITERIA


class Checked(Struct, frozen=True):
    plan: Plan
    charges: list[Charge]  # the work that the plan has to do
    charged: dict[str, float]  # what all that costs, by criterion


def check(problem: Problem, moves: dict[Node, Offer]) -> Checked:
    """Raises InputError if the plan is illegal."""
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

    move_of = {node: chosen(moves, node) for node in graph.nodes}.__getitem__
    used, paid = used_under(graph, move_of), {charge.node for charge in charges}
    copying = (node for node in used if (move := move_of(node)) and move.source)
    plan = Plan(
        MappingProxyType(dict(moves)),
        MappingProxyType(infer_types(graph, move_of)),
        frozenset(node for node in copying if node not in paid),
        frozenset(node for node in graph.nodes if node.may_move and node not in used),
    )
    charged = dict.fromkeys(CRITERIA, 0.0)
    for charge in charges:
        for name, amount in problem.amounts(charge).items():
            charged[name] += amount
    return Checked(plan, charges, charged)
