"""Hold `alias` and `equivalent` against runs of the output, on drawn programs.

    python benchmarks/aliasing.py [--programs N] [--first SEED]

Every second program is drawn with constant sizes and no branches. The status is 1 if two values
overlap and are not in `alias`, or are in `equivalent` and are not one buffer.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path
from random import Random

from insitu.verify.strategies.dice import STEP_BYTES
from insitu.verify.strategies.draft import Switches
from insitu.verify.strategies.example import Example, build

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from properties.overlaps import judged

MOST_STEPS = 8


def drawn(random: Random, *, constant: bool) -> Example:
    """Without Hypothesis, which would take longer than the check does."""
    steps = [random.randbytes(STEP_BYTES) for _ in range(random.randint(2, MOST_STEPS))]
    return build(random.randbytes(STEP_BYTES), steps, Switches(constant, False, ()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    for seed in range(arguments.first, arguments.first + arguments.programs):
        random = Random(seed)
        example = drawn(random, constant=seed % 2 == 1)
        counts, wrong = judged(example, random)
        totals += counts
        if wrong:
            totals["wrong"] += 1
            print(f"seed {seed}: {wrong[0]}\n{example.text}", flush=True)
    print(*(f"{name}: {count:,}" for name, count in totals.items()), sep="\n")
    share = totals["static needless"] / max(totals["static reported"], 1)
    print(f"{share:.2%} of the static, loop-free pairs that are reported never overlap")
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
