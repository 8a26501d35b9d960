"""Settles what is the same in every legal plan, so that the rest falls into small parts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from insitu.analysis.solve.circuit import Body


class Contradiction(Exception):
    """No plan is legal."""


class Propagation:
    def __init__(
        self,
        sites: Sequence[Sequence[int]],
        definitions: dict[int, list[Body]],
        conflicts: Iterable[int],
    ) -> None:
        """`sites` lists the atoms of each site's moves. Raises Contradiction."""
        self.value: dict[int, bool] = {}
        self.forbidden: set[int] = set()  # derived atoms that no legal plan makes true
        self._definitions = definitions
        self._site_of = {atom: site for site in sites for atom in site}
        self._occurs: defaultdict[int, list[tuple[int, Body]]] = defaultdict(list)
        self._dead: set[tuple[int, Body]] = set()
        self._support = {atom: len(bodies) for atom, bodies in definitions.items()}
        self._pending: list[int] = []
        for head, bodies in definitions.items():
            for body in bodies:
                for literal in body:
                    self._occurs[abs(literal)].append((head, body))
            if not bodies or () in bodies:
                self._settle(head, bool(bodies))
        for atom in conflicts:
            self._forbid(atom)
        while self._pending:
            self._spread(self._pending.pop())

    def rest(self, body: Body) -> Body | None:
        """The literals that are still open, or None if one is false."""
        rest = []
        for literal in body:
            value = self.value.get(abs(literal))
            if value is None:
                rest.append(literal)
            elif value != (literal > 0):
                return None
        return tuple(rest)

    def _settle(self, atom: int, value: bool) -> None:
        if atom not in self.value:
            self.value[atom] = value
            self._pending.append(atom)
        elif self.value[atom] != value:
            raise Contradiction

    def _forbid(self, atom: int) -> None:
        if atom not in self._site_of:
            self.forbidden.add(atom)
        self._settle(atom, False)

    def _spread(self, atom: int) -> None:
        if site := self._site_of.get(atom):
            left = [move for move in site if self.value.get(move) is not False]
            if not left:
                raise Contradiction
            if len(left) == 1:
                self._settle(left[0], True)
        elif atom in self.forbidden:
            for body in self._definitions[atom]:
                self._check(atom, body)
        for head, body in self._occurs.get(atom, ()):
            self._check(head, body)

    def _check(self, head: int, body: Body) -> None:
        rest = self.rest(body)
        if rest is None:
            if (head, body) not in self._dead:
                self._dead.add((head, body))
                self._support[head] -= 1
                if not self._support[head]:
                    self._settle(head, False)
        elif not rest:
            self._settle(head, True)
        elif len(rest) == 1 and rest[0] > 0 and head in self.forbidden:
            self._forbid(rest[0])
