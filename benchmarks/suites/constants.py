"""A model that holds its weights, in each form that exporters give them."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import partial
from math import isqrt

from benchmarks.figures import Figures, Row, Target, megabytes, seconds
from benchmarks.processes import MLIR_OPT, Bench

_LAYERS = 100
_MOST = 2
_ALIGNMENT = "04000000"  # with which a resource's blob starts


def measure(bench: Bench) -> Figures:
    rows: list[Row] = []
    targets = []
    text, bytecode = bench.scratch / "weights.mlir", bench.scratch / "weights.mlirbc"
    for kind in ("dense", "dense_resource"):
        with text.open("w") as file:
            file.writelines(_model(bench.constant_bytes, as_resources=kind != "dense"))
        bench.run((MLIR_OPT, text, "--emit-bytecode", "-o", bytecode))
        for form, path in (("text", text), ("bytecode", bytecode)):
            rivals = partial(bench.insitu, path), partial(bench.one_shot, path)
            ours, peer = bench.quickest(*rivals, repeats=min(bench.repeats, 2))
            rows.append(
                {"Constants": f"{kind}, {form}"}
                | {"One-Shot s": seconds(peer), "One-Shot MB": megabytes(peer)}
                | {"insitu s": seconds(ours), "insitu MB": megabytes(ours)}
            )
            time, memory = ours.seconds / peer.seconds, ours.megabytes / peer.megabytes
            amount = f"{bench.constant_bytes / 1e6:.0f} MB"
            claim = f"{amount} of {kind}, {form}: at most {_MOST}× One-Shot's time and memory"
            measured = f"{time:.2f}× time, {memory:.2f}× memory"
            targets.append(Target(claim, measured, max(time, memory) <= _MOST))
            path.unlink()
    return Figures([rows], targets)


def _model(size: int, *, as_resources: bool) -> Iterator[str]:
    width = isqrt(size // _LAYERS // 4)
    vector, matrix = f"tensor<{width}xf32>", f"tensor<{width}x{width}xf32>"
    noise = random.Random(0)

    def weights() -> Iterator[str]:
        return (noise.randbytes(4 * width).hex() for _ in range(width))

    yield f"func.func @main(%t0: {vector}, %zero: {vector}) -> {vector} {{\n"
    for k in range(_LAYERS):
        yield f"%w{k} = arith.constant "
        if as_resources:
            yield f"dense_resource<w{k}>"
        else:
            yield from ('dense<"0x', *weights(), '">')
        yield f" : {matrix}\n%t{k + 1} = linalg.matvec ins(%w{k}, %t{k} : {matrix}, {vector})"
        yield f" outs(%zero : {vector}) -> {vector}\n"
    yield f"return %t{_LAYERS} : {vector}\n}}\n"
    if as_resources:
        yield "{-# dialect_resources: { builtin: {\n"
        for k in range(_LAYERS):
            yield from ("," if k else "", f'w{k}: "0x{_ALIGNMENT}', *weights(), '"\n')
        yield "} } #-}\n"
