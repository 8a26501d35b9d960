"""What it costs to fit a model in a limit: in work, in the time to plan, and in the time to run.

    python -m benchmarks.limits benchmarks/models/resnet18.mlir:2100000 [FILE:BYTES ...]

Times are CPU seconds. Planning is held against `bufferize` with no flags, and running against the
plan with the same liberties and no limit.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.executables import alternate, build, noise
from benchmarks.processes import INSITU, Bench, output_of

_FLAGS = ("--dealloc", "--keep-arguments", "--allow", "all")
_MOST_SECONDS = 3600
_WORK_PER_PROCESS = 500_000_000


def row(bench: Bench, model: Path, limit: str) -> list[str]:
    fitted, report = bench.scratch / "fitted.mlir", bench.scratch / "fitted.json"
    command = (*INSITU, "bufferize", model)
    (default,) = bench.quickest(lambda: bench.run(command), repeats=2)
    limited = ("--memory-limit", limit, "-o", fitted, "--report", report)
    planning = bench.run((*command, *_FLAGS, *limited))
    verdict = output_of((*INSITU, "prove", model, "--against", fitted, *_FLAGS[:2]))
    texts = {"free": output_of((*command, *_FLAGS)), "fitted": fitted.read_text()}
    found = json.loads(report.read_text())
    # A short call is repeated, or it would mostly measure how long its code takes to load.
    calls = max(min(_WORK_PER_PROCESS // found["cost"]["work"], 20), 1)
    times = alternate({name: build(texts[name], bench.scratch / name, calls) for name in texts}, 1)
    return [
        model.stem,
        f"{found['options']['memory_limit']:,}",
        f"{found['cost']['peak']:,}",
        f"{found['work_ratio']:.3f}×",
        f"{planning.seconds:.1f} s, {planning.seconds / default.seconds:.0f}×",
        f"{planning.megabytes:,.0f} MB",
        f"{min(times['fitted']) / min(times['free']):.2f}×",
        f"{noise(*times.values()):.0%}",
        verdict.strip(),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits", description=__doc__)
    parser.add_argument("rows", nargs="+", metavar="FILE:BYTES")
    rows = parser.parse_args().rows
    print("| Model | Limit | Peak | Work | Planning | Memory | Running | Noise | Proof |")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), (), (), 0, 0, 0, _MOST_SECONDS, repeats=1, counts_cpu=True)
        for each in rows:
            model, _, limit = each.rpartition(":")
            print("|", " | ".join(row(bench, Path(model), limit)), "|", flush=True)


if __name__ == "__main__":
    main()
