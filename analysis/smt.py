"""The one adapter for Z3. Questions go in as SMT-LIB, and effort is counted in Z3's own steps."""

from __future__ import annotations

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from enum import Enum
from functools import cached_property
from typing import Any

from msgspec import Struct

from insitu.analysis.budget import Steps

_MOST = (1 << 32) - 2  # of Z3's milliseconds, and of its steps
_BYTES_PER_STEP = 8  # of a question, since reading it is work too
_DEFINITION = re.compile(r"\(define-fun (\S+) \(\) \w+\s+(\w+)\)")


class Engine(Enum):
    OPTIMIZER = "weighted soft clauses"
    SUMS = "clauses and sums of Booleans, with Z3's own reasoning on sums"
    CIRCUITS = "the same, with each sum as a circuit"
    INTEGERS = "integer arithmetic"


class Answer(Struct, frozen=True):
    is_final: bool  # there is no model, or this is one and, for the optimizer, the cheapest
    model: Mapping[str, str] | None = None
    least: int = 0  # what the optimizer has proved that no model is below

    @property
    def is_unsatisfiable(self) -> bool:
        return self.is_final and self.model is None

    def true_variables(self) -> set[int]:
        """The numbers of the variables b1, b2 and so on that hold."""
        values = (self.model or {}).items()
        return {int(name[1:]) for name, value in values if name[0] == "b" and value == "true"}


class Z3:
    """Each has its own context, or earlier questions could decide which answer is found."""

    @cached_property
    def _context(self) -> Any:
        import z3  # most programs never need it

        return z3.Context()

    def ask(self, text: str, engine: Engine, steps: Steps, most: int = _MOST) -> Answer:
        """Raises KeyboardInterrupt on Ctrl-C, which Z3 itself would report as a timeout."""
        if steps.are_spent():
            return Answer(is_final=False)
        context = self._context
        with ThreadPoolExecutor(1) as thread:  # so that this one is free to take the signal
            asked = thread.submit(self._check, text, engine, steps, min(most, steps.left, _MOST))
            try:
                return asked.result()
            except KeyboardInterrupt:
                while not asked.done():
                    context.interrupt()
                    wait([asked], timeout=0.01)
                del self._context  # it would refuse the next question
                raise

    def _check(self, text: str, engine: Engine, steps: Steps, most: int) -> Answer:
        import z3

        if engine is Engine.OPTIMIZER:
            solver = z3.Optimize(ctx=self._context)
            solver.set("maxres.lp_relaxation", False)  # it takes several times as long as the rest
        elif engine is Engine.INTEGERS:
            solver = z3.SimpleSolver(ctx=self._context)
        else:  # not with `pb.resolve=rounding`, which calls some satisfiable sums unsat
            solver = z3.SolverFor("QF_FD", ctx=self._context)
            solver.set("pb.solver", "solver" if engine is Engine.SUMS else "totalizer")
            solver.set("cardinality.solver", engine is Engine.SUMS)  # for sums of equal weights
        milliseconds = int(min(steps.budget.seconds_left() * 1000 + 1, _MOST))
        solver.set(ctrl_c=False, rlimit=most, timeout=milliseconds)
        solver.from_string(text)
        before, verdict = _steps_so_far(solver), solver.check()
        steps.spend(_steps_so_far(solver) - before + len(text) // _BYTES_PER_STEP)
        if verdict == z3.unknown:
            steps.budget.is_over()  # notes it, if the clock was the cause
        if verdict == z3.unsat or (verdict == z3.unknown and engine is not Engine.OPTIMIZER):
            return Answer(is_final=verdict == z3.unsat)
        least = 0
        if engine is Engine.OPTIMIZER and len(solver.objectives()):
            lower = z3.Z3_optimize_get_lower(solver.ctx.ref(), solver.optimize, 0)
            bound = z3.IntNumRef(lower, solver.ctx)
            least = bound.as_long() if z3.is_int_value(bound) else 0
        try:
            model = dict(_DEFINITION.findall(solver.model().sexpr()))
        except z3.Z3Exception:  # the optimizer was stopped before it had one
            return Answer(is_final=False, least=least)
        return Answer(verdict == z3.sat, model, least)


def _steps_so_far(solver: Any) -> int:
    return int(dict(iter(solver.statistics())).get("rlimit count", 0))
