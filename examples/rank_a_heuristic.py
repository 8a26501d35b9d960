"""Rank a new greedy order against One-Shot's and the optimum, over a folder of programs.

python examples/rank_a_heuristic.py tests/programs/cases
"""

import sys

import insitu


def dearest_first(sites):
    """Keep in place first whatever would cost most to move. Ties go bottom-up."""
    usual = insitu.orders.bottom_up(sites)
    return sorted(usual, key=lambda site: -max(move.traffic for move in site.moves))


found = insitu.compare(
    sys.argv[1],
    strategies=["bottom-up", "top-down"],
    orders={"dearest first": dearest_first},
    check=False,  # all these rows are insitu's own
)
for gap in sorted(found.gaps, key=lambda gap: gap.total):
    excess = f"{gap.total - gap.optimum:,.0f} bytes in all"
    print(f"{gap.strategy}: misses {gap.missed} of {gap.programs} optima, by {excess}")
