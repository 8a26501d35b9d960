"""Cuts a problem into parts that can be solved apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.circuit import Body, Choice, Circuit, total
from insitu.analysis.solve.problem import Problem, assemble
from insitu.analysis.solve.propagation import Propagation
from insitu.rules.model.graph import Move, Node


@dataclass(frozen=True, slots=True)
class Part:
    circuit: Circuit  # the very same object for all parts of one shape
    sites: list[Node]
    moves: list[list[Move]]  # those of each site that are still open

    def choice(self, moves: Mapping[Node, Move]) -> Choice:
        return tuple(
            row.index(moves[site]) for site, row in zip(self.sites, self.moves, strict=True)
        )


@dataclass(frozen=True, slots=True)
class Parts:
    open: list[Part]
    settled: dict[Node, Move]  # sites with one legal move
    constant: Vector  # what every legal plan pays
    rest: Callable[[Body], Body | None]  # what is still open of a body, or None if it is false
    homes: dict[int, tuple[int, int]]  # if any body is watched: each atom's part and number there

    def locate(self, watched: Iterable[Body]) -> Iterator[tuple[int | None, Body]]:
        """For those that may hold: the part that decides it, if any, and the body in its terms."""
        for body in watched:
            if (rest := self.rest(body)) is not None:
                local = tuple(self.homes[abs(lit)][1] * (1 if lit > 0 else -1) for lit in rest)
                yield self.homes[abs(rest[0])][0] if rest else None, local


@dataclass(slots=True)
class _Draft:
    sites: list[int] = field(default_factory=list)
    atoms: list[int] = field(default_factory=list)
    costs: list[tuple[Body, Vector]] = field(default_factory=list)


def split(problem: Problem, banned: Sequence[Body] = (), watched: Sequence[Body] = ()) -> Parts:
    """A plan under which a banned body holds is illegal. Raises Contradiction if none is legal."""
    costs, ban = dict.fromkeys(watched, problem.prices.zero) | problem.costs(), problem.truth + 1
    conflicts = [atom for _, atom in problem.conflicts]
    mentioned = (abs(literal) for body in (*costs, *banned) for literal in body)
    definitions = problem.definitions([*conflicts, *mentioned])
    bans = {ban + position: [body] for position, body in enumerate(banned)}
    known = Propagation(problem.site_atoms, definitions | bans, [*conflicts, *bans])
    paid = [(rest, v) for body, v in costs.items() if (rest := known.rest(body)) is not None]
    roots = [*known.forbidden, *(abs(literal) for body, _ in paid for literal in body)]
    definitions = _still_open(definitions | bans, known, roots)
    open_atoms = [
        [a for a in site if known.value.get(a) is not False] for site in problem.site_atoms
    ]

    groups = _Groups()
    for site in open_atoms:
        groups.join(site[0], site)
    for head, bodies in definitions.items():
        for body in bodies:
            groups.join(head, body)
    for body, _ in paid:
        if len(body) > 1:
            groups.join(abs(body[0]), body)

    drafts: defaultdict[int, _Draft] = defaultdict(_Draft)
    moves = {atom: move for move, atom in problem.move_atoms.items()}
    settled = {}
    for position, site in enumerate(open_atoms):
        if len(site) == 1:
            settled[problem.sites[position]] = moves[site[0]]
        else:
            drafts[groups.find(site[0])].sites.append(position)
    for atom in sorted(definitions):
        drafts[groups.find(atom)].atoms.append(atom)
    for body, vector in paid:
        if body:
            drafts[groups.find(abs(body[0]))].costs.append((body, vector))

    stages = len(problem.prices.stages)
    shapes: dict[Circuit, Circuit] = {}
    parts: list[Part] = []
    homes: dict[int, tuple[int, int]] = {}
    for draft in drafts.values():
        sites = [open_atoms[position] for position in draft.sites]
        own = {atom: definitions[atom] for atom in draft.atoms}
        forbidden = (atom for atom in draft.atoms if atom in known.forbidden)
        circuit, numbers = assemble(sites, own, forbidden, draft.costs, stages)
        if watched:
            homes.update((atom, (len(parts), number)) for atom, number in numbers.items())
        nodes = [problem.sites[position] for position in draft.sites]
        offered = [[moves[atom] for atom in site] for site in sites]
        parts.append(Part(shapes.setdefault(circuit, circuit), nodes, offered))
    constant = total((vector for body, vector in paid if not body), stages)
    return Parts(parts, settled, constant, known.rest, homes)


def _still_open(
    definitions: dict[int, list[Body]], known: Propagation, roots: list[int]
) -> dict[int, list[Body]]:
    found: dict[int, list[Body]] = {}
    while roots:
        atom = roots.pop()
        if atom in definitions and atom not in found:
            found[atom] = [rest for body in definitions[atom] if (rest := known.rest(body))]
            roots += [abs(literal) for body in found[atom] for literal in body]
    return {atom: bodies for atom, bodies in found.items() if bodies or atom not in known.forbidden}


class _Groups:
    def __init__(self) -> None:
        self._heads: dict[int, int] = {}

    def find(self, atom: int) -> int:
        heads, head = self._heads, atom
        while head in heads:
            head = heads[head]
        while atom != head:
            heads[atom], atom = head, heads[atom]
        return head

    def join(self, atom: int, literals: Sequence[int]) -> None:
        head = self.find(atom)
        for literal in literals:
            if (other := self.find(abs(literal))) != head:
                self._heads[other] = head
