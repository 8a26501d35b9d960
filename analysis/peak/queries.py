"""Asks Z3 for a plan that keeps within limits on what is surely live.

A moment enters the question only once a plan has exceeded a limit there, and a part only once such
a moment mentions it. All other parts keep the moves that are best for them alone.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import gcd
from typing import Any

from insitu.analysis.cost.prices import SCALE, Prices
from insitu.analysis.peak.conditions import Truth
from insitu.analysis.peak.crests import Count, Witness
from insitu.analysis.peak.occupancy import Formula, Occupancy
from insitu.analysis.solve.circuit import Body, Choice, holds
from insitu.analysis.solve.clauses import Clauses, disjunction, negated
from insitu.analysis.solve.parts import Parts
from insitu.rules.model.graph import Node, Offer

Moves = dict[Node, Offer]
Caps = Mapping[int, int]  # the most that may be paid in each of the first stages

_WITNESSES_PER_ROUND = 32
_LARGEST_SUM = 1 << 30  # Z3 adds weights in 32 bits
_LONGEST = (1 << 32) - 2  # of Z3's milliseconds, and of its steps
# Z3's own sums take for ever to count buffers that can stand in for each other, and circuits to
# weigh unlike ones, so they take turns. `pb.resolve=rounding` calls some satisfiable sums unsat.
_ENCODINGS = ("solver", "totalizer")
_FIRST_TURN = 2_000_000  # steps


@dataclass(slots=True)
class Effort:
    """What is left to spend. Steps are Z3's own, so that a plan does not depend on the machine."""

    deadline: float
    steps: int | None = None

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self.deadline or (self.steps is not None and self.steps <= 0)


