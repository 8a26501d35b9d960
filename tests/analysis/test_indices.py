"""Which windows are proved apart."""

import insitu
from support import bufferized, results


def test_an_offset_that_wraps_round_on_a_later_trip_is_not_apart():
    text = """func.func @entry(%t: T, %v: i32) -> (T, i32) {
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %far = arith.constant 4611686018427387904 : index
      %end = arith.constant 4611686018427387905 : index
      %r:2 = scf.for %i = %far to %end step %far iter_args(%a = %t, %x = %v) -> (T, i32) {
        %j = arith.muli %i, %c4 : index
        %u = tensor.insert %v into %a[%j] : T
        %old = tensor.extract %a[%c0] : T
        scf.yield %u, %old : T, i32
      }
      return %r#0, %r#1 : T, i32 }"""
    assert results(insitu.parse(bufferized(text).text), [[1, 2, 3, 4], 9]) == [[9, 2, 3, 4], 1]
