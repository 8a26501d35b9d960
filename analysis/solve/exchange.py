"""A whole problem in the formats that other solvers read, with its first criterion as the goal."""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd

from msgspec.structs import replace

from insitu.analysis.cost.prices import MAIN, SCALE
from insitu.analysis.solve.circuit import Body, Circuit
from insitu.analysis.solve.clauses import Clauses, disjunction, negated
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.strategies import unanalysed
from insitu.rules.engine.syntax import quoted

FORMAT_VERSION = 1


class Exchange:
    """Nothing is simplified or split beyond what grounding does, so a solver gets the real task."""

    def __init__(self, problem: Problem, fixed: int) -> None:
        """`fixed` is what the output costs beside its moves."""
        self._problem = problem
        circuit, numbers = problem.whole()
        self._clauses = clauses = Clauses(_without_cycles(circuit))
        clauses.hard += [(-numbers[atom],) for (atom,) in unanalysed(problem)]
        clauses.variables += 1  # which is true, and carries what every plan pays
        clauses.hard.append(always := (clauses.variables,))
        unit = gcd(SCALE, *(vector[MAIN] for _, vector in circuit.costs))
        self._scale = SCALE // unit
        self._demand = (
            1 + fixed * self._scale + sum(vector[MAIN] for _, vector in circuit.costs) // unit
        )
        self._has_demands = any(vector[0] for _, vector in circuit.costs)
        weights = [(body, v[0] * self._demand + v[MAIN] // unit) for body, v in circuit.costs]
        weights.append(((), fixed * self._scale))
        self._soft = [(negated(body or always), weight) for body, weight in weights if weight]

    def smt2(self) -> str:
        lines = [f"; {line}" for line in self._legend("b")]
        lines.append(self._clauses.declarations())
        for clause, weight in self._soft or [((self._clauses.variables,), 1)]:
            lines.append(f"(assert-soft {disjunction(clause)} :weight {weight} :id cost)")
        return "\n".join([*lines, "(check-sat)", "(get-objectives)", ""])

    def wcnf(self) -> str:
        top = 1 + sum(weight for _, weight in self._soft)
        weighted = [*((clause, top) for clause in self._clauses.hard), *self._soft]
        lines = [f"c {line}" for line in self._legend("")]
        lines.append(f"p wcnf {self._clauses.variables} {len(weighted)} {top}")
        lines += (" ".join(map(str, (weight, *clause, 0))) for clause, weight in weighted)
        return "\n".join([*lines, ""])

    def _legend(self, prefix: str) -> Iterator[str]:
        problem, names = self._problem, self._problem.names
        yield f"insitu problem, version {FORMAT_VERSION}"
        yield f"criterion {problem.prices.stages[MAIN]}"
        yield f"scale {self._scale}"
        if self._has_demands:
            yield f"demand {self._demand}"
        for variable, (site, move) in enumerate(problem.facts.moves, 1):
            words = [site.id, quoted(names.of(site)), quoted(str(names.place(site))), move.kind]
            words += ["into", move.parent.id] if move.parent else []
            words += ["copy", move.source.id] if move.source else ["refill"] * bool(move.refill)
            yield f"move {prefix}{variable} {' '.join(map(str, words))}"


def _without_cycles(circuit: Circuit) -> Circuit:
    """In clauses an atom could excuse itself. Here a cycle of n atoms is derived in n rounds.

    Only cycles behind a negation need it, and only a user's rules make those.
    """
    first, definitions = circuit.firsts[-1], list(circuit.definitions)
    bodies = [*(body for each in definitions for body in each), *(b for b, _ in circuit.costs)]
    excusing = {-literal for body in bodies for literal in body if literal < 0}
    for layer in reversed(circuit.layers):
        if excusing.isdisjoint(layer):
            continue
        excusing.update(abs(lit) for atom in layer for body in circuit.bodies(atom) for lit in body)
        before = dict.fromkeys(layer, 0)  # each atom as of the last round, or 0 for false
        for rounds_left in reversed(range(len(layer))):
            derived = [_in_terms_of(before, circuit.bodies(atom)) for atom in layer]
            for atom, each in zip(layer, derived, strict=True):
                if rounds_left:
                    before[atom] = first + len(definitions)
                    definitions.append(each)
                else:
                    definitions[atom - first] = each
    return replace(circuit, definitions=tuple(definitions))


def _in_terms_of(atoms: dict[int, int], bodies: tuple[Body, ...]) -> tuple[Body, ...]:
    renamed = (tuple(atoms.get(literal, literal) for literal in body) for body in bodies)
    return tuple(body for body in renamed if 0 not in body)
