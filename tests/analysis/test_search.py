"""Time limits, interruptions, and long programs."""

from itertools import count
from unittest.mock import patch

import pytest
from properties.plans import graph_of

import insitu
from insitu.analysis.budget import Budget
from insitu.analysis.solve import assignment, exact, pose, strategies, sweep
from insitu.analysis.solve.descent import descend
from insitu.rules.options import GREEDY_ORDERS
from support import case, program, verified

NO_ORDER_WINS = case("greedy_no_single_order_wins")


def traffic(path, **options):
    return insitu.bufferize(path, insitu.Options(**options)).report.cost.traffic


def watched(path, **options):
    return insitu.bufferize(path, insitu.Options(**options), progress=lambda done, count: None)


def test_out_of_time_it_is_no_worse_than_any_greedy_order_and_says_so():
    with patch.object(sweep, "cheapest", side_effect=sweep.TooWide):
        report = verified(NO_ORDER_WINS, time_limit=0, objective="traffic").report
    assert report.cost.traffic <= min(traffic(NO_ORDER_WINS, strategy=s) for s in GREEDY_ORDERS)
    assert report.lower_bound["traffic"] < 544 <= report.cost.traffic
    assert report.status == "feasible"


def test_an_interrupted_search_gives_its_best_plan_so_far():
    with (
        patch.object(sweep, "cheapest", side_effect=sweep.TooWide),
        patch.object(exact, "optimize", side_effect=KeyboardInterrupt),
    ):
        assert watched(NO_ORDER_WINS).report.status == "feasible"


def test_nothing_recurses_on_the_length_of_a_program():
    inserts = "\n".join(f"%t{k + 1} = tensor.insert %v into %t{k}[%i] : T" for k in range(6000))
    text = f"func.func @entry(%t0: T, %v: i32, %i: index) -> (T, T) {{\n{inserts}\nreturn %t0, %t6000 : T, T\n}}"
    report = insitu.bufferize(program(text), insitu.Options(dealloc=True)).report
    assert (report.cost.copies, report.status) == (1, "optimal")


def tiles(count):
    whole = f"tensor<{2 * count}xi32>"
    steps = "\n".join(
        f"""%s{k} = tensor.extract_slice %t{k}[{2 * k}] [2] [1] : {whole} to H
        %u{k} = tensor.insert %v into %s{k}[%i] : H
        %t{k + 1} = tensor.insert_slice %u{k} into %t{k}[{2 * k}] [2] [1] : H into {whole}"""
        for k in range(count)
    )
    return f"func.func @entry(%t0: {whole}, %v: i32, %i: index) -> {whole} {{\n{steps}\nreturn %t{count} : {whole}\n}}"


def test_a_given_limit_cuts_grounding_short_and_the_default_does_not():
    done = verified(tiles(80), time_limit=0)
    assert done.report.cut_short_by == "time-limit"
    assert (done.report.status, done.report.lower_bound["traffic"]) == ("feasible", 0)
    assert done.report.cost.copies >= 80
    assert insitu.bufferize(program(tiles(80))).report.cost.copies == 0


@pytest.mark.parametrize(
    ("owner", "name", "strategy"),
    [
        (pose, "ground", "optimal"),
        (strategies, "split", "optimal"),
        (assignment, "descend", "top-down"),
    ],
)
def test_ctrl_c_in_any_phase_gives_a_legal_plan(owner, name, strategy):
    original, calls = getattr(owner, name), count()

    def interrupted_once(*arguments, **keywords):
        if next(calls) == 0:
            raise KeyboardInterrupt
        return original(*arguments, **keywords)

    with patch.object(owner, name, interrupted_once):
        done = watched(NO_ORDER_WINS, strategy=strategy)
    assert done.report.cut_short_by == "interrupt"
    assert insitu.prove(NO_ORDER_WINS, against=done.program).verdict == "proved"
    calls = count()
    with patch.object(owner, name, interrupted_once), pytest.raises(KeyboardInterrupt):
        insitu.bufferize(NO_ORDER_WINS, insitu.Options(strategy=strategy))


def test_a_descent_that_is_out_of_time_keeps_a_legal_plan():
    source = program(
        tiles(40).replace("return", "%x = tensor.extract %t0[%i] : tensor<80xi32>\nreturn")
    )
    circuit, _ = pose.pose(graph_of(source, insitu.Options())).whole()
    order = range(len(circuit.widths))
    assert circuit.cost(descend(circuit, order)) < circuit.cost(
        descend(circuit, order, budget=Budget(time_limit=0))
    )
