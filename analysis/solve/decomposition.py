"""Cuts ground rules into circuits that can be solved apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct, field

from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.circuit import Body, Circuit, assemble, total
from insitu.analysis.solve.factoring import factored
from insitu.analysis.solve.propagation import Propagation
from insitu.ir.disjoint_sets import DisjointSets


class _Draft(Struct):
    sites: list[int] = field(default_factory=list)  # by position
    derived: list[int] = field(default_factory=list)
    costs: list[tuple[Body, Vector]] = field(default_factory=list)


class Decomposition(Struct, frozen=True):
    open_moves: list[list[int]]  # of each site: the atoms that propagation has left
    pieces: list[tuple[Circuit, list[int]]]  # with their sites; one circuit for each shape
    constant: Vector  # what every legal plan pays
    rest: Callable[[Body], Body | None]  # what is still open of a body, or None if it is false
    homes: dict[int, tuple[int, int]]  # if asked for: each atom's piece, and its number there


def decompose(
    sites: Sequence[Sequence[int]],
    definitions: dict[int, list[Body]],
    conflicts: Iterable[int],
    costs: Iterable[tuple[Body, Vector]],
    stages: int,
    *,
    with_homes: bool = False,
) -> Decomposition:
    """`sites` lists the atoms of each site's moves. Raises Contradiction if no plan is legal."""
    known = Propagation(sites, definitions, conflicts)
    open_moves = [[a for a in site if known.value.get(a) is not False] for site in sites]

    def open_bodies(atom: int) -> list[Body]:
        return [rest for body in definitions.get(atom, ()) if (rest := known.rest(body))]

    paid = [(rest, vector) for body, vector in costs if (rest := known.rest(body)) is not None]
    paid = factored(paid, open_moves, open_bodies)
    roots = [*known.forbidden, *(abs(literal) for body, _ in paid for literal in body)]
    definitions = _still_open(definitions, known, roots)

    groups = DisjointSets[int]()
    ties: list[tuple[int, Sequence[int]]] = [(site[0], site[1:]) for site in open_moves]
    ties += ((head, body) for head, bodies in definitions.items() for body in bodies)
    ties += ((abs(body[0]), body) for body, _ in paid if len(body) > 1)
    for atom, literals in ties:
        for literal in literals:
            groups.unite(atom, abs(literal))

    drafts: defaultdict[int, _Draft] = defaultdict(_Draft)
    for position, site in enumerate(open_moves):
        if len(site) > 1:
            drafts[groups.find(site[0])].sites.append(position)
    for atom in definitions:
        drafts[groups.find(atom)].derived.append(atom)
    for body, vector in paid:
        if body:
            drafts[groups.find(abs(body[0]))].costs.append((body, vector))

    shapes: dict[Circuit, Circuit] = {}
    pieces: list[tuple[Circuit, list[int]]] = []
    homes: dict[int, tuple[int, int]] = {}
    for draft in drafts.values():
        moves = [open_moves[position] for position in draft.sites]
        own = {atom: definitions[atom] for atom in draft.derived}
        forbidden = (atom for atom in draft.derived if atom in known.forbidden)
        circuit, numbers = assemble(moves, own, forbidden, draft.costs, stages)
        if with_homes:
            homes.update((atom, (len(pieces), number)) for atom, number in numbers.items())
        pieces.append((shapes.setdefault(circuit, circuit), draft.sites))
    constant = total((vector for body, vector in paid if not body), stages)
    return Decomposition(open_moves, pieces, constant, known.rest, homes)


def _still_open(
    definitions: dict[int, list[Body]], known: Propagation, roots: list[int]
) -> dict[int, list[Body]]:
    found: dict[int, list[Body]] = {}
    while roots:
        atom = roots.pop()
        if atom in definitions and atom not in found:
            found[atom] = [rest for body in definitions[atom] if (rest := known.rest(body))]
            roots += [abs(literal) for body in found[atom] for literal in body]
    ordered = ((atom, found[atom]) for atom in definitions if atom in found)
    return {atom: bodies for atom, bodies in ordered if bodies or atom not in known.forbidden}
