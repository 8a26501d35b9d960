"""Look for programs on which a right output of `one-shot-best` moves less than the default plan.

    python -m benchmarks.gaps [--count 5000] [--peer FILE] [FOLDER ...]

It prints each such program, and the peer's outputs that are cheaper only by being wrong.
The status is 1 if a right output is cheaper.
"""

from __future__ import annotations

import argparse
import hashlib
import shelve
import sys
from collections import Counter
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from random import Random

import insitu
from insitu._compare.duel import Duel, duel_with
from insitu._compare.request import ONE_SHOT_BEST
from insitu._compare.runs import File
from insitu.verify.strategies.dice import STEP_BYTES
from insitu.verify.strategies.draft import Switches
from insitu.verify.strategies.example import build_within

_MOST_OPS = 40
_SECONDS = 300  # for one pipeline on one program


def drawn(seed: int) -> str:
    """Of ops that One-Shot takes. Every other program has constant sizes and no branches."""
    dice = Random(seed)
    header, *steps = (dice.randbytes(STEP_BYTES) for _ in range(dice.randint(4, 14)))
    return build_within(_MOST_OPS, header, steps, Switches(seed % 2 == 0, True, ()))[0].text


def files(folders: Sequence[Path], seeds: range) -> Iterator[File]:
    for folder in folders:
        for path in sorted(folder.rglob("*.mlir")) if folder.is_dir() else [folder]:
            yield File(str(path), path.read_bytes())
    for seed in seeds:
        yield File(f"seed {seed}", drawn(seed).encode())


def outcome(duel: Duel, file: File, known: MutableMapping[str, float | None]) -> tuple[str, str]:
    """How the default plan fares, and the figures if that is worth a line."""
    ours = duel.row(file, "optimal", check=False)
    if not ours.cost:
        return "insitu fails", ours.message
    if not ours.cost.moved:
        return "moves nothing", ""
    key = hashlib.sha256(file.data).hexdigest()
    if key not in known:
        cost = duel.row(file, ONE_SHOT_BEST, check=False).cost
        known[key] = cost.moved if cost else None
    least = known[key]
    if least is None:
        return "the peer fails", ""
    if least >= ours.cost.moved:
        return "ties" if least == ours.cost.moved else "moves less", ""
    theirs = duel.row(file, ONE_SHOT_BEST, check=True)  # checking is slow, so it comes last
    if not theirs.cost or theirs.verdict == "wrong" or theirs.cost.moved >= ours.cost.moved:
        return "the peer's cheaper outputs are wrong", f"{ours.cost.moved:,} against {least:,}"
    figures = f"{ours.cost.moved:,} against {theirs.cost.moved:,}"
    return "moves more", f"{figures} ({theirs.verdict}: {theirs.pipeline})"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gaps", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="or single programs")
    parser.add_argument("--count", type=int, default=0, help="programs to draw")
    parser.add_argument("--seed", type=int, default=0, help="the number of the first")
    parser.add_argument("--lower", action="store_true", help="take StableHLO to linalg first")
    parser.add_argument("--peer", help="keep the peer's figures here, and use those that are")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    options = insitu.Options(lower=arguments.lower)
    tally: Counter[str] = Counter()
    with (
        shelve.open(arguments.peer) if arguments.peer else nullcontext({}) as known,
        duel_with(ONE_SHOT_BEST, options, _SECONDS) as duel,
    ):
        for file in files(arguments.folders, seeds):
            word, figures = outcome(duel, file, known)
            tally[word] += 1
            if figures:
                print(f"{file.name}: {word}: {figures}", flush=True)
    print(f"{tally.total():,} programs", *(f"{word}: {n:,}" for word, n in tally.items()), sep="; ")
    return int(tally["moves more"] > 0)


if __name__ == "__main__":
    sys.exit(main())
