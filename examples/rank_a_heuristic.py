"""Rank a new greedy order against the usual ones and the optimum, over a folder of programs.

python examples/rank_a_heuristic.py tests/programs/cases
"""

import sys
from collections import Counter
from pathlib import Path

import insitu


def dearest_first(sites):
    """Keep in place first whatever would cost most to move."""
    return sorted(sites, key=lambda site: -max(move.traffic for move in site.moves))


ORDERS = {"dearest first": dearest_first, "bottom-up": insitu.orders.bottom_up}
misses, excess, count = Counter(), Counter(), 0
for path in sorted(Path(sys.argv[1]).glob("*.mlir")):
    try:
        experiment = insitu.Experiment(path)
        optimum = experiment.solve().cost
    except insitu.InputError as error:
        print(error, file=sys.stderr)
        continue
    count += 1
    for name, order in ORDERS.items():
        loss = experiment.solve(order).cost - optimum
        misses[name] += loss > 0
        excess[name] += loss

for name in sorted(ORDERS, key=lambda name: excess[name]):
    print(f"{name}: misses {misses[name]} of {count} optima, by {excess[name]:,.0f} bytes in all")
