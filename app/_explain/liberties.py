"""What each liberty that is off would save, and which copies it would remove."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from insitu._bufferize import bufferize
from insitu._bufferized import Bufferized
from insitu._explain.mentions import mention, source_of
from insitu._explain.records import Mention, Saving
from insitu.analysis.budget import Budget
from insitu.analysis.explain.alternatives import is_copy, is_refill
from insitu.analysis.forms.reorder import Reordering
from insitu.analysis.forms.rewritten import rewritten
from insitu.ir import InputError, Program
from insitu.rules.moves.guard import has_selects
from insitu.rules.options import LIBERTIES, TRADING, Options


def savings(program: Program, options: Options, done: Bufferized) -> Iterator[Saving]:
    shown = ["moved", "traffic", "peak"] if options.dealloc else ["moved", "traffic"]
    before = done.report.cost
    off = [name for name in LIBERTIES if name not in options.allow]
    if not any(before[name] for name in shown):
        return
    off = [name for name in off if _has_work(name, done, shown)]
    for liberty in off:
        seconds = options.time_limit and options.time_limit / len(off)  # the trials share it
        try:
            freer = bufferize(
                program, replace(options, allow=(*options.allow, liberty), time_limit=seconds)
            )
        except InputError:  # no plan within its share of the time
            continue
        saves = {name: before[name] - freer.report.cost[name] for name in shown}
        if any(amount > 0 for amount in saves.values()):
            # Of a kind that saves nothing, what goes in one place only comes back in another.
            kinds = {
                "copies": saves["traffic"] > 0,
                "rearrangements": saves["moved"] > saves["traffic"],
            }
            gone = _moved(done, **kinds) - _moved(freer, **kinds)
            saves = {name: amount for name, amount in saves.items() if amount}
            yield Saving(liberty=liberty, saves=saves, removes=tuple(gone))


def _has_work(liberty: str, done: Bufferized, shown: Sequence[str]) -> bool:
    """False where it is sure to change nothing, since a trial plans the whole program again."""
    problem = done._planned.problem
    graph, options = problem.graph, problem.graph.options
    if liberty in TRADING:
        return options.criteria[0] == "peak"  # a plan that fits its limit takes no trade
    if liberty == "view":
        return bool(graph.rearranged)
    if liberty == "guard":
        return has_selects(graph)
    if graph.program is not problem.names.written or rewritten(graph.program, options):
        return True  # another variant of the program may have other orders
    reordering = Reordering(graph, Budget.of(options))
    if not any(form.moved for form in reordering.forms(is_greedy=options.strategy != "optimal")):
        return False
    floors = {} if options.dealloc else reordering.data_floors(done._planned.finished)
    aims = [name for name in options.criteria if name in shown] or shown
    return any(floors.get(name, 0) < done.report.cost[name] for name in aims)


def _moved(done: Bufferized, *, copies: bool, rearrangements: bool) -> Counter[Mention]:
    """The copies and refills, and the transposes and broadcasts that run."""
    problem, names = done._planned.problem, done._planned.problem.names
    return Counter(
        mention(names, names.of(source_of(problem.graph, charge.node)), charge.node.op)
        for charge in done._planned.finished.checked.charges
        if (copies and (is_copy(problem, charge) or is_refill(problem, charge)))
        or (rearrangements and charge.node in problem.graph.rearranged and not charge.move.is_view)
    )
