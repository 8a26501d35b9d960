"""The best plan found so far for one shape of part, and what is proved of it."""

from __future__ import annotations

from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.circuit import Choice, Circuit
from insitu.ir.errors import InternalError


class Incumbent:
    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.choice: Choice = ()
        self.cost: Vector | None = None  # None until a legal plan is found
        # Each stage's bound holds among the plans that are best in the stages before.
        by_stage = (zip(*costs, strict=True) for costs in circuit.own_costs)
        least = ([min(stage) for stage in site] for site in by_stage)
        self.bound = [sum(stage) for stage in zip([0] * circuit.stages, *least, strict=True)]
        self._floor = circuit.floor()

    def offer(self, choice: Choice) -> Vector | None:
        cost = self.circuit.cost(choice)
        if cost is not None and (self.cost is None or cost < self.cost):
            self.choice, self.cost = choice, cost
            self.learn(self._floor)
        return cost

    def settle(self, cheapest: Choice) -> None:
        """No plan costs less than this one."""
        self.choice, self.cost = cheapest, self.circuit.cost(cheapest)
        assert self.cost is not None
        self.learn(self.cost)

    def learn(self, floor: Vector) -> None:
        """No plan costs less, stages being compared in order."""
        self._floor = max(self._floor, floor)
        for stage, (paid, least) in enumerate(zip(self.cost or (), self._floor, strict=False)):
            self.bound[stage] = max(self.bound[stage], least)
            if paid > least:
                break

    def is_proved(self, stages: int) -> bool:
        if self.cost is None:
            return False
        if self.bound[:stages] > list(self.cost[:stages]):
            raise InternalError(f"a part's bound of {self.bound} is above its cost of {self.cost}")
        return self.bound[:stages] == list(self.cost[:stages])
