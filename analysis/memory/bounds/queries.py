"""Asks Z3 for a plan that keeps within limits on what is surely live.

A moment enters the question only once a plan has exceeded a limit there, and a part only once such
a moment mentions it. All other parts keep the moves that are best for them alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from math import gcd

from insitu.analysis.budget import Steps, Work
from insitu.analysis.cost.prices import SCALE, Prices
from insitu.analysis.memory.bounds.conditions import Truth
from insitu.analysis.memory.bounds.crests import Count, Witness
from insitu.analysis.memory.bounds.occupancy import Occupancy, Terms
from insitu.analysis.smt import Z3, Answer, Engine
from insitu.analysis.solve.circuit import Body, Choice, holds
from insitu.analysis.solve.clauses import Clauses, disjunction, negated
from insitu.analysis.solve.parts import Parts
from insitu.rules.model.graph import Node, Offer

Moves = dict[Node, Offer]
Caps = Mapping[int, int]  # the most that may be paid in each of the first stages

_WITNESSES_PER_ROUND = 32
_LARGEST_SUM = 1 << 30  # Z3 adds weights in 32 bits
_FIRST_TURN = 2_000_000  # steps
_STEPS_PER_GATE = 4
_STEPS_PER_CALL = 2_000  # more, since each call that the crest lies within adds an easy part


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
        self._formulas: dict[tuple[str, Count], Terms] = {}
        self._witnesses: dict[tuple[str, Witness], Terms] = {}
        self._conditions = {
            name: model.conditions(self._chosen, f"m{number}_")
            for number, (name, model) in enumerate(models.items())
        }
        self._clauses: dict[int, Clauses] = {}
        self._paid: dict[tuple[int, Choice], list[int]] = {}
        self._base_paid, self._z3 = self.paid(base), Z3()

    def paid(self, moves: Moves) -> list[int]:
        """What the open parts pay in each stage, without the weights that only break ties."""
        rows = [self._paid_by(number, moves) for number in range(len(self._parts.open))]
        return [sum(row[stage] for row in rows) for stage in range(len(self._prices.stages))]

    def find(
        self,
        limits: Mapping[str, int],
        caps: Caps,
        steps: Steps,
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
        return self._find(limits, caps, steps, lambda: self._goals(cheapest_in), besides)

    def nearest(self, limits: Mapping[str, int], caps: Caps, steps: Steps) -> Moves | None:
        """A plan within the limits that changes few of the base's moves."""
        return self._find(limits, caps, steps, self._changes, ())[0]

    def _find(
        self,
        limits: Mapping[str, int],
        caps: Caps,
        steps: Steps,
        goals: Callable[[], list[str]],
        besides: Sequence[Moves],
    ) -> tuple[Moves | None, bool]:
        if not self._witnesses:
            self._learn(self._base, limits)
        question = Steps(
            min(steps.left, steps.budget.steps(Work.MEMORY_QUESTION).left), steps.budget
        )
        while not question.are_spent():
            text = [*self._text, *self._limits(limits, caps), *map(self._exclusion, besides)]
            before = question.left
            answer = self._ask(text, goals(), question)
            steps.spend(before - question.left)
            if answer.model is None:
                return None, answer.is_final
            moves = self._moves(answer.true_variables())
            if not self._learn(moves, limits):
                return moves, answer.is_final
        return None, False

    def least_at_the_crest(self, name: str, moves: Moves, steps: Steps) -> int:
        """What every plan has live at the moment at which this one has the most.

        The optimizer finds what each part of a long sum must pay, where a limit on it defeats Z3.
        """
        model = self._models[name]
        profile = model.profile(moves)
        witness = next(profile.above(profile.peak - 1), ())
        terms = self._terms(name, witness)
        sure = model.own + sum(size for truth, size in terms if truth is True)
        goals = [
            f"(assert-soft (not {truth}) :weight {n})" for truth, n in terms if truth is not True
        ]
        if not goals:
            return sure
        text = "\n".join([*self._text, *goals])
        turn = _FIRST_TURN + _STEPS_PER_CALL * len(witness[1:])
        return sure + self._z3.ask(text, Engine.OPTIMIZER, steps, turn).least

    def _ask(self, text: list[str], goals: list[str], steps: Steps) -> Answer:
        """Z3's own sums take for ever to count buffers that can stand in for each other.

        Circuits take as long to weigh unlike ones, so the two take turns. Z3 builds a circuit whole
        before it counts any step, so one that is too large for its turn is not built.
        """
        source, turn = "\n".join([*text, *goals]), _FIRST_TURN
        if goals:
            return self._z3.ask(source, Engine.OPTIMIZER, steps)
        reading = sum(map(_steps_to_read_circuit, self._witnesses.values()))
        while True:
            is_in_reach = reading <= min(turn, steps.left)
            for engine in (Engine.SUMS, Engine.CIRCUITS) if is_in_reach else (Engine.SUMS,):
                answer = self._z3.ask(source, engine, steps, turn)
                if answer.is_final or steps.are_spent():
                    return answer
            turn *= 4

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
                self._witnesses[name, witness] = self._terms(name, witness)
        return len(self._witnesses) > known

    def _terms(self, name: str, witness: Witness) -> Terms:
        conditions = self._conditions[name]
        defined = len(conditions.definitions)
        for row in witness:
            if (name, row) not in self._formulas:
                self._formulas[name, row] = self._models[name].formula(row, conditions)
        self._text += conditions.definitions[defined:]
        return [term for row in witness for term in self._formulas[name, row]]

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
        for (name, _), terms in self._witnesses.items():
            if name in limits:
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

    def _charges(self, number: int, stage: int) -> Terms:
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

    def _changes(self) -> list[str]:
        """As goals. A change that allocates counts twice."""
        parts = (self._parts.open[number] for number in self._offsets)
        return [
            f"(assert-soft (not {self._chosen(site, move)}) :weight {1 if move.parent else 2})"
            for part in parts
            for site, moves in zip(part.sites, part.moves, strict=True)
            for move in moves
            if move is not self._base[site]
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
        if self._prices.stages[stage] == "own":
            return weight
        return round(self._prices.amount(stage, weight) * SCALE)


def _steps_to_read_circuit(terms: Terms) -> int:
    """A low estimate. A network that sorts n bits has about n log² n gates."""
    bits = sum(isinstance(truth, str) for truth, _ in terms)
    return _STEPS_PER_GATE * bits * bits.bit_length() ** 2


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
