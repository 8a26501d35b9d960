"""Strategies of one's own, and the greedy strategy that goes by cost."""

from pathlib import Path

import pytest

import insitu
from support import case, verified

FOUR_WINDOWS = case("greedy_four_windows_one_write")
CASES = sorted((Path(__file__).parents[1] / "programs/cases").glob("*.mlir"))


@insitu.Strategy
def top_down_by_hand(state):
    for part in state.parts:
        for site in part:
            state.take(site, state.offers(site)[0])
        if state.violations:
            for _ in part:
                state.undo()
            for site in insitu.orders.top_down(part):
                state.take(site, next(m for m in site.moves if state.is_legal(site, m)))


@pytest.mark.parametrize("path", CASES[1::3], ids=lambda path: path.stem)
def test_one_order_has_one_cost(path):
    experiment = insitu.Experiment(path)
    built_in = insitu.bufferize(path, insitu.Options(strategy="bottom-up")).report.cost
    assert experiment.solve(insitu.orders.bottom_up).bufferize().report.cost == built_in
    to_the_letter = experiment.solve(insitu.orders.top_down, in_stages=False)
    assert experiment.solve(top_down_by_hand).moves == to_the_letter.moves


def test_a_strategy_asks_takes_and_undoes():
    experiment = insitu.Experiment(FOUR_WINDOWS)
    (write,) = (site for site in experiment.sites if site.op == "tensor.insert")
    windows = [site for site in experiment.sites if site.op == "tensor.extract_slice"]

    def probe(state):
        start, cost = dict(state.moves), state.cost
        assert set(windows) <= set(state.conflicts[write]) and write in state.conflicts[windows[0]]
        assert windows[1] not in state.conflicts[windows[0]]
        assert state.is_legal(write, write.moves[0])
        state.take(windows[0], windows[0].moves[0])
        assert state.cost == cost - 480 and not state.is_legal(write, write.moves[0])
        state.descend(insitu.orders.bottom_up(state.sites))
        state.undo()
        state.take(write, write.moves[0])
        assert state.violations
        state.undo()
        state.undo()
        assert (dict(state.moves), state.cost, state.violations) == (start, cost, 0)
        with pytest.raises(ValueError, match="nothing to undo"):
            state.undo()
        state.descend(state.sites)

    assert experiment.solve(insitu.Strategy(probe)).cost == 512


def test_a_strategy_may_not_leave_a_conflict():
    @insitu.Strategy
    def reckless(state):
        for site in state.sites:
            state.take(site, state.offers(site)[0])

    with pytest.raises(ValueError, match=r"left a conflict in the part at .*mlir:\d+"):
        insitu.Experiment(FOUR_WINDOWS).solve(reckless)


def test_a_strategy_is_a_row_of_a_comparison():
    own = {"mine": insitu.Strategy(lambda state: state.descend(state.sites[::-1]))}
    found = insitu.compare(FOUR_WINDOWS, strategies=["by-cost"], orders=own, check=False)
    assert [row.cost.moved for row in found.rows] == [512, 1920, 1920]


def test_by_cost_keeps_the_dearest_site_in_place_in_either_order():
    program = """func.func @f(%a: T, %v: i32, %i: index) -> (i32, T) {
      %w = tensor.extract_slice %a[0] [4] [1] : T to tensor<4xi32>
      %u = tensor.insert %v into %a[%i] : T
      %x = tensor.extract %w[%i] : tensor<4xi32>
      return %x, %u : i32, T
    }""".replace("T", "tensor<64xi32>")
    costs = [verified(program, strategy=s).report.cost.copied for s in ("top-down", "by-cost")]
    assert costs == [256, 16]
