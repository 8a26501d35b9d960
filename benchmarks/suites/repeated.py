"""Generated programs that repeat one piece, bufferized and explained at two sizes each."""

from __future__ import annotations

from benchmarks.figures import Figures
from benchmarks.processes import Bench
from benchmarks.repeated import REPEATED
from benchmarks.suites.crowded import at_both_sizes, with_explanations


def measure(bench: Bench) -> Figures:
    freed = at_both_sizes(bench, REPEATED, lambda path: bench.insitu(path, "--dealloc"))
    return with_explanations(bench, REPEATED, freed)
