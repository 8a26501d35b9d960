"""Experiments on one program: other costs and orders, pinned moves, queries, and runners-up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from types import MappingProxyType

from insitu._bufferize import Bufferized
from insitu._explain.plan import explain_plan
from insitu._explain.records import Explanation
from insitu._files import Source, as_program
from insitu._posing import poser_of
from insitu._query import rows_of, vocabulary_of
from insitu._sites import Cost, Move, Order, Site, in_order, priced_by, site_of
from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.explain.alternatives import copying
from insitu.analysis.explain.ranking import ranked
from insitu.analysis.plan import Planned, posed, replan
from insitu.analysis.solve import greedy
from insitu.analysis.solve.circuit import Body
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.strategies import solve
from insitu.analysis.stopwatch import Stopwatch
from insitu.orders import top_down
from insitu.rules.model.graph import Node
from insitu.rules.options import GREEDY_ORDERS, Options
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
        priced = partial(priced_by, cost) if cost else None
        poser = poser_of(program, self._options, cost=priced, every_move=True)
        problem, self._of_all_forms = posed(poser, self._clock)
        self._problem = problem
        ranks: dict[Node, dict[str, int]] = {node: {} for node in problem.sites}
        for name in GREEDY_ORDERS:
            for rank, node in enumerate(greedy.in_named_order(problem.graph, problem.sites, name)):
                ranks[node][name] = rank
        self._known = {
            node: replace(site_of(node, problem.prices, problem.names), _ranks=ranks[node])
            for node in ranks
        }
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

    def pin(self, site: Site, move: Move | str) -> Experiment:
        """This experiment, with a site held to one of its moves, or to those of one kind."""
        node = self._node(site)
        others = [each.position for each in site.moves if move not in (each, each.kind)]
        if len(others) == len(site.moves):
            kinds = ", ".join(dict.fromkeys(each.kind for each in site.moves)) or "none"
            raise ValueError(f"{site.name} has no move {move!r}: it has {kinds}")
        atoms = self._problem.move_atoms
        return self._forbidding("pinned", node, [(atoms[node.moves[p]],) for p in others])

    def forbid_copy(self, site: Site) -> Experiment:
        """This experiment, less the plans that copy into a site, such as a `Copy.site`."""
        node = self._node(site)
        return self._forbidding("copy_forbidden", node, copying(self._problem).get(node, []))

    def solve(self, order: Order | None = None, *, in_stages: bool = True) -> Plan:
        """By the options' strategy, or greedily in `order`. Raises InputError if none is legal.

        As in One-Shot, the order holds within stages: a callee comes before its callers, and what
        a loop carries before its init. Without `in_stages` it is followed to the letter.
        """
        visits = None
        if order:
            visits = [self._node(site) for site in in_order(order, self.sites)]
            visits = greedy.in_stages(self._problem.graph, visits) if in_stages else visits
        strategy, clock = "custom" if order else self._options.strategy, self._clock.copy()
        planned = replan(self._problem, self._of_all_forms, strategy, clock, order=visits)
        is_proved = planned.standing.proved[:1] == (self._problem.prices.main,)
        is_proved |= (
            self._has_one_form and self._options.rests_on_peak and planned.outcome.is_proved
        )
        return Plan(self, planned, clock, is_proved, visits)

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
            self._known[node] = site_of(node, self._problem.prices, self._problem.names)
        return self._known[node]

    def _node(self, site: Site) -> Node:
        nodes = self._problem.graph.nodes
        is_known = isinstance(site, Site) and 1 <= site.id <= len(nodes)
        if not is_known or self._site(nodes[site.id - 1]) != site:
            raise ValueError(f"{site!r} is not a site of this experiment")
        return nodes[site.id - 1]


class Plan:
    """A legal plan of an experiment.

    `cost` is an amount of `criterion`. `is_proved` says that no plan is cheaper, other than those
    before it in a list of the best.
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
        self.is_proved = is_proved

    def __repr__(self) -> str:
        return f"<Plan: {self.criterion} {self.cost:,.10g}>"

    @cached_property
    def moves(self) -> Mapping[Site, Move]:
        """For each site that needs a buffer at all."""
        plan, site = self._planned.finished.plan, self._experiment._site
        made = (node for node in self._problem.sites if node not in plan.unused)
        return MappingProxyType(
            {site(node): site(node).moves[node.moves.index(plan.moves[node])] for node in made}
        )

    def query(self, relation: str) -> list[tuple[object, ...]]:
        """The rows of a relation under this plan, each tensor as a `Site`.

        A memref or a scalar has a `name`, a `line` and a `function`.
        """
        return rows_of(self._vocabulary, relation, self._experiment._site)

    def explain(self) -> Explanation:
        return explain_plan(self.bufferize(), self._order)

    def bufferize(self) -> Bufferized:
        return Bufferized(self._planned, self._clock.copy())

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return vocabulary_of(self._problem, self._planned.outcome.moves)
