"""A buffer program, as the planner leaves it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from io import BytesIO
from typing import BinaryIO

from insitu._files import Source, as_program
from insitu._posing import poser_of
from insitu._report import Report
from insitu.analysis.budget import Budget
from insitu.analysis.conclusion import Planned
from insitu.analysis.plan import plan
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import Program, write
from insitu.ir.writer import write_bytecode, write_to
from insitu.rewrite.stand_ins import with_own_ops
from insitu.rules.options import Options


class Bufferized:
    """A buffer program. Its text and its report are worked out when first asked for."""

    def __init__(self, planned: Planned, clock: Stopwatch) -> None:
        self._planned, self._clock = planned, clock
        finished, graph = planned.finished, planned.problem.graph
        self.program: Program = with_own_ops(finished.program, graph.registry)
        if graph.options.test_analysis_only:
            from insitu._marks import marked

            self.program = marked(planned.problem, finished.plan)

    @cached_property
    def text(self) -> str:
        return self.to_text()

    def to_text(self, *, debug_info: bool = False, generic: bool = False) -> str:
        """The generic form is the one for other versions of MLIR."""
        with self._clock.phase("write"):
            return write(self.program, debug_info=debug_info, generic=generic)

    def to_bytecode(self) -> bytes:
        self._emit_bytecode(file := BytesIO())
        return file.getvalue()

    def to_header(self, name: str = "model") -> str:
        """C for calling the public functions, with `name` before each identifier.

        Raises InputError where plain pointers cannot stand for a type.
        """
        from insitu._header.text import header

        problem = self._planned.problem
        return header(problem.names.written, self.program, problem.graph.options, name)

    def _print(self, file: BinaryIO, *, debug_info: bool, generic: bool) -> None:
        with self._clock.phase("write"):
            write_to(self.program, file, debug_info=debug_info, generic=generic)

    def _emit_bytecode(self, file: BinaryIO) -> None:
        with self._clock.phase("write"):
            write_bytecode(self.program, file)

    @cached_property
    def report(self) -> Report:
        from insitu._reporting import report

        return report(self._planned, self._clock)


def unchecked(
    source: Source, options: Options, progress: Callable[[int, int], None] | None = None
) -> Bufferized:
    """It takes plugins' moves on trust, so it is for callers that check the output."""
    clock = Stopwatch()
    with clock.phase("read"):
        program = as_program(source, options)
    budget = Budget.of(options)
    poser = poser_of(program, options, budget=budget)
    return Bufferized(plan(poser, options.strategy, clock, progress, budget), clock)
