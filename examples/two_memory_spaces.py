"""A cost model with two memory spaces, under which four small copies beat one that is larger.

python examples/two_memory_spaces.py tests/programs/cases/greedy_four_windows_one_write.mlir
"""

import sys

import insitu

CYCLES_PER_BYTE = {"scratchpad": 1, "DRAM": 10}
BANK_BYTES = 240  # a new buffer goes to the scratchpad if it fits in one bank


def space(site):
    return "scratchpad" if site.bytes <= BANK_BYTES * site.times else "DRAM"


def cycles(site, move):
    return (move.copied + move.refilled) * CYCLES_PER_BYTE[space(site)]


for goal, cost in {"fewest bytes": None, "fewest cycles": cycles}.items():
    plan = insitu.Experiment(sys.argv[1], cost=cost).solve()
    moved = sum(move.copied for move in plan.moves.values())
    spent = sum(cycles(site, move) for site, move in plan.moves.items())
    print(f"{goal}: {moved:,.0f} bytes copied in {spent:,.0f} cycles")
    for site, move in plan.moves.items():
        if move.copied:
            print(f"  line {site.location.line}: {move.source} to {site.name} in {space(site)}")
