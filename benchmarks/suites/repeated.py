"""Generated programs that repeat one piece, bufferized and explained at two sizes each."""

from __future__ import annotations

from benchmarks.figures import Figures, Row, megabytes, seconds
from benchmarks.processes import INSITU, Bench
from benchmarks.repeated import REPEATED
from benchmarks.suites.crowded import at_both_sizes, each_is_optimal, growth, growth_targets, row_of


def measure(bench: Bench) -> Figures:
    freed = at_both_sizes(bench, REPEATED, lambda path: bench.insitu(path, "--dealloc"))
    explained = at_both_sizes(bench, REPEATED, lambda path: bench.run((*INSITU, "explain", path)))
    rows: list[Row] = [
        {**row_of(REPEATED[name], *freed[name]), "explain s": seconds(large)}
        | {"its growth": growth(small, large), "its MB": megabytes(large)}
        for name, (small, large) in explained.items()
    ]
    targets = [*growth_targets("bufferize", freed), *growth_targets("explain", explained)]
    return Figures([rows], [each_is_optimal(freed), *targets])
