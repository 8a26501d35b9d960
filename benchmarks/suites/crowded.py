"""Generated programs that need copies, or keep many tensors alive, at two sizes each."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from benchmarks.crowded import CROWDED, Shape
from benchmarks.figures import Figures, Row, Target, megabytes, seconds
from benchmarks.processes import INSITU, Bench, Run
from benchmarks.shapes import insert_chain, write_lines

_MOST_GROWTH, _MOST_MEGABYTES, _MOST_SLOWDOWN = 13, 2_000, 10
_LIMIT, _MOST_OVERRUN = 5, 7  # seconds

Runs = dict[str, tuple[Run, Run]]  # by shape, at its small size and at its large one


def measure(bench: Bench) -> Figures:
    runs = at_both_sizes(bench, CROWDED, lambda path: bench.insitu(path, "--dealloc"))
    figures = with_explanations(bench, CROWDED, runs)
    figures.targets += [_slowdown(bench, runs), _overrun(bench, runs)]
    return figures


def with_explanations(bench: Bench, shapes: Mapping[str, Shape], freed: Runs) -> Figures:
    explained = at_both_sizes(bench, shapes, lambda path: bench.run((*INSITU, "explain", path)))
    rows: list[Row] = [
        {**row_of(shapes[name], *freed[name]), "explain s": seconds(large)}
        | {"its growth": growth(small, large), "its MB": megabytes(large)}
        for name, (small, large) in explained.items()
    ]
    targets = [*growth_targets("bufferize", freed), *growth_targets("explain", explained)]
    return Figures([rows], [each_is_optimal(freed), *targets])


def at_both_sizes(bench: Bench, shapes: Mapping[str, Shape], run: Callable[[Path], Run]) -> Runs:
    runs: Runs = {}
    for name, shape in shapes.items():
        paths = [write_lines(shape.lines(n), bench.scratch / f"{n}.mlir") for n in shape.sizes]
        small, large = bench.quickest(*(partial(run, path) for path in paths))
        runs[name] = small, large
    return runs


def row_of(shape: Shape, small: Run, large: Run) -> Row:
    return {
        "Shape": shape.lines.__name__,
        "N": "{:,} to {:,}".format(*shape.sizes),
        "small s": seconds(small),
        "large s": seconds(large),
        "growth": growth(small, large),
        "MB": megabytes(large),
        "status": large.status,
    }


def growth(small: Run, large: Run) -> str:
    return f"{large.seconds / small.seconds:.1f}×"


def each_is_optimal(runs: Runs) -> Target:
    statuses = {run.status for pair in runs.values() for run in pair}
    return Target("Each is optimal", ", ".join(sorted(statuses)), statuses == {"optimal"})


def growth_targets(command: str, runs: Runs) -> list[Target]:
    most = max(large.seconds / small.seconds for small, large in runs.values())
    peak = max(large.megabytes for _, large in runs.values())
    claim = f"{command}: ten times the size takes at most {_MOST_GROWTH}× the time"
    return [
        Target(f"{command}: each fits in 2 GB", f"{peak:,.0f} MB", peak <= _MOST_MEGABYTES),
        Target(claim, f"{most:.1f}×", most <= _MOST_GROWTH),
    ]


def _slowdown(bench: Bench, runs: Runs) -> Target:
    chain = write_lines(insert_chain(1_000), bench.scratch / "plain.mlir")
    (base,) = bench.quickest(partial(bench.insitu, chain, "--dealloc"))
    slowest = max(pair[0].seconds for name, pair in runs.items() if CROWDED[name].sizes[0] == 1_000)
    claim = f"N = 1,000 takes at most {_MOST_SLOWDOWN}× the time of insert_chain's"
    return Target(claim, f"{slowest / base.seconds:.1f}×", slowest <= _MOST_SLOWDOWN * base.seconds)


def _overrun(bench: Bench, runs: Runs) -> Target:
    """On the shape that takes the longest."""
    shape = CROWDED[max(runs, key=lambda name: runs[name][1].seconds)]
    path = write_lines(shape.lines(shape.sizes[1]), bench.scratch / "slowest.mlir")
    limited = bench.insitu(path, "--time-limit", str(_LIMIT))
    overrun = limited.seconds - bench.insitu(path, "--strategy", "copy-before-write").seconds
    claim = f"--time-limit {_LIMIT} takes at most {_MOST_OVERRUN} s more than copy-before-write"
    return Target(claim, f"{overrun:+.1f} s", overrun <= _MOST_OVERRUN)
