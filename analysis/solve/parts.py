"""Cuts a problem into parts that can be solved apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.circuit import Body, Choice, Circuit
from insitu.analysis.solve.decomposition import decompose
from insitu.analysis.solve.problem import Problem
from insitu.rules.model.graph import Node, Offer


class Part(Struct, frozen=True):
    circuit: Circuit  # the very same object for all parts of one shape
    sites: list[Node]
    moves: list[list[Offer]]  # those of each site that are still open

    def choice(self, moves: Mapping[Node, Offer]) -> Choice:
        return tuple(
            row.index(moves[site]) for site, row in zip(self.sites, self.moves, strict=True)
        )


class Parts(Struct, frozen=True):
    open: list[Part]
    settled: dict[Node, Offer]  # sites with one legal move
    constant: Vector  # what every legal plan pays
    rest: Callable[[Body], Body | None]  # what is still open of a body, or None if it is false
    homes: dict[int, tuple[int, int]]  # if any body is watched: each atom's part and number there

    def locate(self, watched: Iterable[Body]) -> Iterator[tuple[int | None, Body]]:
        """For those that may hold: the part that decides it, if any, and the body in its terms."""
        for body in watched:
            if (rest := self.rest(body)) is not None:
                local = tuple(self.homes[abs(lit)][1] * (1 if lit > 0 else -1) for lit in rest)
                yield self.homes[abs(rest[0])][0] if rest else None, local


def split(problem: Problem, banned: Sequence[Body] = (), watched: Sequence[Body] = ()) -> Parts:
    """A plan under which a banned body holds is illegal. Raises Contradiction if none is legal."""
    costs = dict.fromkeys(watched, problem.prices.zero) | problem.costs()
    bans = {atom: [body] for atom, body in enumerate(banned, problem.first_free_atom)}
    conflicts = [*(atom for _, atom in problem.conflicts), *bans]
    stages = len(problem.prices.stages)
    found = decompose(
        problem.site_atoms,
        problem.rules | bans,
        conflicts,
        costs.items(),
        stages,
        with_homes=bool(watched),
    )
    moves = {atom: move for move, atom in problem.move_atoms.items()}
    offered = [[moves[atom] for atom in site] for site in found.open_moves]
    settled = {
        site: row[0] for site, row in zip(problem.sites, offered, strict=True) if not row[1:]
    }
    parts = [
        Part(circuit, [problem.sites[site] for site in sites], [offered[site] for site in sites])
        for circuit, sites in found.pieces
    ]
    return Parts(parts, settled, found.constant, found.rest, found.homes)
