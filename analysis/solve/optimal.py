"""Has Z3 find the cheapest legal plan of one part, with all the stages in one weight."""

from __future__ import annotations

from insitu.analysis.budget import Steps, Work
from insitu.analysis.smt import Z3, Answer, Engine
from insitu.analysis.solve.circuit import Choice
from insitu.analysis.solve.clauses import Clauses, disjunction, negated
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.propagation import Contradiction

_LONGER = 4  # times the steps of a try that gained


def optimize(best: Incumbent, long_stages: int, steps: Steps) -> None:
    """Improves on a part's best plan and on its bound. Raises Contradiction if none is legal.

    Only the first few stages are worth more than one short try.
    """
    session, short = _Session(best), steps.budget.steps(Work.TIES)
    session.minimize(short, short.left)
    most, before = steps.budget.steps(Work.PART).left, None
    while not best.is_proved(long_stages) and not steps.are_spent():
        standing = best.cost and (best.cost[:long_stages], best.bound[:long_stages])
        if standing and standing == before:
            return
        session.minimize(steps, most)
        most, before = most * _LONGER, standing


class _Session:
    def __init__(self, best: Incumbent) -> None:
        self._best, self._circuit, self._z3 = best, best.circuit, Z3()
        self._text = [Clauses(best.circuit).declarations()]
        self._text += [
            f"(assert-soft {disjunction(negated(body))} :weight {best.circuit.weight(cost)})"
            for body, cost in best.circuit.costs
            if any(cost)
        ]
        self._has_shut_out = False

    def minimize(self, steps: Steps, most: int) -> None:
        best, circuit = self._best, self._circuit
        while not best.is_proved(circuit.stages) and not steps.are_spent():
            answer = self._z3.ask("\n".join(self._text), Engine.OPTIMIZER, steps, most)
            if answer.is_unsatisfiable and best.cost is None:
                raise Contradiction
            choice = self._choice(answer)
            if answer.model is not None:
                best.offer(choice)
            least = circuit.cost_of(answer.least)
            if self._has_shut_out and best.cost:  # Z3 speaks only of the other plans
                least = best.cost if answer.is_unsatisfiable else min(least, best.cost)
            best.learn(least)
            if not answer.is_final or answer.is_unsatisfiable:
                return
            # The clauses may have flattered this plan, which has now been seen at its true cost.
            if not best.is_proved(circuit.stages):
                atoms = (first + p for first, p in zip(circuit.firsts, choice, strict=False))
                self._text.append(f"(assert {disjunction(negated(tuple(atoms)))})")
                self._has_shut_out = True

    def _choice(self, answer: Answer) -> Choice:
        true = answer.true_variables()
        return tuple(
            next((p for p in range(width) if first + p in true), width - 1)
            for first, width in zip(self._circuit.firsts, self._circuit.widths, strict=False)
        )
