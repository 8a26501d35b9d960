"""How much more a contender costs than the optimum, on one drawn program."""

from __future__ import annotations

from dataclasses import dataclass

from insitu._compare.duel import Duel
from insitu._compare.request import PEERS
from insitu._compare.runs import File
from insitu.rules.options import Options
from insitu.verify.campaign import Trial
from insitu.verify.strategies import Example


@dataclass(frozen=True, slots=True)
class Loss:
    trial: Trial
    greedy: float = 0
    optimal: float = 0

    @property
    def score(self) -> float:
        """The ratio. A loss against no cost at all has none, and ranks below every other loss."""
        if self.greedy <= self.optimal:
            return float(self.optimal > 0)
        return self.greedy / self.optimal if self.optimal else 1 + 1e-9


def gap_criterion(options: Options) -> str:
    return options.objective[0] if options.objective else "copied"


def loss_of(duel: Duel, example: Example) -> Loss:
    criterion = gap_criterion(duel.request.options)
    found = duel.outcome(File("<example>", example.text.encode()), criterion)
    if row := found.failure:
        is_foreign = row.strategy in (*PEERS, *duel.request.tools)
        if row.status == "crashed" and not is_foreign:
            return Loss(Trial("failed", row.message, f"crash: {row.message.partition(': ')[0]}"))
        return Loss(Trial("undecided" if row.status == "timeout" else "refused", row.message))
    if not found.optimal or not found.optimal.cost:
        return Loss(Trial("right"))
    if found.optimal.status != "optimal":
        return Loss(Trial("undecided", "the optimum was not proved"))
    least = found.optimal.cost[criterion]
    trial = Trial("right", copies=found.optimal.cost.copied > 0)
    return Loss(trial, *(found.amounts or (least, least)))
