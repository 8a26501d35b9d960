"""A softmax over its input."""

from support import verified

SOFTMAX = """func.func @entry(%x: tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<2x4xf32>) {{
  %s = arith.mulf %x, %x : tensor<2x4xf32>
  %e = tensor.empty() : tensor<2x4xf32>
  %p = linalg.softmax dimension(1) ins(%s : tensor<2x4xf32>) outs(%e : tensor<2x4xf32>)
    -> tensor<2x4xf32>
  return %p, {other} : tensor<2x4xf32>, tensor<2x4xf32> }}"""


def test_a_softmax_runs_over_its_dead_input():
    report = verified(SOFTMAX.format(other="%x")).report
    assert (report.cost.allocated, report.moves_chosen["rowwise"]) == (32, 1)


def test_only_under_its_own_move():
    assert verified(SOFTMAX.format(other="%x"), moves="overwrite").report.cost.allocated == 64


def test_a_softmax_spares_an_input_that_lives_on():
    assert verified(SOFTMAX.format(other="%s")).report.cost.allocated == 64
