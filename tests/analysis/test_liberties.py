"""The liberties `view` and `guard`."""

import pytest

from support import bufferized, verified

PRODUCT = """func.func @entry(%x: X, %w: tensor<3x2xi32>, %c: Y) -> Y {
  %e = tensor.empty() : tensor<2x3xi32>
  %t = linalg.transpose ins(%w : tensor<3x2xi32>) outs(%e : tensor<2x3xi32>) permutation = [1, 0]
  %r = linalg.matmul ins(%x, %t : X, tensor<2x3xi32>) outs(%c : Y) -> Y
  return %r : Y }"""


def product(rows):
    return PRODUCT.replace("X", f"tensor<{rows}x2xi32>").replace("Y", f"tensor<{rows}x3xi32>")


def test_a_transpose_is_a_view_only_if_allowed():
    assert "linalg.transpose" in verified(product(1)).text
    done = verified(product(1), allow="view")
    assert "memref.transpose" in done.text and done.report.cost.allocated == 0


@pytest.mark.parametrize(
    ("options", "is_view"),
    [
        ({}, False),
        ({"objective": "peak"}, True),
        ({"memory_limit": 24}, False),
        ({"memory_limit": 8}, True),
    ],
)
def test_a_view_that_is_walked_often_against_its_strides_needs_a_reason(options, is_view):
    done = verified(product(64), allow="view", dealloc=True, **options)
    assert ("memref.transpose" in done.text) == is_view


@pytest.mark.parametrize("shape", ["3x4", "?x4"])
def test_a_broadcast_is_a_view_that_is_never_written(shape):
    text = """func.func @entry(%x: T, %y: R) -> R {
      %b = linalg.broadcast ins(%x : T) outs(%y : R) dimensions = [0]
      %r = arith.muli %b, %b : R
      return %r : R }""".replace("R", f"tensor<{shape}xi32>")
    done = verified(text, allow="view", donate_arguments=True, objective="moved")
    assert "linalg.broadcast" not in done.text and "strided<[0, 1]" in done.text


def test_a_reshape_gets_a_dense_buffer():
    text = """func.func @entry(%w: tensor<2x2xi32>) -> T {
      %e = tensor.empty() : tensor<2x2xi32>
      %t = linalg.transpose ins(%w : tensor<2x2xi32>) outs(%e : tensor<2x2xi32>) permutation = [1, 0]
      %f = tensor.collapse_shape %t [[0, 1]] : tensor<2x2xi32> into T
      %r = arith.addi %f, %f : T
      return %r : T }"""
    done = verified(text, allow="view")
    assert "linalg.transpose" in done.text and done.report.cost.copied == 0


UPDATES = {
    "two inserts": """%m = tensor.insert %v into %t[%i] : T
        %u = tensor.insert %v into %m[%j] : T""",
    "a slice": "%u = tensor.insert_slice %h into %t[1] [2] [1] : H into T",
    "a fill": "%u = linalg.fill ins(%v : i32) outs(%t : T) -> T",
}


def selected(update, sides="%u, %t", more=""):
    return f"""func.func @entry(%t: T, %h: H, %v: i32, %i: index, %j: index) -> T {{
      {update}
      %c = arith.cmpi ult, %i, %j : index {more}
      %r = arith.select %c, {sides} : T
      return %r : T }}"""


@pytest.mark.parametrize("sides", ["%u, %t", "%t, %u"])
@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_an_update_that_is_selected_runs_under_a_branch(update, sides):
    done = verified(selected(update, sides), allow="guard")
    assert done.report.cost.allocated == 0 and "scf.if" in done.text
    assert done.report.cost.copied == (4 if "%h" in update else 0)
    assert bufferized(selected(update, sides)).report.cost.allocated == 16


def test_an_update_that_something_else_reads_is_not_guarded():
    read = "%x = tensor.extract %u[%i] : T  vector.print %x : i32"
    assert "scf.if" not in verified(selected(UPDATES["a fill"], more=read), allow="guard").text
