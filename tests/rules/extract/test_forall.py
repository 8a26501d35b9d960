"""The shared outputs of a parallel loop."""

import pytest

from support import verified

SHUFFLED = "{bufferization.buffer_layout = affine_map<(d0) -> ((d0 mod 2) * 2 + d0 floordiv 2)>}"


@pytest.mark.parametrize("seed", range(12))
def test_an_iteration_does_not_copy_all_of_a_shared_output(seed):
    source = f"""func.func @entry(%t: T, %unused: T {SHUFFLED}) -> T {{
      %r = scf.forall (%i) in (2) shared_outs(%o = %t) -> T {{
        %at = affine.apply affine_map<(i) -> (i * 2)>(%i)
        %s = tensor.extract_slice %o[%at] [2] [1] : T to H
        %d = linalg.generic {{iterator_types = ["parallel"],
            indexing_maps = [affine_map<(i) -> (1 - i)>, affine_map<(i) -> (i)>]}}
            ins(%s : H) outs(%s : H) {{ ^bb0(%x: i32, %y: i32): linalg.yield %x : i32 }} -> H
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %d into %o[%at] [2] [1] : H into T }} }}
      return %r : T }}"""
    done = verified(source, strategy="random", analysis_fuzzer_seed=seed)
    (loop,) = (op for op in done.program.module.walk() if op.name == "scf.forall")
    assert all(op.operands[0].type.shape == (2,) for op in loop.walk() if op.name == "memref.copy")
