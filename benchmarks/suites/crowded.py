"""Generated programs that need copies, or keep many tensors alive."""

from __future__ import annotations

from functools import partial

from benchmarks.crowded import CROWDED
from benchmarks.figures import Figures, Row, Target, megabytes, seconds
from benchmarks.processes import Bench
from benchmarks.shapes import insert_chain, write_lines

_MOST_GROWTH, _MOST_MEGABYTES, _MOST_SLOWDOWN = 13, 2_000, 10
_LIMIT, _MOST_OVERRUN = 5, 7  # seconds


def measure(bench: Bench) -> Figures:
    plain = partial(bench.insitu, write_lines(insert_chain(1_000), bench.scratch / "plain.mlir"))
    rows: list[Row] = []
    growths, peaks, slowdowns, overruns, statuses = [], [], [], [], set()
    for name, shape in CROWDED.items():
        paths = [write_lines(shape.lines(n), bench.scratch / f"{n}.mlir") for n in shape.sizes]
        base, small, large = bench.quickest(plain, *(partial(bench.insitu, p) for p in paths))
        limited, cautious = bench.quickest(
            partial(bench.insitu, paths[1], "--time-limit", str(_LIMIT)),
            partial(bench.insitu, paths[1], "--strategy", "copy-before-write"),
            repeats=1,
        )
        at_1000 = dict(zip(shape.sizes, (small, large), strict=True)).get(1_000)
        growths.append(large.seconds / small.seconds)
        peaks.append(large.megabytes)
        slowdowns += [at_1000.seconds / base.seconds] if at_1000 else []
        overruns.append(limited.seconds - cautious.seconds)
        statuses |= {small.status, large.status}
        rows.append(
            {"Shape": name, "N": "{:,} to {:,}".format(*shape.sizes), "small s": seconds(small)}
            | {"large s": seconds(large), "growth": f"{growths[-1]:.1f}×", "MB": megabytes(large)}
            | {"status": large.status, f"limit {_LIMIT} s": seconds(limited)}
            | {"copy-before-write s": seconds(cautious)}
        )
    targets = [
        Target("Each is optimal", ", ".join(sorted(statuses)), statuses == {"optimal"}),
        Target("Each fits in 2 GB", f"{max(peaks):,.0f} MB", max(peaks) <= _MOST_MEGABYTES),
        Target(
            f"Ten times the size takes at most {_MOST_GROWTH}× the time",
            f"{max(growths):.1f}×",
            max(growths) <= _MOST_GROWTH,
        ),
        Target(
            f"N = 1,000 takes at most {_MOST_SLOWDOWN}× the time of insert_chain's",
            f"{max(slowdowns):.1f}×",
            max(slowdowns) <= _MOST_SLOWDOWN,
        ),
        Target(
            f"--time-limit {_LIMIT} takes at most {_MOST_OVERRUN} s more than copy-before-write",
            f"{max(overruns):+.1f} s",
            max(overruns) <= _MOST_OVERRUN,
        ),
    ]
    return Figures([rows], targets)
