"""The error for a program that has no legal plan, with the derivation of a conflict."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from insitu.analysis.indices.proofs import WindowProver
from insitu.analysis.solve.circuit import Choice, Trial
from insitu.analysis.solve.descent import cautious, descend
from insitu.analysis.solve.diagnosis import Conflict, read_conflict
from insitu.analysis.solve.problem import RESTRICTIONS, Problem
from insitu.ir import InputError, Location
from insitu.rules.ground import specification
from insitu.rules.ground.local_facts import LocalFacts
from insitu.rules.ground.windows import Windows
from insitu.rules.model.graph import Node
from insitu.rules.query.derivation import derivation, sentence
from insitu.rules.query.source import Source

_MOST_STEPS = 60
_LARGEST_DERIVED = 1_000  # tensors that share storage, since spec.lp relates each two


def no_plan(problem: Problem) -> InputError:
    """Names a conflict that is left when all have been removed that can be."""
    graph, (circuit, numbers) = problem.graph, problem.whole()
    choice = _most_cautious(problem)
    values = circuit.evaluate(choice)
    left = [name for name, atom in problem.conflicts if values[numbers[atom]]]
    left.sort(key=lambda name: name.startswith(RESTRICTIONS))
    conflict = read_conflict(graph, left[0]) if left else None
    if not conflict or not (node := conflict.node):
        cause = conflict.cause if conflict else "the moves that are pinned or forbidden conflict"
        return InputError(Location(graph.program.name), f"no plan is legal: {cause}")
    notes = []
    if conflict.other and conflict.other is not node.op:
        role = "read" if conflict.rule == "read_after_write" else "tensor"
        notes.append((conflict.other.location, f"the conflicting {role} is here"))
    notes += _derived(problem, choice, conflict, node)
    return InputError(node.op.location, f"{_headline(node)}: {conflict.cause}", tuple(notes))


def _most_cautious(problem: Problem) -> Choice:
    """A plan that keeps to an experiment's restrictions, so that the conflict is their fault."""
    circuit, numbers = problem.whole()
    sites = range(len(circuit.widths))
    kept = [numbers[atom] for name, atom in problem.conflicts if name.startswith(RESTRICTIONS)]
    if not kept:
        return descend(circuit, sites)
    restricted = replace(circuit, conflicts=tuple(kept))
    trial = Trial(restricted, descend(restricted, sites))
    for site, position in enumerate(cautious(circuit)):
        before, violations = trial.choice[site], trial.violations
        trial.move(site, position)
        if trial.violations > violations:
            trial.move(site, before)
    return tuple(trial.choice)


def _headline(node: Node) -> str:
    demand: Node | None = node
    while demand and not (demand.pin and demand.pin.message):
        demand = demand.base if not demand.may_move else None
    if demand and demand.pin and demand.pin.message:
        return demand.pin.message
    if node.sizes is None:
        return "an unranked tensor cannot be copied"
    if node.scope.bans_allocation:
        return f"the region of '{node.scope.bans_allocation.name}' may hold no allocation"
    return "no plan is legal"


def _derived(
    problem: Problem, choice: Choice, conflict: Conflict, node: Node
) -> Iterator[tuple[Location, str]]:
    """The steps by which spec.lp finds the conflict. It knows nothing of a user's rules."""
    graph = problem.graph
    moves = {site: site.moves[at] for site, at in zip(problem.sites, choice, strict=True)}
    facts = LocalFacts(graph, moves, Windows(graph, WindowProver(graph)))
    (kin,) = facts.batches([node])
    if len(kin) > _LARGEST_DERIVED:
        return
    evaluation = specification.evaluate(facts, specification.CONFLICT, kin)
    start = f"conflict({conflict.rule},t({node.id}),"
    rows = sorted(evaluation.rows(specification.CONFLICT))
    if fact := next((row for row in rows if str(row).startswith(start)), None):
        words = Source(graph, problem.names).words
        steps = derivation(evaluation, fact, lambda atom: list(map(words, atom.arguments)))
        for number, step in list(enumerate(steps, 1))[-_MOST_STEPS:]:
            yield step.location or node.op.location, f"{number}. {sentence(step)}"
