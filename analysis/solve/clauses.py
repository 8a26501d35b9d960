"""A circuit as propositional clauses."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from insitu.analysis.solve.circuit import Body, Circuit
from insitu.rules.model.contents import closure


class Clauses:
    """An atom that can do harm is true if its rules say so, and one that excuses only if they do.

    That is exact unless an excusing atom depends on itself, which only a user's rules can cause.
    """

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self.variables = circuit.size - 1
        self.hard = list(self._hard())

    def _hard(self) -> Iterator[Body]:
        circuit, derived = self._circuit, self._circuit.firsts[-1]
        for first, width in zip(circuit.firsts, circuit.widths, strict=False):
            moves = range(first, first + width)
            yield tuple(moves)
            yield from ((-one, -other) for one, other in combinations(moves, 2))
        yield from ((-atom,) for atom in circuit.conflicts)

        def onward(harmful: int) -> list[int]:
            bodies = circuit.bodies(abs(harmful)) if abs(harmful) >= derived else ()
            return [lit if harmful > 0 else -lit for body in bodies for lit in body]

        costly = (literal for body, _ in circuit.costs for literal in body)
        for harmful in sorted(closure([*circuit.conflicts, *costly], onward)):
            if harmful >= derived:
                yield from ((harmful, *negated(body)) for body in circuit.bodies(harmful))
            elif -harmful >= derived:
                yield from self._supported(-harmful)

    def _supported(self, atom: int) -> Iterator[Body]:
        reasons = []
        for body in self._circuit.bodies(atom):
            if len(body) != 1:
                self.variables += 1
                yield from ((-self.variables, literal) for literal in body)
            reasons.append(body[0] if len(body) == 1 else self.variables)
        yield (-atom, *reasons)

    def declarations(self) -> str:
        """The variables and the hard clauses, in SMT-LIB."""
        variables = (f"(declare-const b{n} Bool)" for n in range(1, self.variables + 1))
        return "\n".join([*variables, *(f"(assert {disjunction(c)})" for c in self.hard)])


def negated(body: Body) -> Body:
    return tuple([-literal for literal in body])


def disjunction(clause: Body) -> str:
    literals = [f"b{literal}" if literal > 0 else f"(not b{-literal})" for literal in clause]
    return literals[0] if len(literals) == 1 else f"(or false {' '.join(literals)})"
