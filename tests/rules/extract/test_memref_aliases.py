"""A tensor keeps its value, by whatever way its memref is reached."""

import pytest

from support import bufferized, verified

M = "memref<4xi32>"

FROM = f"bufferization.to_tensor %m restrict writable : {M} to T"

CLEAR = "linalg.fill ins(%v : i32) outs(%w : " + M + ")"

OTHER_WAYS = {
    "a second view": f"""%m = memref.cast %b : {M} to {M}
        %w = memref.cast %b : {M} to {M}
        %t = {FROM}
        {CLEAR}""",
    "a block's argument": f"""%m = memref.cast %b : {M} to {M}
        %t = {FROM}
        cf.br ^next(%b : {M})
        ^next(%w: {M}):
        {CLEAR}""",
    "a stored memref": f"""%box = memref.alloca() : memref<{M}>
        memref.store %b, %box[] : memref<{M}>
        %m = memref.cast %b : {M} to {M}
        %t = {FROM}
        %w = memref.load %box[] : memref<{M}>
        {CLEAR}""",
    "after its block": f"""%t = scf.execute_region -> T {{
          %m = memref.cast %b : {M} to {M}
          %inner = {FROM}
          scf.yield %inner : T }}
        %w = memref.cast %b : {M} to {M}
        {CLEAR}""",
    "the next trip": f"""%start = tensor.splat %v : T
        %both:2 = affine.for %i = 0 to 2 iter_args(%p = %start, %q = %start) -> (T, T) {{
          %m = memref.cast %b : {M} to {M}
          linalg.add ins(%m, %m : {M}, {M}) outs(%m : {M})
          %new = {FROM}
          affine.yield %new, %p : T, T }}
        %t = arith.subi %both#0, %both#1 : T""",
    "a caller": f"""%t = call @read(%b) : ({M}) -> T
        %w = memref.cast %b : {M} to {M}
        {CLEAR}""",
    "a callee": f"""%m = memref.cast %b : {M} to {M}
        %lent = {FROM}
        %t = call @clear(%b, %v, %lent) : ({M}, i32, T) -> T""",
}

CALLEES = f"""
func.func private @read(%m: {M}) -> T {{ %t = {FROM}  return %t : T }}
func.func private @clear(%w: {M}, %v: i32, %t: T) -> T {{
  {CLEAR}
  %r = arith.addi %t, %t : T
  return %r : T }}"""


@pytest.mark.parametrize("way", OTHER_WAYS.values(), ids=OTHER_WAYS)
def test_a_tensor_keeps_its_value_when_its_restrict_memref_is_written_by(way):
    text = f"func.func @entry(%b: {M}, %v: i32) -> T {{ {way}\n return %t : T }}"
    if "%box" in way:  # which the interpreter cannot run
        assert bufferized(text).report.cost.copied == 16
    else:
        verified(text + (CALLEES if "call" in way else ""))


def test_nothing_is_built_in_a_memref_that_another_block_has_freed():
    verified(f"""func.func @entry(%v: i32) -> T {{
      %m = memref.alloc() : {M}
      %t = {FROM}
      scf.execute_region {{ memref.dealloc %m : {M}  scf.yield }}
      %r = linalg.fill ins(%v : i32) outs(%t : T) -> T
      return %r : T }}""")
