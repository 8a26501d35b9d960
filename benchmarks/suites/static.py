"""What `--static` costs in speed, and the size of its workspace."""

from __future__ import annotations

import insitu
from benchmarks.figures import Figures
from benchmarks.processes import Bench
from benchmarks.suites.arenas import against_dealloc


def measure(bench: Bench) -> Figures:
    return against_dealloc(bench, insitu.Options(static=True), "Static code")
