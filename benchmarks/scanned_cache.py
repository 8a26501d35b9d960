"""Time a decode step that scans over its cache against one that has it in the loop's carry.

    PYTHONPATH=.front-ends python -m benchmarks.scanned_cache [--calls 41]

It needs JAX and LLVM 22's tools.
"""

from __future__ import annotations

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
from jax import lax

import insitu
from benchmarks.executables import build, call
from benchmarks.processes import Failed
from insitu.rules.options import MOVES

LAYERS, ROWS, WIDTH = 12, 2048, 64


def scanned(cache: Any, state: Any, row: Any) -> Any:
    def layer(state: Any, own: Any) -> Any:
        own = lax.dynamic_update_slice(own, state[None], (row, 0))
        return own.mean(0), own

    state, cache = lax.scan(layer, state, cache)
    return cache, state


def carried(cache: Any, state: Any, row: Any) -> Any:
    def layer(carry: Any, number: Any) -> Any:
        cache = lax.dynamic_update_slice(carry[0], carry[1][None, None], (number, row, 0))
        return (cache, lax.dynamic_index_in_dim(cache, number, keepdims=False).mean(0)), None

    return lax.scan(layer, (cache, state), jax.numpy.arange(LAYERS))[0]


def bufferized(step: Callable[..., Any], options: insitu.Options) -> str:
    shapes = ((LAYERS, ROWS, WIDTH), "float32"), ((WIDTH,), "float32"), ((), "int32")
    arguments = [jax.ShapeDtypeStruct(*each) for each in shapes]
    text = jax.jit(step, donate_argnums=0).lower(*arguments).as_text()
    return insitu.bufferize(insitu.parse(text), options).text


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scanned_cache", description=__doc__)
    parser.add_argument("--calls", type=int, default=41, help="of each program")
    calls = parser.parse_args().calls
    options = insitu.Options(lower=True, dealloc=True)
    unstacked = replace(options, moves=tuple(move for move in MOVES if move != "stack"))
    steps = {
        "carried": (carried, options),
        "scanned": (scanned, options),
        "scanned, without stack": (scanned, unstacked),
    }
    with tempfile.TemporaryDirectory() as folder:
        built = {
            name: build(bufferized(*step), Path(folder, str(number)))
            for number, (name, step) in enumerate(steps.items())
        }
        built["carried, again"] = built["carried"]  # how far two equal programs lie apart
        rounds = [{name: call(path) for name, path in built.items()} for _ in range(calls)]
    for name, (_, sums) in rounds[0].items():
        pairs = zip(sums, rounds[0]["carried"][1], strict=True)
        if not all(math.isclose(*pair, rel_tol=1e-3) for pair in pairs):
            raise Failed(f"the results of {name} differ")
        low, median, high = statistics.quantiles([each[name][0] * 1e6 for each in rounds], n=4)
        print(f"{name}: {median:,.0f} µs, with quartiles of {low:,.0f} and {high:,.0f}")


if __name__ == "__main__":
    main()
