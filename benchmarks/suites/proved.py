"""The outputs for the generated programs of `crowded` and `repeated`, proved at two sizes each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.crowded import CROWDED, Shape
from benchmarks.figures import Figures, Target
from benchmarks.processes import INSITU, Bench, Failed, Run
from benchmarks.repeated import REPEATED
from benchmarks.shapes import write_lines
from benchmarks.suites.crowded import growth_targets, row_of


def measure(bench: Bench) -> Figures:
    shapes, runs = CROWDED | REPEATED, {}
    for name, shape in shapes.items():
        small, large = bench.quickest(*(_proof(bench, shape, n) for n in shape.sizes))
        runs[name] = small, large
    rows = [row_of(shapes[name], *pair) for name, pair in runs.items()]
    statuses = {run.status for pair in runs.values() for run in pair}
    is_proved = Target("Each is proved", ", ".join(sorted(statuses)), statuses == {"proved"})
    return Figures([rows], [is_proved, *growth_targets("prove", runs)])


def _proof(bench: Bench, shape: Shape, size: int) -> Callable[[], Run]:
    """The output is made once, and that is not timed."""
    source = write_lines(shape.lines(size), bench.scratch / f"{size}.mlir")
    output = source.with_suffix(".out.mlir")
    if bench.insitu(source, "--dealloc", "-o", str(output)).was_cut_off:
        raise Failed(f"bufferize does not finish {shape.lines.__name__} {size:,}")
    return partial(_prove, bench, source, output)


def _prove(bench: Bench, source: Path, output: Path) -> Run:
    run = bench.run((*INSITU, "prove", source, "--against", output, "--dealloc"))
    return replace(run, status="cut off" if run.was_cut_off else "proved")
