"""From a checked plan to its buffer program, by the best of a few memory schedules."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping, Set
from fractions import Fraction
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.cost.measure import Measurement
from insitu.analysis.cost.moving import may_move_data
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.memory import Policy, plan_memory
from insitu.analysis.memory.donors import donated_parameters
from insitu.analysis.solve.check import Checked
from insitu.analysis.solve.problem import Problem
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError, Op, Program
from insitu.rewrite.memory import apply_schedule
from insitu.rewrite.program import Draft, rewrite
from insitu.rules.cost import Cost, counted
from insitu.rules.model.graph import Offer
from insitu.rules.model.plan import Plan
from insitu.rules.options import SCHEDULED, Options
from insitu.rules.schedule import Schedule


class Finished(Struct, frozen=True):
    problem: Problem
    checked: Checked
    plan: Plan  # with its schedule
    program: Program
    cost: Cost
    fixed: Mapping[str, float]  # by criterion, for the output's ops that no move can change
    priced: Set[Op]  # the output's other ops
    own_fixed: Fraction  # a user's own cost of the fixed ones
    unpooled: Program | None = None  # static code before its buffers became views

    @property
    def least(self) -> Mapping[str, float]:
        """What those ops are sure to cost under any plan."""
        if self.problem.prices.sizes.are_consistent:
            return self.fixed
        return {**self.fixed, "moved": self.fixed["traffic"], "work": 0}  # the program's own copies

    def with_lifetimes(self) -> Program:
        """A program whose allocations and frees show when each buffer is live."""
        if self.unpooled is None:
            return self.program
        freeing = plan_memory(self.unpooled, [], self.problem.graph.options)
        return apply_schedule(self.unpooled, freeing)

    def amount(self, weight: int) -> float:
        """A plan's weight in the main stage, as the report would give it."""
        prices = self.problem.prices
        if prices.own:
            return float(weight * prices.own_unit + self.own_fixed)
        return prices.amount(MAIN, weight) + self.fixed[prices.main]


class _Scheduled(Struct, frozen=True):
    policy: Policy
    schedule: Schedule
    program: Program
    measurement: Measurement
    unpooled: Program | None = None

    @property
    def cost(self) -> Cost:
        return self.measurement.cost


def finish(
    problem: Problem, checked: Checked, clock: Stopwatch, least: int = 0, draft: Draft | None = None
) -> Finished:
    """`least` is a peak that no schedule of these moves can beat."""
    with clock.phase("rewrite"):
        draft = draft or rewrite(problem.graph, checked.plan)
    with clock.phase("memory"):
        best = _Scheduler(problem, draft).best(least)
        # A schedule keeps the ops that move data, in their order.
        rows = (
            [op for _, op in p.outer_ops if may_move_data(op)]
            for p in (draft.program, best.program)
        )
        pairs = list(zip(*rows, strict=True))
        priced = {new for old, new in pairs if old in draft.priced}
        plugged = {new: draft.plugged[old] for old, new in pairs if old in draft.plugged}
        fixed = best.measurement.of_data(but_for=priced)
    plan = replace(checked.plan, schedule=best.schedule)
    own, cost = problem.prices.own, _cost(problem, checked, best.measurement, plugged)
    own_fixed = own.of_output(best.program, priced) if own else Fraction()
    return Finished(
        problem, checked, plan, best.program, cost, fixed, priced, own_fixed, best.unpooled
    )


def _cost(
    problem: Problem, checked: Checked, output: Measurement, plugged: Mapping[Op, Offer]
) -> Cost:
    """No op of the output shows which fills are refills, or what a plugin's own ops move."""
    measured, unseen = output.cost, _stated_beyond(problem, checked, output, plugged)
    for charge in checked.charges:
        if problem.prices.is_a_plugins_work(charge.node, charge.move):
            unseen.update(problem.amounts(charge))
    return dataclasses.replace(
        measured,
        refilled=round(checked.charged["refilled"]),
        moved=round(measured.moved + unseen["moved"]),
        copied=round(measured.copied + unseen["copied"]),
        copies=counted(measured.copies + unseen["copies"]),
    )


def _stated_beyond(
    problem: Problem, checked: Checked, output: Measurement, plugged: Mapping[Op, Offer]
) -> Counter[str]:
    """A plugin's move costs what it states, as the bounds assume. It may not state too little."""
    if not problem.graph.registry.moves:
        return Counter()
    offers = (move for move in checked.plan.moves.values() if move.work)
    made = (move for move in offers if move.site not in checked.plan.unused)
    left = {move: Counter(problem.prices.stated(move)) for move in made}
    for each in output.movements if plugged else ():
        if each.op in plugged:
            seen = {"moved": each.moved, "copied": each.copied, "copies": each.copies}
            left[plugged[each.op]].subtract(seen)
    beyond = Counter[str]()
    for move, amounts in left.items():
        for name in ("moved", "copied"):
            if move.work and (lack := -round(amounts[name])) > 0:
                cause = f"the move '{move.kind}' states {lack:,} bytes too few as `{name}`"
                note = move.work.where, "the move is registered here"
                raise InputError(move.site.op.location, cause, (note,))
        beyond.update(amounts)
    return beyond


