"""Two iterations of a parallel loop may not touch an element that one of them writes."""

import pytest
from faulting import assert_caught_at_its_op

FAULTS = {
    "two writers": ("race: iteration 1 writes an element that another one wrote", """
        scf.forall (%i) in (4) {
          memref.store %v, %m[<<%c0|%i>>] : memref<4xi32> // !
        }"""),
    "a reader after a writer": ("race: iteration 1 reads an element that another one wrote", """
        scf.forall (%i) in (4) {
          %x = memref.load <<%m|%a>>[%c0] : memref<4xi32> // !
          memref.store %v, %m[%i] : memref<4xi32>
        }"""),
    "a writer after a reader": ("race: iteration 3 writes an element that another one read", """
        scf.parallel (%i) = (%c0) to (%c4) step (%c1) {
          %x = memref.load %m[<<%c3|%i>>] : memref<4xi32>
          memref.store %v, %m[%i] : memref<4xi32> // !
        }"""),
    "a shared temporary": ("race", """
        scf.forall (%i) in (2) {
          %own = memref.alloc() : memref<4xi32>
          scf.forall (%j) in (4) {
            memref.store %v, <<%a|%own>>[%j] : memref<4xi32> // !
          }
        }"""),
    "a free within a parallel loop": ("race: iteration 1 writes an element that another one read", """
        scf.forall (%i) in (2) {
          %last = arith.cmpi eq, %i, %c1 : index
          %x = memref.load %a[%c0] : memref<4xi32>
          scf.if %last {
            memref.dealloc <<%a|%b>> : memref<4xi32> // !
          }
        }"""),
    "tiles that overlap": ("race", """
        %one = tensor.splat %v : tensor<1xi32>
        %r = scf.forall (%i) in (4) shared_outs(%s = %t) -> tensor<4xi32> {
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %one into %s[<<%c0|%i>>] [1] [1] : tensor<1xi32> into tensor<4xi32> // !
          }
        }"""),
}  # fmt: skip


@pytest.mark.parametrize(("cause", "body"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_caught_at_its_op(cause, body):
    assert_caught_at_its_op(cause, body)
