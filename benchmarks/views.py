"""Times a product with a transposed matrix, as a view and as a transpose that runs first.

    python -m benchmarks.views

Each row of the other factor walks the matrix once. Each side gets the loop order that suits it.
"""

from __future__ import annotations

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import insitu
from benchmarks.executables import alternate, build

_SIZES = (256, 1024)
_WALKS = (1, 2, 4, 8, 16)
_SIDES = {
    "view": insitu.Options(allow=("view",), objective=("peak",)),
    "transpose": insitu.Options(),
}
_RUNS = 7


def _program(rows: int, size: int) -> insitu.ir.Program:
    flat, square = f"tensor<{rows}x{size}xf32>", f"tensor<{size}x{size}xf32>"
    return insitu.parse(f"""func.func @entry(%x: {flat}, %w: {square}, %y: {flat}) -> {flat} {{
      %e = tensor.empty() : {square}
      %t = linalg.transpose ins(%w : {square}) outs(%e : {square}) permutation = [1, 0]
      %r = linalg.matmul ins(%x, %t : {flat}, {square}) outs(%y : {flat}) -> {flat}
      return %r : {flat}
    }}""")


def _ratio(rows: int, size: int, scratch: Path) -> float:
    """The view's least CPU time over that of the transpose."""
    program = _program(rows, size)
    executables = {
        name: build(insitu.bufferize(program, options).text, scratch / name)
        for name, options in _SIDES.items()
    }
    times = alternate(executables, _RUNS)
    return min(times["view"]) / min(times["transpose"])


def main() -> None:
    ArgumentParser(description=__doc__).parse_args()
    print("| Walks |", " | ".join(map(str, _WALKS)), "|")
    with TemporaryDirectory() as scratch:
        for size in _SIZES:
            ratios = (f"{_ratio(rows, size, Path(scratch)):.2f}" for rows in _WALKS)
            print(f"| {size} × {size} |", " | ".join(ratios), "|", flush=True)


if __name__ == "__main__":
    main()
