"""Experiments on one program: other costs and orders, pinned moves, queries, and runners-up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from types import MappingProxyType

from insitu._bufferize import checked
from insitu._bufferized import Bufferized
from insitu._explain.plan import explain_plan
from insitu._explain.results import Explanation
from insitu._files import Source, as_program
from insitu._output_sites import OutputSites
from insitu._own_cost import PricedBy
from insitu._posing import poser_of
from insitu._query import rows_of, vocabulary_of
from insitu._sites import AMOUNTS, Cost, Move, Order, Site, Sites, UnknownSite, in_order
from insitu._strategy import Assignment, Strategy
from insitu.analysis.bounds import OWN
from insitu.analysis.budget import Budget
from insitu.analysis.conclusion import Planned
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.explain.alternatives import copying
from insitu.analysis.explain.ranking import ranked
from insitu.analysis.plan import plan, posed, replan
from insitu.analysis.solve import assignment, greedy
from insitu.analysis.solve.circuit import Body
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.strategies import solve
from insitu.analysis.stopwatch import Stopwatch
from insitu.orders import top_down
from insitu.rules.model.graph import Node
from insitu.rules.options import GREEDY_ORDERS, SCHEDULED, Options
from insitu.rules.query.vocabulary import Vocabulary


class Experiment:
    """A program's problem, posed once and solved as often as needed. It never changes.

    `cost` prices each move of each site, and then goes before the objective's criteria.
    `sites` are in top-down order: op by op, each op after those in its regions.
    """

    def __init__(
        self, source: Source, options: Options | None = None, *, cost: Cost | None = None
    ) -> None:
        self._options, self._clock = options or Options(), Stopwatch()
        program = as_program(source, self._options)
        priced = partial(PricedBy, cost) if cost else None
        self._poser = poser_of(program, self._options, cost=priced, every_move=True)
        problem, self._of_all_forms = posed(self._poser, self._clock)
        self._take_up(problem)

    def _take_up(self, problem: Problem) -> None:
        self._problem, self._records = problem, Sites(problem.graph, problem.prices, problem.names)
        ranks: dict[Node, dict[str, int]] = {node: {} for node in problem.sites}
        for name in GREEDY_ORDERS:
            for rank, node in enumerate(greedy.in_named_order(problem.graph, problem.sites, name)):
                ranks[node][name] = rank
        self._known = {node: replace(self._records.of(node), _ranks=ranks[node]) for node in ranks}
        self.sites: tuple[Site, ...] = tuple(top_down(self._known.values()))

    def site(self, name: str, *, function: str | None = None, line: int | None = None) -> Site:
        """The site that defines a value such as `%3`, or else the one that passes it on.

        Raises ValueError unless there is just one.
        """
        found = [
            site
            for site in self.sites
            if site.name == name
            and function in (None, site.function)
            and line in (None, site.location.line)
        ]
        found = [site for site in found if self._node(site).value] or found
        if len(found) != 1:
            places = "".join(f"\n  {site.op} at {site.location}" for site in found)
            raise ValueError(f"{len(found) or 'no'} sites match {name}{places}")
        return found[0]

    def pin(self, site: Site | str, move: Move | str) -> Experiment:
        """This experiment, with a site held to one of its moves, or to those of one kind."""
        site = self.site(site) if isinstance(site, str) else site
        node = self._node(site)
        if isinstance(move, Move) and move.position < len(site.moves):
            offered = site.moves[move.position]  # a plan's move may have had other work to do
            move = offered if (offered.kind, offered.target) == (move.kind, move.target) else move
        others = [each.position for each in site.moves if move not in (each, each.kind)]
        if len(others) == len(site.moves):
            kinds = ", ".join(dict.fromkeys(each.kind for each in site.moves)) or "none"
            raise ValueError(f"{site.name} has no move {move!r}: it has {kinds}")
        atoms = self._problem.move_atoms
        return self._forbidding("pinned", node, [(atoms[node.moves[p]],) for p in others])

    def forbid_copy(self, site: Site | str) -> Experiment:
        """This experiment, less the plans that copy into a site, such as a `Copy.site`."""
        node = self._node(self.site(site) if isinstance(site, str) else site)
        return self._forbidding("copy_forbidden", node, copying(self._problem).get(node, []))

    def solve(self, order: Order | Strategy | None = None, *, in_stages: bool = True) -> Plan:
        """By the options' strategy, by a `Strategy`, or greedily in `order`.

        As in One-Shot, the order holds within stages: a callee comes before its callers, and what
        a loop carries before its init. Without `in_stages` it is followed to the letter.
        Raises InputError if no plan is legal.
        """
        strategy, clock = "custom" if order else self._options.strategy, self._clock.copy()
        forms: dict[Problem, Experiment] = {}
        visits: dict[Problem, list[Node]] = {}

        def decide(state: assignment.Assignment) -> None:
            form = forms[state.problem] = self._in_form_of(state.problem)
            if isinstance(order, Strategy):
                order(Assignment(state, form.sites, form._site, form._node))
            elif order:
                nodes = [form._node(site) for site in in_order(order, form.sites)]
                nodes = greedy.in_stages(state.problem.graph, nodes) if in_stages else nodes
                visits[state.problem] = nodes
                state.descend(nodes)

        own, planned = decide if order else None, None
        if order and not self._has_one_form:
            # A built-in strategy gets to try each form. One that names these sites cannot.
            with suppress(UnknownSite):
                planned = plan(self._poser, strategy, clock, decide=own)
        if planned is None:
            planned = replan(self._problem, self._of_all_forms, strategy, clock, decide=own)
        is_proved = planned.standing.proved[:1] == (self._problem.prices.main,)
        is_proved |= (
            self._has_one_form and self._options.rests_on_peak and planned.outcome.is_proved
        )
        if _has_peak_first(planned):
            is_proved = planned.standing.proved[:1] == ("peak",)
        problem = planned.problem
        return Plan(forms.get(problem, self), planned, clock, is_proved, visits.get(problem))

    def _in_form_of(self, problem: Problem) -> Experiment:
        if problem is self._problem:
            return self
        other = copy(self)
        other._take_up(problem)
        return other

    @property
    def _has_one_form(self) -> bool:
        return self._of_all_forms is None or bool(self._problem.restrictions)

    def best(self, count: int) -> list[Plan]:
        """The cheapest plans, in order: as many as asked for, or all that are legal."""
        if count < 0:
            raise ValueError("count must be zero or more")
        if self._options.rests_on_peak:
            raise ValueError("plans cannot be ranked by their peak, or under a memory limit")
        problem, clock, plans = self._problem, self._clock.copy(), []
        with clock.phase("search"):
            first = solve(problem, "optimal", Budget.of(self._options))
            found = list(islice(ranked(problem, first), count))
        for outcome, is_next in found:
            own = clock.copy()
            planned = replan(problem, self._of_all_forms, "optimal", own, outcome=outcome)
            plans.append(Plan(self, planned, own, is_next and self._has_one_form))
        return plans

    def _forbidding(self, rule: str, node: Node, bodies: Sequence[Body]) -> Experiment:
        other = copy(self)
        other._problem = self._problem.forbidding(rule, {node: bodies})
        return other

    def _site(self, node: Node) -> Site:
        if node not in self._known:
            self._known[node] = self._records.of(node)
        return self._known[node]

    def _node(self, site: Site) -> Node:
        nodes = self._problem.graph.nodes
        is_known = isinstance(site, Site) and 1 <= site.id <= len(nodes)
        if not is_known or self._site(nodes[site.id - 1]) != site:
            raise UnknownSite(f"{site!r} is not a site of this experiment")
        return nodes[site.id - 1]


def _has_peak_first(planned: Planned) -> bool:
    problem = planned.problem
    return problem.graph.options.criteria[0] == "peak" and not problem.prices.own


class Plan:
    """A legal plan of an experiment.

    `cost` is an amount of `criterion`. `is_proved` says that no plan is cheaper, other than those
    before it in a list of the best. Moves do not add up to a peak, so where that comes first in
    the objective, `criterion` is the next, and `is_proved` speaks of `peak`.
    """

    def __init__(
        self,
        experiment: Experiment,
        planned: Planned,
        clock: Stopwatch,
        is_proved: bool,
        order: Sequence[Node] | None = None,
    ) -> None:
        self._experiment, self._planned, self._clock, self._order = (
            experiment,
            planned,
            clock,
            order,
        )
        self._problem: Problem = planned.problem
        self.criterion: str = planned.problem.prices.main
        self.cost: float = planned.finished.amount(planned.outcome.cost[MAIN])
        if self.criterion not in (OWN, *SCHEDULED):
            self.cost = planned.finished.cost[self.criterion]
        self.peak: int = planned.finished.cost.peak
        self.is_proved = is_proved

    def __repr__(self) -> str:
        peak = f"peak {self.peak:,}, " if _has_peak_first(self._planned) else ""
        return f"<Plan: {peak}{self.criterion} {self.cost:,.10g}>"

    @cached_property
    def moves(self) -> Mapping[Site, Move]:
        """All that the plan pays for, so they add up to its cost.

        These are the sites that need a buffer, the tensors that have no choice and yet have work to
        do, and the ops of the output that no move can change.
        """
        experiment, finished = self._experiment, self._planned.finished
        chosen, idle = finished.plan.moves, dict.fromkeys(AMOUNTS, 0.0)
        work = {chosen[n]: idle for n in self._problem.sites if n not in finished.plan.unused}
        work |= self._problem.work(finished.checked.charges)
        moves = {
            experiment._site(offer.site): experiment._records.as_made(offer, amounts)
            for offer, amounts in work.items()
        }
        fixed = OutputSites(finished.program, experiment._options).fixed(finished.priced)
        return MappingProxyType(moves | {site: site.moves[0] for site in fixed})

    def query(self, relation: str) -> list[tuple[object, ...]]:
        """The rows of a relation under this plan, each tensor as a `Site`.

        A memref or a scalar has a `name`, a `line` and a `function`.
        """
        return rows_of(self._vocabulary, relation, self._experiment._site)

    def explain(self) -> Explanation:
        return explain_plan(self.bufferize(), self._order)

    def bufferize(self) -> Bufferized:
        return checked(Bufferized(self._planned, self._clock.copy()))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return vocabulary_of(self._problem, self._planned.outcome.moves)
