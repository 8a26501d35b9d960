"""The orders that bear One-Shot's names decide as One-Shot does."""

from dataclasses import replace

import pytest

import insitu
from insitu.analysis.cost.measure import measure
from insitu.ir import run_passes
from support import MODELS, PROGRAMS, case, program, stem

ORDERS = {
    "bottom-up": insitu.orders.bottom_up,
    "top-down": insitu.orders.top_down,
    "bottom-up-from-terminators": insitu.orders.bottom_up_from_terminators,
}
IN_PLACE = insitu.Options(moves="inplace")
LOOPS = [path for path in MODELS if "mlp_tiny" in path.name or "jax" in path.name]


def one_shot(source, order):
    passes = f"one-shot-bufferize{{bufferize-function-boundaries allow-return-allocs-from-loops analysis-heuristic={order}}}"
    return measure(run_passes(source, f"{passes},canonicalize,cse,canonicalize"), IN_PLACE)


@pytest.mark.parametrize("path", LOOPS, ids=stem)
def test_no_order_moves_more_than_one_shot_in_that_order(path):
    source = insitu.read(path)
    experiment = insitu.Experiment(source, IN_PLACE)
    for name, order in ORDERS.items():
        assert experiment.solve(order).cost <= one_shot(source, name).moved


@pytest.mark.parametrize(
    "name",
    [
        "four_windows_one_write",
        "no_single_order_wins",
        "callee_makes_caller_copy",
        "copy_in_loop_not_before",
        "copy_for_untaken_branch",
        "overwrite_needs_no_copy",
    ],
)
@pytest.mark.parametrize("order", ORDERS)
def test_an_order_makes_one_shots_mistakes_too(name, order):
    source = insitu.read(case(f"greedy_{name}"))
    done = insitu.bufferize(source, insitu.Options(moves="inplace", strategy=order))
    assert done.report.cost.copied == one_shot(source, order).copied


def test_the_named_functions_give_the_strategies_plans():
    path = PROGRAMS / "models/jax_rnn_grad_tiny.mlir"
    experiment = insitu.Experiment(path)
    for name, order in (ORDERS | {"random": insitu.orders.random}).items():
        by_name = insitu.Experiment(path, insitu.Options(strategy=name)).solve()
        assert experiment.solve(order).moves == by_name.moves


def test_sites_come_top_down_and_an_order_can_be_followed_to_the_letter():
    experiment = insitu.Experiment(
        program("""
        func.func @f(%a: T, %v: i32, %n: index) -> (T, T) {
          %c1 = arith.constant 1 : index
          %r = scf.for %i = %c1 to %n step %c1 iter_args(%b = %a) -> T {
            %u = tensor.insert %v into %b[%i] : T
            scf.yield %u : T
          }
          return %r, %a : T, T
        }"""),
        replace(IN_PLACE, objective="traffic"),
    )
    ops = list(dict.fromkeys(site.op for site in experiment.sites))
    assert ops == ["tensor.insert", "scf.yield", "scf.for", "func.return"]
    assert experiment.solve(reversed).cost == 32  # one copy, before the loop
    assert experiment.solve(reversed, in_stages=False).cost == 32 * 16  # one on each trip
