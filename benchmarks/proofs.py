"""Prove the output for each program of some folders, and count the verdicts.

    python -m benchmarks.proofs PATH... [--one-shot] [--run] [flags of insitu bufferize]

With `--run`, each proved output is also run beside its tensor program. The status is 1 if that
finds one wrong, or if a proof takes over ten times as long as insitu takes to bufferize.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import insitu
from benchmarks.processes import MLIR_OPT
from insitu.commands.flags import add_options, options_from

ONE_SHOT = (
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops",
    *("--canonicalize", "--cse", "--canonicalize"),
)
_MOST_RATIO = 10
_LEAST_TIMED = 0.25  # CPU seconds to bufferize. Below that, loading Z3 would set the ratio
_EXAMPLES = 10


def _output(path: Path, options: insitu.Options, one_shot: bool) -> str | None:
    if one_shot:
        done = subprocess.run([MLIR_OPT, path, *ONE_SHOT], capture_output=True, text=True)
        return None if done.returncode else done.stdout
    try:
        return insitu.bufferize(path, options).text
    except insitu.InputError:
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    parser.add_argument("--one-shot", action="store_true", help="prove its default pipeline")
    parser.add_argument("--run", action="store_true", help="also run what is proved")
    add_options(parser)
    arguments = parser.parse_args()
    options, counts, ratios = options_from(arguments), Counter[str](), {}
    for path in (x for p in arguments.paths for x in sorted(p.glob("*.mlir")) or [p]):
        start = time.process_time()
        text = _output(path, options, arguments.one_shot)
        middle = time.process_time()
        if text is None:
            counts["refused"] += 1
            continue
        output = insitu.parse(text, f"{path.stem}.out.mlir")
        proof = insitu.prove(path, options, against=output, paired=not arguments.one_shot)
        verdict: str = proof.verdict
        if verdict == "proved" and middle - start >= _LEAST_TIMED and not arguments.one_shot:
            ratios[path.stem] = (time.process_time() - middle) / (middle - start)
        if verdict == "proved" and arguments.run:
            found = insitu.verify(path, options, against=output, examples=_EXAMPLES)
            is_waived = arguments.one_shot and "as promised" in found.message
            verdict = "PROVED AND WRONG" if found.verdict == "wrong" and not is_waived else verdict
        if verdict != "proved":
            print(f"{verdict}: {path.stem}: {proof.message.partition(chr(10))[0]}", flush=True)
        counts[verdict] += 1
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    if ratios:
        slowest = max(ratios, key=ratios.__getitem__)
        print(f"the slowest proof takes {ratios[slowest]:.1f}× the time to bufferize: {slowest}")
    return int("PROVED AND WRONG" in counts or max(ratios.values(), default=0) > _MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
