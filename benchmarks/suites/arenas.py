"""What `--arena` costs in speed and in peak memory."""

from __future__ import annotations

import insitu
from benchmarks.executables import alternate, build, noise
from benchmarks.figures import Figures, Row, Target
from benchmarks.processes import Bench

_MOST_TIME, _MOST_PEAK = 1.1, 1.02


def measure(bench: Bench) -> Figures:
    return against_dealloc(bench, insitu.Options(dealloc=True, arena=True), "An arena")


def against_dealloc(bench: Bench, pooled: insitu.Options, subject: str) -> Figures:
    sides = {"without": insitu.Options(dealloc=True), "with": pooled}
    rows: list[Row] = []
    slowdowns, rises = [], []
    for model in bench.models:
        done = {side: insitu.bufferize(model, options) for side, options in sides.items()}
        programs = {side: build(each.text, bench.scratch / side) for side, each in done.items()}
        times = alternate(programs, bench.repeats)
        without, with_ = (each.report.cost for each in done.values())
        slowdowns.append(min(times["with"]) / max(min(times["without"]), 1e-6))
        rises.append(with_.peak / without.peak if without.peak else 1 + with_.peak)
        rows.append(
            {"Model": model.stem, "ms without": f"{min(times['without']) * 1e3:,.1f}"}
            | {"Time": f"{slowdowns[-1]:.2f}×", "Noise": f"{noise(*times.values()):.0%}"}
            | {
                "Peak": f"{rises[-1]:.3f}×",
                "Allocations": f"{without.allocs:,g} to {with_.allocs:,g}",
            }
        )
    time, peak = max(slowdowns), max(rises)
    targets = [
        Target(
            f"{subject} takes at most {_MOST_TIME}× the time", f"{time:.2f}×", time <= _MOST_TIME
        ),
        Target(f"It has at most {_MOST_PEAK}× the peak", f"{peak:.3f}×", peak <= _MOST_PEAK),
    ]
    return Figures([rows], targets)