class _Scheduler:
    def __init__(self, problem: Problem, draft: Draft) -> None:
        self._graph, self._options, self._draft = problem.graph, problem.graph.options, draft
        parameters = donated_parameters(problem.graph, problem.prices.frequencies.call_graph)
        self._donated = {
            function.get("sym_name"): list(row) for function, row in parameters.items()
        }

    def best(self, least: int) -> _Scheduled:
        graph, options, draft = self._graph, self._options, self._draft
        if options.static:
            from insitu.analysis.memory.pools import with_workspaces  # few runs need it loaded

            stage = with_workspaces(draft.program, draft.allocations, options, self._donated)
            found = self._measured(Policy.of(options), stage.schedule, stage.program)
            return replace(found, unpooled=stage.unpooled)
        best = self._by(replace(Policy.of(options), packs=False))
        if best.policy.keeps_peak and (graph.jumps or graph.calls or graph.loops):
            best = self._by_true_peak(best, max(least, _tolerated(options)))
        return self._with_arenas(best) if options.arena else best

    def _by(self, policy: Policy) -> _Scheduled:
        draft, options = self._draft, self._options
        schedule = plan_memory(draft.program, draft.allocations, options, policy, self._donated)
        return self._measured(policy, schedule, apply_schedule(draft.program, schedule))

    def _measured(self, policy: Policy, schedule: Schedule, program: Program) -> _Scheduled:
        return _Scheduled(policy, schedule, program, Measurement(program, self._options))

    def _by_true_peak(self, first: _Scheduled, enough: int) -> _Scheduled:
        """Sharing goes by an estimate of the peak, which branches and loops can mislead."""
        tried = [first]
        if first.schedule.kept_in_loops:
            tried.append(self._by(replace(first.policy, empties_loops=True)))
        for wary in (replace(first.policy, reuses=False), Policy(keeps_peak=True)):
            if min(each.cost.peak for each in tried) > enough and tried[-1].schedule.dropped:
                tried.append(self._by(wary))
        return min(tried, key=lambda x: (max(x.cost.peak, enough), x.cost.allocs, x.cost.allocated))

    def _with_arenas(self, plain: _Scheduled) -> _Scheduled:
        """One arena if that keeps the peak, or else several smaller ones."""
        from insitu.analysis.memory.pools import ARENA_SLACK, Reach, with_arenas

        draft, options = self._draft, self._options
        first = next((name for name in options.criteria if name in SCHEDULED), "peak")
        most = plain.cost.peak * ARENA_SLACK if first == "peak" else inf
        if options.memory_limit is not None:
            most = max(options.memory_limit, plain.cost.peak)
        if plain.policy.keeps_peak and (self._graph.loops or self._graph.jumps):
            plain = self._with_emptier_loops(plain, most, ARENA_SLACK)
        tries = [(replace(plain.policy, packs=True), Reach.MODULE)]
        if first == "allocated":  # a temporary can then share a result's allocation
            tries.append((plain.policy, Reach.MODULE))
        if self._graph.calls:
            tries.append((plain.policy, Reach.CALLS))
        tries.append((plain.policy, Reach.STRETCH))
        fitting = []
        for policy, reach in tries:
            stage = with_arenas(
                draft.program, draft.allocations, options, policy, self._donated, reach
            )
            found = self._measured(policy, stage.schedule, stage.program)
            if found.cost.peak <= most and found.cost.allocs <= plain.cost.allocs:
                if first != "allocated":
                    return found
                fitting.append(found)
        return min([*fitting, plain], key=lambda each: (each.cost.allocated, each.cost.allocs))

    def _with_emptier_loops(self, plain: _Scheduled, most: float, slack: float) -> _Scheduled:
        """All allocations leave their loops if the peak allows, or else those that add little."""
        full = replace(Policy.of(self._options), packs=False)
        if plain.policy == full and not plain.schedule.kept_in_loops:
            return plain
        for policy in (replace(full, empties_loops=True), replace(full, loop_slack=slack)):
            found = self._by(policy)
            if found.cost.peak <= most and found.cost.allocs <= plain.cost.allocs:
                return found
        return plain


def _tolerated(options: Options) -> int:
    """The peak up to which fewer allocations matter more."""
    if Policy.of(dataclasses.replace(options, memory_limit=None)).keeps_peak:
        return 0
    return options.memory_limit or 0
