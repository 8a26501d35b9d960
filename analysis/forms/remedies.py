"""The liberties that are off, and that would lower the peak of a program that does not fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from insitu.analysis.budget import Budget
from insitu.analysis.forms.family import Family
from insitu.analysis.forms.fitting import Fitting
from insitu.analysis.forms.poser import Poser
from insitu.analysis.stopwatch import Stopwatch
from insitu.rules.options import LIBERTIES


def remedies(poser: Poser, peak: int, budget: Budget) -> Iterator[str]:
    """It goes by estimates, since a plan for each liberty would delay the error for too long."""
    options, limit = poser.options, poser.options.memory_limit or 0
    off = [name for name in LIBERTIES if name not in options.allow]
    if not off or not options.dealloc or budget.is_over():
        return
    now = _estimate(poser, options.allow, limit, budget)
    # An estimate lacks what the plan took beyond it.
    aim = limit - max(peak - now, 0)
    now = _estimate(poser, options.allow, aim, budget) if aim < limit else now
    for name in off:
        then = _estimate(poser, (*options.allow, name), aim, budget)
        if then < now:
            gain = "fit" if then <= aim else f"save about {now - then:,} bytes"
            yield f"with --allow {name} it may {gain}"


def _estimate(poser: Poser, allow: tuple[str, ...], aim: int, budget: Budget) -> int:
    freer = Poser(poser.written, replace(poser.options, allow=allow), poser.registry)
    family = Family(freer.written, freer, "optimal", budget)
    return Fitting(family, freer, "optimal", budget).choose(family.bases(Stopwatch()), aim).peak
