"""Time limits, interruptions, and long programs."""

from unittest.mock import patch

import insitu
from insitu.analysis.solve import exhaustive, optimal
from insitu.rules.options import GREEDY_ORDERS
from support import case, program, verified

NO_ORDER_WINS = case("greedy_no_single_order_wins")


def traffic(path, **options):
    return insitu.bufferize(path, insitu.Options(**options)).report.cost.traffic


def test_out_of_time_it_is_no_worse_than_any_greedy_order_and_says_so():
    with patch.object(exhaustive, "is_small", return_value=False):
        report = verified(NO_ORDER_WINS, time_limit=0).report
    assert report.cost.traffic <= min(traffic(NO_ORDER_WINS, strategy=s) for s in GREEDY_ORDERS)
    assert report.lower_bound["traffic"] < 544 <= report.cost.traffic
    assert report.status == "feasible"


def test_an_interrupted_search_gives_its_best_plan_so_far():
    with (
        patch.object(exhaustive, "is_small", return_value=False),
        patch.object(optimal, "optimize", side_effect=KeyboardInterrupt),
    ):
        assert verified(NO_ORDER_WINS).report.status == "feasible"


def test_nothing_recurses_on_the_length_of_a_program():
    inserts = "\n".join(f"%t{k + 1} = tensor.insert %v into %t{k}[%i] : T" for k in range(6000))
    text = f"func.func @entry(%t0: T, %v: i32, %i: index) -> (T, T) {{\n{inserts}\nreturn %t0, %t6000 : T, T\n}}"
    report = insitu.bufferize(program(text), insitu.Options(dealloc=True)).report
    assert (report.cost.copies, report.status) == (1, "optimal")
