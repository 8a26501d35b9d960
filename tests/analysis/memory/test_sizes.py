"""A bound that leaves a loop is that of the last trip."""

import pytest

import insitu
from support import verified


@pytest.mark.parametrize(("step", "most"), [("%n", 4), ("%c1", 4 * 9), ("%c7", 4 * 8)])
def test_a_hoisted_bound_respects_the_step(step, most):
    done = verified(f"""func.func @entry(%n: index, %x: i32) -> i32 {{
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c7 = arith.constant 7 : index
      %r = scf.for %i = %c1 to %n step {step} iter_args(%s = %x) -> i32 {{
        %t = tensor.splat %s[%i] : tensor<?xi32>
        %e = tensor.extract %t[%c0] : tensor<?xi32>
        scf.yield %e : i32 }}
      return %r : i32 }}""")
    assert insitu.run(done.program, inputs=[10, 3]).counts.allocated == most
