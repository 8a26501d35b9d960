"""Chooses between a program and its form with hoisted pads, by the prices of their plans."""

from __future__ import annotations

import time
from collections.abc import Callable

from insitu.analysis.solve.planner import solve
from insitu.analysis.solve.problem import Problem
from insitu.ir import InputError, Program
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