class Queries:
    def __init__(
        self, parts: Parts, base: Moves, models: Mapping[str, Occupancy], prices: Prices
    ) -> None:
        self._parts, self._base, self._models, self._prices = parts, base, models, prices
        self._places = {
            site: (number, position)
            for number, part in enumerate(parts.open)
            for position, site in enumerate(part.sites)
        }
        self._offsets: dict[int, int] = {}  # of the variables of each part that has entered
        self._variables = 0
        self._text: list[str] = []
        self._formulas: dict[tuple[str, Count], Formula] = {}
        self._witnesses: dict[tuple[str, Witness], None] = {}
        self._clauses: dict[int, Clauses] = {}
        self._paid: dict[tuple[int, Choice], list[int]] = {}
        self._base_paid = self.paid(base)

    @cached_property
    def _context(self) -> Any:
        """Its own, or earlier programs could decide which of several plans is found."""
        import z3

        return z3.Context()

    def paid(self, moves: Moves) -> list[int]:
        """What the open parts pay in each stage, without the weights that only break ties."""
        rows = [self._paid_by(number, moves) for number in range(len(self._parts.open))]
        return [sum(row[stage] for row in rows) for stage in range(len(self._prices.stages))]

    def find(
        self,
        limits: Mapping[str, int],
        caps: Caps,
        effort: Effort,
        *,
        cheapest_in: int | None = None,
        besides: Sequence[Moves] = (),
    ) -> tuple[Moves | None, bool]:
        """A legal plan within the limits, and whether it is sure that none exists or is cheaper."""
        stages = [*caps, *([] if cheapest_in is None else [cheapest_in])]
        # A part's best moves are best only for the stages in their own order.
        is_in_order = stages == list(range(len(stages)))
        for number in range(len(self._parts.open)) if besides or not is_in_order else ():
            self._enter(number)
        if not self._witnesses:
            self._learn(self._base, limits)
        while not effort.is_spent:
            text = [*self._text, *self._limits(limits, caps), *map(self._exclusion, besides)]
            true, is_final = _ask(text, self._goals(cheapest_in), effort, self._context)
            if true is None:
                return None, is_final
            moves = self._moves(true)
            if not self._learn(moves, limits):
                return moves, is_final
        return None, False

    def is_legal(self, moves: Moves, caps: Caps) -> bool:
        """Clauses may flatter a plan, and so may weights that had to be rounded."""
        parts = (self._parts.open[number] for number in self._offsets)
        if any(part.circuit.cost(part.choice(moves)) is None for part in parts):
            return False
        paid = self.paid(moves)
        return all(paid[stage] <= cap for stage, cap in caps.items())

    def _learn(self, moves: Moves, limits: Mapping[str, int]) -> bool:
        """Adds moments at which the plan exceeds a limit. False if there is no new one."""
        known = len(self._witnesses)
        for name, most in limits.items():
            model = self._models[name]
            found = (
                w for w in model.profile(moves).above(most) if (name, w) not in self._witnesses
            )
            for witness in islice(found, _WITNESSES_PER_ROUND):
                self._witnesses[name, witness] = None
                for row in witness:
                    if (name, row) not in self._formulas:
                        self._formulas[name, row] = model.formula(
                            row, self._chosen, f"m{len(self._formulas)}_"
                        )
                        self._text.append(self._formulas[name, row].definitions)
        return len(self._witnesses) > known

    def _chosen(self, site: Node, move: Offer) -> Truth:
        if site not in self._places:
            return self._base[site] is move
        number, position = self._places[site]
        part = self._parts.open[number]
        if move not in part.moves[position]:
            return False
        first = self._enter(number) + part.circuit.firsts[position]
        return f"b{first + part.moves[position].index(move)}"

    def _enter(self, number: int) -> int:
        if number not in self._offsets:
            circuit = self._parts.open[number].circuit
            if id(circuit) not in self._clauses:
                self._clauses[id(circuit)] = Clauses(circuit)
            clauses, offset = self._clauses[id(circuit)], self._variables
            self._offsets[number] = offset
            self._variables += clauses.variables
            lines = [f"(declare-const b{n + 1} Bool)" for n in range(offset, self._variables)]
            lines += [f"(assert {disjunction(_shifted(c, offset))})" for c in clauses.hard]
            self._text.append("\n".join(lines))
        return self._offsets[number]

    def _limits(self, limits: Mapping[str, int], caps: Caps) -> Iterator[str]:
        for name, witness in self._witnesses:
            if name in limits:
                terms = [term for row in witness for term in self._formulas[name, row].terms]
                yield _at_most(terms, limits[name] - self._models[name].own)
        is_best = True  # so far, in which case no part can make up for another
        for rank, (stage, cap) in enumerate(caps.items()):
            is_best &= rank == stage and cap == self._base_paid[stage]
            own = {n: self._paid_by(n, self._base)[stage] for n in self._offsets}
            if is_best:
                yield from (_at_most(self._charges(n, stage), paid) for n, paid in own.items())
            else:
                terms = [term for number in own for term in self._charges(number, stage)]
                yield _at_most(terms, cap - self._base_paid[stage] + sum(own.values()))

    def _charges(self, number: int, stage: int) -> list[tuple[Truth, int]]:
        costs, offset = self._parts.open[number].circuit.costs, self._offsets[number]
        return [
            (f"(not {disjunction(negated(_shifted(body, offset)))})", weight)
            for body, vector in costs
            if (weight := self._weight(stage, vector[stage]))
        ]

    def _goals(self, stage: int | None) -> list[str]:
        return [
            f"(assert-soft {disjunction(negated(_shifted(body, offset)))} :weight {vector[stage]})"
            for number, offset in self._offsets.items()
            for body, vector in self._parts.open[number].circuit.costs
            if stage is not None and vector[stage]
        ]

    def _exclusion(self, moves: Moves) -> str:
        made = (self._chosen(site, moves[site]) for site in self._places)
        return f"(assert (not (and true {' '.join(map(str, made))})))"

    def _moves(self, true: set[int]) -> Moves:
        moves = dict(self._base)
        for number, offset in self._offsets.items():
            part = self._parts.open[number]
            for site, offered, first in zip(
                part.sites, part.moves, part.circuit.firsts, strict=False
            ):
                chosen = (move for n, move in enumerate(offered, offset + first) if n in true)
                moves[site] = next(chosen, offered[-1])
        return moves

    def _paid_by(self, number: int, moves: Moves) -> list[int]:
        circuit, choice = self._parts.open[number].circuit, self._parts.open[number].choice(moves)
        key = id(circuit), choice
        if key not in self._paid:
            values = circuit.evaluate(choice)
            due = [vector for body, vector in circuit.costs if holds(body, values)]
            self._paid[key] = [
                sum(self._weight(stage, vector[stage]) for vector in due)
                for stage in range(circuit.stages)
            ]
        return self._paid[key]

    def _weight(self, stage: int, weight: int) -> int:
        return round(self._prices.amount(stage, weight) * SCALE)


