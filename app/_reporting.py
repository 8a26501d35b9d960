"""Puts what the planner has found into a report."""

from __future__ import annotations

import os
from collections import Counter

from insitu._provenance import insitu_version, recorded
from insitu._report import Report
from insitu.analysis.bounds import OWN
from insitu.analysis.conclusion import Planned
from insitu.analysis.cost.measure import Measurement
from insitu.analysis.solve.diagnosis import read_conflict
from insitu.analysis.solve.problem import Problem
from insitu.analysis.stopwatch import Stopwatch


def report(planned: Planned, clock: Stopwatch) -> Report:
    options, standing = planned.problem.graph.options, planned.standing
    return Report(
        strategy=planned.strategy,
        moves=options.moves,
        allow=options.allow,
        objective=tuple(standing.criteria),
        rules=tuple(os.fspath(path) for path in options.rules),
        without_exemptions=options.without_exemptions,
        restrictions=_restrictions(planned.problem),
        status=standing.status,
        proved=standing.proved,
        cut_short_by=planned.cut_short_by,
        cost=planned.finished.cost,
        source_work=Measurement(planned.problem.names.written, options).work,
        lower_bound=planned.lower_bound,
        lower_bound_among_ties={n: b.bound for n, b in standing.criteria.items() if n != OWN},
        least_peak_without_trades=planned.least_peak_without_trades,
        moves_chosen=_moves_chosen(planned),
        seconds=clock.seconds,
        buffers=planned.finished.plan.schedule.buffers,
        fast_memory=planned.fast_memory,
        insitu_version=insitu_version(),
        options=recorded(options),
    )


def _restrictions(problem: Problem) -> tuple[str, ...]:
    found = (read_conflict(problem.graph, name) for name in problem.restrictions)
    return tuple(f"{problem.names.place(c.node)}: {c.rule}" for c in found if c.node)


def _moves_chosen(planned: Planned) -> dict[str, int]:
    options, plan = planned.problem.graph.options, planned.finished.plan
    made = [move for site, move in planned.outcome.moves.items() if site not in plan.unused]
    counts = Counter(move.kind for move in made)
    counts.update(planned.problem.graph.program.made_by)
    counts["refill"] = sum(move.refill is not None for move in made)
    counts["reuse"], counts["rotate"] = plan.schedule.reused, plan.schedule.rotated
    counts.update(trade.liberty for trade in planned.trades)
    counts["reorder"] = planned.reordered
    if "disjoint" in options.moves:
        answers = planned.problem.facts.windows.answers
        counts["disjoint"] = sum(found for key, found in answers.items() if key[0] == "apart")
    return {name: counts[name] for name in (*options.moves, *options.allow)}
