"""What counts as moved."""

import pytest

from support import bufferized


@pytest.mark.parametrize(("trips", "moved"), [(1, 0), (3, 12)])
def test_a_store_fills_only_in_a_loop_that_repeats(trips, moved):
    text = f"""func.func @entry(%t: T, %v: i32) -> T {{
      %r = affine.for %i = 0 to {trips} iter_args(%a = %t) -> T {{
        %b = tensor.insert %v into %a[%i] : T  affine.yield %b : T }}
      return %r : T }}"""
    assert bufferized(text).report.cost.moved == moved


@pytest.mark.parametrize(
    ("op", "size"), [("divui", 3), ("divsi", 3), ("ceildivui", 4), ("remui", 1)]
)
def test_a_quotient_of_constants_is_not_assumed(op, size):
    text = f"""func.func @entry(%v: i32) -> tensor<?xi32> {{
      %c2 = arith.constant 2 : index  %c7 = arith.constant 7 : index
      %n = arith.{op} %c7, %c2 : index  %r = tensor.splat %v[%n] : tensor<?xi32>
      return %r : tensor<?xi32> }}"""
    assert bufferized(text).report.cost.moved == 4 * size