def _shifted(body: Body, offset: int) -> Body:
    return tuple([literal + offset if literal > 0 else literal - offset for literal in body])


def _at_most(terms: Sequence[tuple[Truth, int]], most: int) -> str:
    """Where the weights are too large, they are rounded down, which rules out no plan."""
    most -= sum(weight for truth, weight in terms if truth is True)
    if most < 0:
        return "(assert false)"
    open_ = [(truth, weight) for truth, weight in terms if isinstance(truth, str)]
    lines = [f"(assert (not {truth}))" for truth, weight in open_ if weight > most]
    open_ = [(truth, weight) for truth, weight in open_ if weight <= most]
    if (total := sum(weight for _, weight in open_)) > most:
        unit = gcd(*(weight for _, weight in open_))
        unit *= -(-total // (unit * _LARGEST_SUM))
        weights = " ".join(str(weight // unit) for _, weight in open_)
        truths = " ".join(truth for truth, _ in open_)
        lines.append(f"(assert ((_ pble {most // unit} {weights}) {truths}))")
    return "\n".join(lines)


def _ask(
    text: list[str], goals: list[str], effort: Effort, context: Any
) -> tuple[set[int] | None, bool]:
    """The variables that are true in a model, if there is one, and whether Z3 came to an end."""
    import z3

    source, turn = "\n".join([*text, *goals]), _FIRST_TURN
    if goals:
        return _check(z3.Optimize(ctx=context), source, effort, effort.steps or 0)
    while True:
        for encoding in _ENCODINGS:
            solver = z3.SolverFor("QF_FD", ctx=context)
            solver.set("pb.solver", encoding)
            true, is_final = _check(solver, source, effort, min(turn, effort.steps or turn))
            if is_final or effort.is_spent:
                return true, is_final
        turn = min(turn * 4, _LONGEST)


def _check(solver: Any, source: str, effort: Effort, steps: int) -> tuple[set[int] | None, bool]:
    import z3

    left = max(effort.deadline - time.monotonic(), 0)
    solver.set(timeout=int(min(left * 1000 + 1, _LONGEST)), rlimit=steps)
    solver.from_string(source)
    before = _steps(solver)
    verdict = solver.check()
    if effort.steps is not None:
        effort.steps -= _steps(solver) - before + len(source) // 8
    if verdict == z3.unknown and "keyboard" in solver.reason_unknown():
        raise KeyboardInterrupt
    if verdict == z3.unsat or (verdict == z3.unknown and isinstance(solver, z3.Solver)):
        return None, verdict == z3.unsat
    try:
        model = solver.model().sexpr()
    except z3.Z3Exception:  # stopped before it had any
        return None, False
    entries = (entry.split() for entry in model.split("(define-fun b")[1:])
    return {int(words[0]) for words in entries if words[3].startswith("true")}, verdict == z3.sat


def _steps(solver: object) -> int:
    statistics = solver.statistics()  # type: ignore[attr-defined]
    return int(dict(iter(statistics)).get("rlimit count", 0))
