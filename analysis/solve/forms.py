"""Chooses among the forms of a program by the prices of their plans."""

from __future__ import annotations

import time
from collections.abc import Callable

from insitu.analysis.solve.planner import solve
from insitu.analysis.solve.problem import Problem
from insitu.ir import InputError, Program
from insitu.rules.cost import Cost
from insitu.rules.model.graph import Need
from insitu.rules.moves.pad_hoisting import hoist_pads
from insitu.rules.options import Options

_SHARE = 0.25  # of the time limit, for each of the two trial searches


def pose_cheaper_form(
    program: Program, options: Options, pose: Callable[[Program], Problem]
) -> Problem:
    problem = pose(program)
    other = hoist_pads(program, options)
    if other is None:
        return problem
    try:
        problems = [problem, pose(other)]
        start = time.monotonic()
        for each in problems:
            each.time_limit = options.time_limit * _SHARE
        problem = min(problems, key=lambda each: solve(each, options.strategy).cost)
        problem.time_limit = max(options.time_limit - (time.monotonic() - start), 0)
    except InputError:  # the program as written gives the message, if it has no plan either
        problem.time_limit = options.time_limit
    return problem


def literal_form_may_win(problem: Problem, cost: Cost) -> bool:
    """To extend a concat is no choice within `place`, so a plan without that move may be better."""
    graph, first = problem.graph, problem.graph.options.criteria[0]
    is_priced = first in ("traffic", "moved") and graph.options.memory_limit is None
    if not graph.extensions or not is_priced or problem.prices.own:
        return bool(graph.extensions)
    read = {use.node for use in graph.uses if use.need is Need.CONTENTS and not use.feeds}
    # There, the parts of a prefix are wanted in two places, so they are at least filled in again.
    return cost[first] >= sum(
        problem.prices.of(each.prefix).bytes
        for each in graph.extensions
        if each.prefix in read and each.whole.is_needed and all(p.is_defined for p in each.parts)
    )
