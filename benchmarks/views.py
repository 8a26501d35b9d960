"""Times a product with a transposed matrix, as a view and as a transpose that runs first.

    python -m benchmarks.views

Each row of the other factor walks the matrix once. Each side gets its fastest loop order.
"""

from __future__ import annotations

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import insitu
from benchmarks.executables import build, call

_SIZES = (256, 1024)
_WALKS = (1, 4, 8, 16)
_ORDERS = ("m, k, n", "m, n, k", "n, k, m")
_RUNS = 7


def _program(rows: int, size: int, order: str) -> insitu.ir.Program:
    flat, square = f"tensor<{rows}x{size}xf32>", f"tensor<{size}x{size}xf32>"
    maps = ", ".join(f"affine_map<({order}) -> ({each})>" for each in ("m, k", "k, n", "m, n"))
    loops = order.replace("m", '"P"').replace("n", '"P"').replace("k", '"R"')
    loops = loops.replace("P", "parallel").replace("R", "reduction")
    return insitu.parse(f"""func.func @entry(%x: {flat}, %w: {square}, %y: {flat}) -> {flat} {{
      %e = tensor.empty() : {square}
      %t = linalg.transpose ins(%w : {square}) outs(%e : {square}) permutation = [1, 0]
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{loops}]}}
          ins(%x, %t : {flat}, {square}) outs(%y : {flat}) {{
        ^bb0(%a: f32, %b: f32, %sum: f32):
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %sum, %p : f32
          linalg.yield %s : f32
      }} -> {flat}
      return %r : {flat}
    }}""")


def _ratio(rows: int, size: int, scratch: Path) -> float:
    """The view's least CPU time over that of the transpose. The runs alternate."""
    sides = insitu.Options(allow=("view",), objective=("peak",)), insitu.Options()
    programs = [
        (side, build(insitu.bufferize(_program(rows, size, order), options).text, path))
        for side, options in enumerate(sides)
        for number, order in enumerate(_ORDERS)
        for path in [scratch / f"{side}_{number}"]
    ]
    runs = [(side, call(program)[0]) for _ in range(_RUNS) for side, program in programs]
    view, transposed = (min(time for side, time in runs if side == each) for each in (0, 1))
    return view / transposed


def main() -> None:
    ArgumentParser(description=__doc__).parse_args()
    print("| Walks |", " | ".join(map(str, _WALKS)), "|")
    with TemporaryDirectory() as scratch:
        for size in _SIZES:
            ratios = (f"{_ratio(rows, size, Path(scratch)):.2f}" for rows in _WALKS)
            print(f"| {size} × {size} |", " | ".join(ratios), "|", flush=True)


if __name__ == "__main__":
    main()
