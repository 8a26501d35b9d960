"""Poses the problem of any form of one program."""

from __future__ import annotations

from collections.abc import Callable

from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import CostFunction
from insitu.analysis.forms.rewritten import rewritten
from insitu.analysis.solve.pose import OwnRules, build_graph, pose
from insitu.analysis.solve.problem import Problem
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import Program
from insitu.rules.model.graph import Graph
from insitu.rules.model.naming import Names
from insitu.rules.model.registry import Registry
from insitu.rules.options import Options


class Poser:
    """It keeps the problem of the program as written, so that several strategies can share it."""

    def __init__(
        self,
        written: Program,
        options: Options,
        registry: Registry,
        *,
        rules: OwnRules | None = None,
        cost: Callable[[Graph, Names], CostFunction] | None = None,
        every_move: bool = False,
        budget: Budget | None = None,
    ) -> None:
        """Unless `every_move`, sites lack the moves that insitu's own rules and costs rule out.

        Only a `budget` cuts the grounding short.
        """
        self.written, self.options, self.registry = written, options, registry
        self.has_own_cost = cost is not None
        self._rules, self._cost, self._budget = rules, cost, budget
        self._prunes = not (every_move or rules)
        self._graphs: dict[Program, Graph] = {}
        self._problem: Problem | None = None

    def graph(self, form: Program, clock: Stopwatch) -> Graph:
        """It is kept until its problem is posed."""
        if form is self.written and self._problem:
            return self._problem.graph
        if form not in self._graphs:
            with clock.phase("describe"):
                graph = build_graph(form, self.options, self.registry, prune=self._prunes)
            self._graphs[form] = graph
        return self._graphs[form]

    def pose(self, form: Program, clock: Stopwatch) -> Problem:
        if form is self.written and self._problem:
            return self._problem
        graph = self.graph(form, clock)
        with clock.phase("ground"):
            cost = self._cost(graph, Names(graph, self.written)) if self._cost else None
            problem = pose(
                graph, cost=cost, rules=self._rules, written=self.written, budget=self._budget
            )
        del self._graphs[form]
        if form is self.written:
            self._problem = problem
        return problem

    def has_one_form(self, clock: Stopwatch) -> bool:
        options = self.options
        if "reorder" in options.allow or options.trades or rewritten(self.written, options):
            return False
        return not self.graph(self.written, clock).extensions


def with_every_move(problem: Problem) -> Problem:
    """For a problem that was posed without `every_move`."""
    old = problem.graph
    if old.options.rules:
        return problem
    graph = build_graph(old.program, old.options, old.registry, prune=False)
    return pose(graph, written=problem.names.written)
