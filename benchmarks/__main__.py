"""Time insitu beside MLIR's One-Shot Bufferize. The status is 1 if a target is missed."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.figures import Curves, Figures, with_section
from benchmarks.processes import MLIR_OPT, Bench, Failed
from benchmarks.repeated import held_over_calls
from benchmarks.shapes import SHAPES, write_lines

# The last three import insitu, whose memory would count towards every process started later.
SUITES = (
    *("startup", "models", "growth", "crowded", "repeated", "proved", "constants"),
    *("native", "arenas", "static"),
)
ROOT = Path(__file__).parents[1]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    flag = parser.add_argument
    flag("suites", nargs="*", metavar="SUITE", help=f"some of {', '.join(SUITES)} (default: all)")
    flag("--models", nargs="+", type=Path, default=sorted(ROOT.glob("benchmarks/models/*.mlir")))
    flag("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    flag("--largest", type=int, default=100_000, help="ops in a generated program")
    flag("--constant-megabytes", type=int, default=500)
    flag("--peer-limit", type=float, default=120, help="seconds for One-Shot on one program")
    flag("--repeats", type=int, default=3)
    flag("--cpu", action="store_true", help="count CPU seconds, for a machine that is not idle")
    flag("--write", action="store_true", help="put the figures in docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {min(unknown)}")
    if not shutil.which(MLIR_OPT):
        parser.error(f"{MLIR_OPT} is missing: apt-get install mlir-22-tools llvm-22")
    return arguments


def _write(name: str, figures: Figures) -> None:
    page = ROOT / "docs" / "performance.md"
    page.write_text(with_section(page.read_text(), name, figures.markdown()))
    if figures.curves:  # in another process, or Matplotlib's memory would count in later suites
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_draw, figures.curves, page.with_name("growth.svg")).result()


def _draw(curves: Curves, path: Path) -> None:
    from benchmarks.plot import draw

    draw(curves, path)


def main() -> int:
    arguments, found = _arguments(), {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            scratch=Path(scratch),
            models=arguments.models,
            shapes=arguments.shapes,
            largest=arguments.largest,
            constant_bytes=arguments.constant_megabytes * 10**6,
            peer_limit=arguments.peer_limit,
            own_limit=600,
            repeats=arguments.repeats,
            counts_cpu=arguments.cpu,
        )
        # The first run compiles bytecode, which no figure should count.
        bench.insitu(write_lines(held_over_calls(3), bench.scratch / "first.mlir"), "--dealloc")
        for name in (name for name in SUITES if name in (arguments.suites or SUITES)):
            try:
                found[name] = import_module(f"benchmarks.suites.{name}").measure(bench)
            except Failed as error:
                sys.exit(str(error))
            print(f"## {name}\n\n{found[name].with_targets()}", flush=True)
            if arguments.write:
                _write(name, found[name])
    return int(not all(target.is_met for each in found.values() for target in each.targets))


if __name__ == "__main__":
    sys.exit(main())
