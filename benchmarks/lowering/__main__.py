"""Hold --lower against XLA on drawn programs. It needs `jax`.

    python -m benchmarks.lowering --count 5000

The status is 1 if a program is wrong or refused.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lowering", description=__doc__)
    flag = parser.add_argument
    flag("--count", type=int, default=500)
    flag("--first", type=int, default=0, help="the seed of the first program")
    flag("--native-every", type=int, default=50, help="run one in so many natively, or for 0 none")
    flag("--prove-every", type=int, default=20, help="prove one in so many, or for 0 none")
    flag("--show", action="store_true", help="print the StableHLO of what fails")
    arguments = parser.parse_args()

    from benchmarks.lowering.trial import Trial

    counts = Counter[str]()
    for seed in range(arguments.first, arguments.first + arguments.count):
        trial = Trial(seed)
        checks = {"interpreted": trial.interpreted}
        if arguments.native_every and seed % arguments.native_every == 0:
            checks["native"] = trial.native
        if arguments.prove_every and seed % arguments.prove_every == 0:
            checks["proof"] = trial.proved
        for name, check in checks.items():
            verdict, why = check()
            counts[f"{name} {verdict}"] += 1
            if why:
                print(f"seed {seed}, {name}: {verdict}: {why}", flush=True)
                print(trial.text if arguments.show else "", end="")
                break
    print(", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())))
    return int(any(name.endswith(("wrong", "refused")) for name in counts))


if __name__ == "__main__":
    sys.exit(main())
