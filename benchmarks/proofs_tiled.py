"""Tile drawn chains with MLIR's transform dialect, bufferize them with One-Shot, and prove that.

    python -m benchmarks.proofs_tiled [--programs N] [--seed N] [--save FOLDER]

Each output is also run beside its chain. The status is 1 if one is proved and wrong.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path
from random import Random

import insitu
from benchmarks.processes import MLIR_OPT
from benchmarks.proofs import ONE_SHOT
from benchmarks.proofs_chains import drawn_chain
from insitu.verify.check import check

_ANY = "!transform.any_op"
_CONVOLUTIONS = '["linalg.conv_2d_nhwc_hwcf", "linalg.depthwise_conv_2d_nhwc_hwc"]'
_WAYS = ("for", "forall", "fused")


def _schedule(way: str, random: Random) -> str:
    """The convolutions are tiled by rows, and perhaps by columns and channels."""
    sizes = [0, random.randint(1, 5), random.choice([0, 0, 2, 3]), random.choice([0, 0, 2, 3])]
    loops = 1 if way == "forall" else sum(map(bool, sizes))
    handles = ", ".join([_ANY] * (loops + 1))
    step = {
        "for": f"tile_using_for %op tile_sizes {sizes}",
        "forall": f"tile_using_forall %op tile_sizes {sizes}",
        "fused": f"fuse %op tile_sizes {sizes}",
    }[way]
    return f"""transform.named_sequence @__transform_main(%root: {_ANY} {{transform.readonly}}) {{
  %all = transform.structured.match ops{{{_CONVOLUTIONS}}} in %root : ({_ANY}) -> {_ANY}
  transform.foreach %all : {_ANY} {{
  ^bb0(%op: {_ANY}):
    %tiled:{loops + 1} = transform.structured.{step} : ({_ANY}) -> ({handles})
  }}
  transform.yield
}}"""


def tiled(text: str, way: str, random: Random) -> str | None:
    """None if MLIR refuses."""
    module = (
        f"module attributes {{transform.with_named_sequence}} {{{text}{_schedule(way, random)}}}"
    )
    passes = "--transform-interpreter", "--test-transform-dialect-erase-schedule", "--canonicalize"
    command = [MLIR_OPT, *passes, "--cse", *ONE_SHOT]
    done = subprocess.run(command, input=module, capture_output=True, text=True)
    if done.returncode:
        return None
    return done.stdout.replace(" attributes {transform.with_named_sequence}", "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="for the pairs not proved")
    arguments = parser.parse_args()
    counts = Counter[tuple[str, str]]()
    for seed in range(arguments.seed, arguments.seed + arguments.programs):
        example, way = drawn_chain(seed), _WAYS[seed % len(_WAYS)]
        if (text := tiled(example.text, way, Random(seed))) is None:
            counts[way, "refused by MLIR"] += 1
            continue
        output = insitu.parse(text, "<output>")
        proof = insitu.prove(example.program, against=output, search=False)
        verdict: str = proof.verdict
        if check(example.program, output, example.function, example.inputs[0]).verdict == "wrong":
            verdict = "PROVED AND WRONG" if verdict == "proved" else "wrong"
        counts[way, verdict] += 1
        if verdict != "proved":
            print(
                f"{verdict}: seed {seed}, {way}: {proof.message.partition(chr(10))[0]}", flush=True
            )
        if verdict != "proved" and arguments.save:
            (arguments.save / f"{seed}.src.mlir").write_text(example.text)
            (arguments.save / f"{seed}.out.mlir").write_text(text)
    for (way, verdict), count in sorted(counts.items()):
        print(f"{way:8}{verdict:18}{count:6}")
    return int(any(verdict == "PROVED AND WRONG" for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
