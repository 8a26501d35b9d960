"""The optimization problem of one program: its ground rules, and what each outcome costs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass

from insitu.analysis.cost.prices import Prices, Vector, add
from insitu.analysis.solve.circuit import Body, Circuit
from insitu.rules.ground.facts import Facts
from insitu.rules.ground.grounding import Ground
from insitu.rules.model.graph import Move, Node
from insitu.rules.model.naming import Names


@dataclass(frozen=True, slots=True)
class Charge:
    """A move's work is done, and paid for, where all of the body holds."""

    node: Node
    move: Move
    body: Body


class Problem:
    """Atoms are numbered as the ground rules number them."""

    def __init__(self, facts: Facts, ground: Ground, prices: Prices, names: Names) -> None:
        self.facts, self.graph, self.prices, self.names = facts, facts.graph, prices, names
        self.sites = facts.sites
        self.time_limit = self.graph.options.time_limit
        named = [atom for _, atom in ground.names]
        self.truth = 1 + max([0, *named, *(head for head, _ in ground.rules)])
        self.atoms = {name: atom or self.truth for name, atom in ground.names}
        self.move_atoms = {move: self.atoms[f"chosen({n})"] for move, n in facts.numbers.items()}
        self.site_atoms = [[self.move_atoms[move] for move in site.moves] for site in self.sites]
        self.conflicts = [(n, a) for n, a in self.atoms.items() if n.startswith("conflict(")]
        self._rules: defaultdict[int, list[Body]] = defaultdict(list, {self.truth: [()]})
        for head, body in ground.rules:
            self._rules[head].append(tuple(body))
        self.charges = list(self._charges())
        self._whole: tuple[Circuit, dict[int, int]] | None = None

    def _charges(self) -> Iterator[Charge]:
        for node in self.graph.nodes:
            for move in node.moves if node.may_move or node.source else ():
                body = [self.move_atoms[move]] if len(node.moves) > 1 else []
                if node not in self.facts.surely_used:
                    if not (used := self.atoms.get(f"used({node.id})")):
                        continue
                    body.append(used)
                if move.parent and move.source and (stays := self.stays(node)):
                    body.append(-stays)
                yield Charge(node, move, tuple(body))

    def forbidding(self, rule: str, bans: Mapping[Node, Sequence[Body]]) -> Problem:
        """The same problem, with a conflict at a node wherever one of its bodies holds."""
        other = copy(self)
        other._rules, other.conflicts = self._rules.copy(), [*self.conflicts]
        other._whole = None
        other.truth += len(bans) + 1  # which must stay the highest atom
        other._rules[other.truth] = [()]
        for atom, (node, bodies) in enumerate(bans.items(), self.truth + 1):
            other._rules[atom] = list(bodies)
            other.conflicts.append((f"conflict({rule},{node.id},{node.id})", atom))
        return other

    def stays(self, node: Node) -> int | None:
        return self.atoms.get(f"stays({node.id})")

    def costs(self) -> dict[Body, Vector]:
        weights, zero = self.prices.weights, self.prices.zero
        found: dict[Body, Vector] = {
            (atom,): weights(site, move)[0]
            for site, atoms in zip(self.sites, self.site_atoms, strict=True)
            for move, atom in zip(site.moves, atoms, strict=True)
        }
        for charge in self.charges:
            paid = weights(charge.node, charge.move)[1]
            if paid != zero:
                found[charge.body] = add(found.get(charge.body, zero), paid)
        return found

    def definitions(self, roots: Iterable[int]) -> dict[int, list[Body]]:
        """The rules behind some atoms, back to the moves."""
        moves = set(self.move_atoms.values())
        found: dict[int, list[Body]] = {}
        pending = list(roots)
        while pending:
            atom = pending.pop()
            if atom not in found and atom not in moves:
                bodies = found[atom] = list(dict.fromkeys(self._rules.get(atom, ())))
                pending += [abs(literal) for body in bodies for literal in body]
        return found

    def whole(self, also: Iterable[int] = ()) -> tuple[Circuit, dict[int, int]]:
        """The rules just as they were ground, and each atom's number in that circuit."""
        if also:
            return self._assembled(also)
        self._whole = self._whole or self._assembled(())
        return self._whole

    def _assembled(self, also: Iterable[int]) -> tuple[Circuit, dict[int, int]]:
        conflicts, costs = [atom for _, atom in self.conflicts], self.costs()
        charged = (abs(literal) for charge in self.charges for literal in charge.body)
        definitions = self.definitions([*conflicts, *charged, *also])
        stages = len(self.prices.stages)
        return assemble(self.site_atoms, definitions, conflicts, costs.items(), stages)


def assemble(
    sites: Sequence[Sequence[int]],
    definitions: Mapping[int, Sequence[Body]],
    conflicts: Iterable[int],
    costs: Iterable[tuple[Body, Vector]],
    stages: int,
) -> tuple[Circuit, dict[int, int]]:
    atoms = [*(atom for site in sites for atom in site), *definitions]
    numbers = {atom: number for number, atom in enumerate(atoms, 1)}

    def renumber(body: Body) -> Body:
        return tuple([numbers[lit] if lit > 0 else -numbers[-lit] for lit in body])

    circuit = Circuit(
        tuple(map(len, sites)),
        tuple(tuple(map(renumber, bodies)) for bodies in definitions.values()),
        tuple(sorted({numbers[atom] for atom in conflicts})),
        tuple((renumber(body), vector) for body, vector in costs),
        stages,
    )
    return circuit, numbers
