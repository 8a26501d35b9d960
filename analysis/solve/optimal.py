"""Has Z3 find the cheapest legal plan of one part, stage by stage."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

import z3

from insitu.analysis.solve.circuit import Body, Choice, Circuit
from insitu.analysis.solve.clauses import Clauses, disjunction, negated
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.propagation import Contradiction

_SHORT_EFFORT = 2_000_000  # in Z3's own steps, so that the plan does not depend on the machine
_LONGEST_MS = (1 << 32) - 2


@dataclass
class _Session:
    circuit: Circuit
    best: Incumbent
    text: list[str] = field(default_factory=list)
    # A shared context would let earlier programs decide which of several optima is found.
    context: z3.Context = field(default_factory=z3.Context)

    def soft(self, stage: int) -> list[tuple[Body, int]]:
        return [(body, vector[stage]) for body, vector in self.circuit.costs if vector[stage]]

    def minimize(self, stage: int, deadline: float, *, briefly: bool) -> bool:
        """False if the search ended without a proof."""
        goals = [
            f"(assert-soft {disjunction(negated(body))} :weight {weight})"
            for body, weight in self.soft(stage)
        ]
        while (left := deadline - time.monotonic()) > 0:
            solver = z3.Optimize(ctx=self.context)
            solver.set(timeout=int(min(left * 1000 + 1, _LONGEST_MS)))
            if briefly:
                solver.set(rlimit=_SHORT_EFFORT)
            solver.from_string("\n".join([*self.text, *goals]))
            verdict = solver.check()
            if verdict == z3.unsat:
                raise Contradiction
            if verdict == z3.unknown and "keyboard" in solver.reason_unknown():
                raise KeyboardInterrupt
            choice = self._choice(solver)
            cost = self.best.offer(choice) if choice is not None else None
            lower = (
                z3.Z3_optimize_get_lower(solver.ctx.ref(), solver.optimize, 0) if goals else None
            )
            bound = z3.IntNumRef(lower, solver.ctx) if lower else None
            least = bound.as_long() if bound is not None and z3.is_int_value(bound) else 0
            found = self.best.cost[stage] if self.best.cost else least
            self.best.bound[stage] = max(self.best.bound[stage], min(least, found))
            if verdict == z3.unknown or (self.best.cost and found <= least):
                return bool(self.best.cost) and found <= self.best.bound[stage]
            # The clauses flattered this plan, which `best` has now seen at its true cost.
            assert choice is not None and (cost is None or cost[stage] > least or self.best.cost)
            atoms = (first + p for first, p in zip(self.circuit.firsts, choice, strict=False))
            self.text.append(f"(assert {disjunction(negated(tuple(atoms)))})")
        return False

    def _choice(self, solver: z3.Optimize) -> Choice | None:
        try:
            model = solver.model().sexpr()
        except z3.Z3Exception:  # stopped before it had any
            return None
        entries = (entry.split() for entry in model.split("(define-fun b")[1:])
        true = {int(words[0]) for words in entries if words[3].startswith("true")}
        return tuple(
            next((p for p in range(width) if first + p in true), width - 1)
            for first, width in zip(self.circuit.firsts, self.circuit.widths, strict=False)
        )

    def hold(self, stage: int, most: int) -> None:
        """Later stages may not make this one worse."""
        soft = self.soft(stage)
        self.text += [f"(assert {disjunction(negated(body))})" for body, w in soft if w > most]
        soft = [(body, weight) for body, weight in soft if weight <= most]
        if sum(weight for _, weight in soft) > most:
            terms = (f"(ite {disjunction(negated(body))} 0 {weight})" for body, weight in soft)
            self.text.append(f"(assert (<= (+ 0 {' '.join(terms)}) {most}))")


def optimize(best: Incumbent, long_stages: int, deadline: float) -> None:
    """Improves on a part's best plan and on its bound. Raises Contradiction if none is legal."""
    session = _Session(best.circuit, best, [Clauses(best.circuit).declarations()])
    for stage in range(best.circuit.stages):
        is_proved = best.cost is not None and best.cost[stage] <= best.bound[stage]
        if not is_proved and not session.minimize(stage, deadline, briefly=stage >= long_stages):
            return
        assert best.cost is not None
        session.hold(stage, best.cost[stage])
