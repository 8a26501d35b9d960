"""Has Z3 find the cheapest legal plan of one part, stage by stage."""

from __future__ import annotations

from insitu.analysis.budget import Steps, Work
from insitu.analysis.smt import Z3, Answer, Engine
from insitu.analysis.solve.circuit import Body, Choice
from insitu.analysis.solve.clauses import Clauses, disjunction, negated
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.propagation import Contradiction

_LONGER = 4  # times the steps of a try that gained


def optimize(best: Incumbent, long_stages: int, steps: Steps) -> None:
    """Improves on a part's best plan and on its bound. Raises Contradiction if none is legal."""
    session = _Session(best)
    for stage in range(best.circuit.stages):
        if stage < long_stages:
            session.minimize_while_it_gains(stage, steps)
        elif not best.is_proved(stage + 1):
            ties = steps.budget.steps(Work.TIES)
            session.minimize(stage, ties, ties.left)
        if not best.is_proved(stage + 1):
            return
        session.hold(stage)


class _Session:
    def __init__(self, best: Incumbent) -> None:
        self._best, self._circuit, self._z3 = best, best.circuit, Z3()
        self._text = [Clauses(best.circuit).declarations()]
        self._has_shut_out = False

    def minimize_while_it_gains(self, stage: int, steps: Steps) -> None:
        best, most, before = self._best, steps.budget.steps(Work.PART).left, None
        while not best.is_proved(stage + 1) and not steps.are_spent():
            if best.cost and before == (best.cost, best.bound[stage]):
                return
            before = best.cost, best.bound[stage]
            self.minimize(stage, steps, most)
            most *= _LONGER

    def minimize(self, stage: int, steps: Steps, most: int) -> None:
        goals = [
            f"(assert-soft {disjunction(negated(body))} :weight {weight})"
            for body, weight in self._soft(stage)
        ]
        while not self._best.is_proved(stage + 1) and not steps.are_spent():
            answer = self._z3.ask("\n".join([*self._text, *goals]), Engine.OPTIMIZER, steps, most)
            if answer.is_unsatisfiable and self._best.cost is None:
                raise Contradiction
            choice = self._choice(answer)
            if answer.model is not None:
                self._best.offer(choice)
            least, cost = answer.least, self._best.cost
            if self._has_shut_out and cost:  # Z3 speaks only of the other plans
                least = cost[stage] if answer.is_unsatisfiable else min(least, cost[stage])
            self._best.bound[stage] = max(self._best.bound[stage], least)
            if not answer.is_final or answer.is_unsatisfiable:
                return
            # The clauses may have flattered this plan, which has now been seen at its true cost.
            if not self._best.is_proved(stage + 1):
                atoms = (first + p for first, p in zip(self._circuit.firsts, choice, strict=False))
                self._text.append(f"(assert {disjunction(negated(tuple(atoms)))})")
                self._has_shut_out = True

    def _soft(self, stage: int) -> list[tuple[Body, int]]:
        return [(body, vector[stage]) for body, vector in self._circuit.costs if vector[stage]]

    def _choice(self, answer: Answer) -> Choice:
        true = answer.true_variables()
        return tuple(
            next((p for p in range(width) if first + p in true), width - 1)
            for first, width in zip(self._circuit.firsts, self._circuit.widths, strict=False)
        )

    def hold(self, stage: int) -> None:
        """Later stages may not make this one worse."""
        most, soft = self._best.bound[stage], self._soft(stage)
        self._text += [f"(assert {disjunction(negated(body))})" for body, w in soft if w > most]
        soft = [(body, weight) for body, weight in soft if weight <= most]
        if sum(weight for _, weight in soft) > most:
            terms = (f"(ite {disjunction(negated(body))} 0 {weight})" for body, weight in soft)
            self._text.append(f"(assert (<= (+ 0 {' '.join(terms)}) {most}))")
