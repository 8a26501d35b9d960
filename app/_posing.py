"""Gives the planner a program with the user's plugins and rule files."""

from __future__ import annotations

from collections.abc import Callable

from insitu._plugins import with_own_moves
from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import CostFunction
from insitu.analysis.forms.poser import Poser
from insitu.analysis.solve.pose import OwnRules
from insitu.ir import Program
from insitu.rules.model.graph import Graph
from insitu.rules.model.naming import Names
from insitu.rules.options import Options


def poser_of(
    program: Program,
    options: Options,
    *,
    cost: Callable[[Graph, Names], CostFunction] | None = None,
    every_move: bool = False,
    budget: Budget | None = None,
) -> Poser:
    options, registry = with_own_moves(options)
    rules = _own_rules(options)
    return Poser(
        program, options, registry, rules=rules, cost=cost, every_move=every_move, budget=budget
    )


def _own_rules(options: Options) -> OwnRules | None:
    if not options.rules:
        return None
    from insitu.analysis.explain.wording import RULES
    from insitu.rules.query.rule_files import read_rules
    from insitu.rules.query.vocabulary import own_conflicts

    return own_conflicts(read_rules(options.rules, RULES))
