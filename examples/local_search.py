"""A strategy of one's own: start from One-Shot's plan, and improve it step by step.

python examples/local_search.py examples/windows.mlir
"""

import sys
from functools import partial

import insitu


def outcome(state, site, move):
    state.take(site, move)
    found = state.violations, state.cost
    state.undo()
    return found


def attempt(state, site, move):
    """Take a move, and let its neighbours adapt, and then theirs. Undo it all unless it gains."""
    before, pending, seen, steps = state.cost, list(state.conflicts[site]), {site}, 1
    state.take(site, move)
    for other in pending:
        if other not in seen:
            seen.add(other)
            best = min(state.offers(other), key=partial(outcome, state, other))
            if best != state.moves[other]:
                state.take(other, best)
                pending += state.conflicts[other]
                steps += 1
    if state.violations or state.cost >= before:
        for _ in range(steps):
            state.undo()


@insitu.Strategy
def local_search(state):
    state.descend(insitu.orders.bottom_up(state.sites))
    before = None
    while state.cost != before:
        before = state.cost
        for site in state.sites:
            for move in state.offers(site):
                if move.moved < state.moves[site].moved:
                    attempt(state, site, move)


if __name__ == "__main__":
    experiment = insitu.Experiment(sys.argv[1])
    ways = {"bottom-up": insitu.orders.bottom_up, "local search": local_search, "optimal": None}
    for name, way in ways.items():
        print(f"{name}: {experiment.solve(way).cost:,}")
