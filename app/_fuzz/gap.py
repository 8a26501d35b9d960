"""How many more bytes a greedy strategy copies than the optimum, on one drawn program."""

from __future__ import annotations

from dataclasses import dataclass, replace

import insitu
from insitu._fuzz.trial import crash
from insitu.ir import InputError
from insitu.rules.options import Options
from insitu.verify.campaign import Trial
from insitu.verify.strategies import Example


@dataclass(frozen=True, slots=True)
class Loss:
    trial: Trial
    greedy: int = 0
    optimal: int = 0

    @property
    def score(self) -> float:
        """The ratio. A loss against no copy at all has none, and ranks below every other loss."""
        if self.greedy <= self.optimal:
            return float(self.optimal > 0)
        return self.greedy / self.optimal if self.optimal else 1 + 1e-9


def loss_of(strategy: str, options: Options, example: Example) -> Loss:
    try:
        greedy = insitu.bufferize(example.program, replace(options, strategy=strategy)).report
        # No plan copies less than nothing, which spares many programs the search.
        if not greedy.cost.copied:
            return Loss(Trial("right"))
        optimal = insitu.bufferize(example.program, replace(options, strategy="optimal")).report
    except InputError as error:
        return Loss(Trial("refused", str(error)))
    except Exception as error:
        return Loss(crash(error))
    if optimal.status != "optimal":
        return Loss(Trial("undecided", "the optimum was not proved within the time limit"))
    trial = Trial("right", copies=optimal.cost.copied > 0)
    return Loss(trial, greedy.cost.copied, optimal.cost.copied)
