"""Try to beat reported bounds with other strategies, fewer moves and other objectives.

    python -m benchmarks.bounds --count 5000 [FILE ...]

The status is 1 if a bound is beaten.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from random import Random

import insitu
from insitu.rules.options import CRITERIA, MOVES, STRATEGIES
from insitu.verify.strategies.dice import STEP_BYTES
from insitu.verify.strategies.draft import Switches
from insitu.verify.strategies.example import build_within

_MOST_OPS = 40


def drawn(seed: int) -> str:
    dice = Random(seed)
    header, *steps = (dice.randbytes(STEP_BYTES) for _ in range(dice.randint(4, 14)))
    return build_within(_MOST_OPS, header, steps, Switches(seed % 2 == 0, False, ()))[0].text


def trials(dice: Random, seconds: float, criteria: Sequence[str]) -> Iterator[insitu.Options]:
    """An objective for each criterion, and then rivals that may do no better than those allow."""
    common = insitu.Options(
        dealloc=dice.random() < 0.6, donate_arguments=dice.random() < 0.3, time_limit=seconds
    )
    for first in criteria:
        yield replace(common, objective=(first, dice.choice(CRITERIA)))
    for strategy in ("optimal", *dice.sample(STRATEGIES[1:], 2)):
        moves = [move for move in MOVES if dice.random() < 0.7]
        yield replace(
            common, strategy=strategy, moves=tuple(moves), objective=(dice.choice(criteria),)
        )


def beaten(program: insitu.Program, dice: Random, seconds: float, *, every: bool) -> Iterator[str]:
    """`peak`, `allocated` and one other criterion lead an objective, or else `every` one does."""
    others = [name for name in CRITERIA if name not in ("peak", "allocated")]
    criteria = CRITERIA if every else ("peak", "allocated", dice.choice(others))
    reports = []
    for options in trials(dice, seconds, criteria):
        try:
            reports.append((options, insitu.bufferize(program, options).report))
        except insitu.InputError:  # fewer moves may leave no plan
            continue
    for claimed, claim in reports:
        for options, rival in reports:
            if set(rival.moves) <= set(claim.moves) and (name := _beaten_in(claim, rival)):
                yield f"{name}: {_flags(claimed)} is beaten by {_flags(options)}"


def _beaten_in(claim: insitu.Report, rival: insitu.Report) -> str | None:
    for name in CRITERIA:
        if rival.cost[name] < claim.lower_bound[name]:
            return name
    for name in claim.proved:
        if rival.cost[name] != claim.cost[name]:
            return name if rival.cost[name] < claim.cost[name] else None
    return None


def _flags(options: insitu.Options) -> str:
    words = [f"--strategy {options.strategy} --objective {','.join(options.objective)}"]
    words += [f"--moves {','.join(options.moves)}"] * (options.moves != MOVES)
    words += ["--dealloc"] * options.dealloc + ["--donate-arguments"] * options.donate_arguments
    return " ".join(words)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bounds", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="each is tried in every criterion")
    parser.add_argument("--count", type=int, default=100, help="programs to draw")
    parser.add_argument("--seed", type=int, default=0, help="the number of the first")
    parser.add_argument("--time-limit", type=float, default=10, help="seconds for each search")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    files = ((str(path), path.read_text(), True) for path in arguments.files)
    tried = failed = 0
    for name, text, every in chain(files, ((f"seed {n}", drawn(n), False) for n in seeds)):
        dice = Random(Path(name).name)
        found = list(beaten(insitu.parse(text), dice, arguments.time_limit, every=every))
        tried, failed = tried + 1, failed + bool(found)
        if found:
            print(f"{name}: {found[0]}", flush=True)
    print(f"{tried:,} programs, {failed:,} with a bound that was beaten")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
