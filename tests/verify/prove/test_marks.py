"""An attribute that the prover does not model has to stand in both programs."""

import pytest
from proving import assert_only_the_right_one_is_proved

LOOP = "func.func @f(%n: index) {{ scf.for %i = %n to %n step %n {{ }} {} return }}"
FILL = "func.func @f(%m: M, %v: i32) {{ linalg.fill {} ins(%v : i32) outs(%m : M)  return }}"
LINEAR = """func.func @f(%a: index, %b: index) -> (index, index) {{
  %x = affine.linearize_index {} [%a, %b] by (4, 8) : index
  %y = affine.linearize_index {} [%b, %a] by (4, 8) : index
  return %x, %y : index, index }}"""
SUM = """func.func @f(%a: memref<4x4xi32>, %o: M) {{
  linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = [{}]}} ins(%a : memref<4x4xi32>) outs(%o : M) {{
  ^bb0(%x: i32, %y: i32):
    %s = arith.addi %x, %y : i32
    linalg.yield %s : i32 }}
  return }}"""
PAIRS = {
    "added": (LOOP.format(""), LOOP.format("<<|{my.unroll}>>"), "my.unroll"),
    "changed": (FILL.format("{my.mode = 1}"), FILL.format("{my.mode = <<1|2>>}"), "my.mode = 2"),
    "dropped": (FILL.format("{my.mode}"), FILL.format("<<{my.mode}|>>"), "lacks my.mode"),
    "gone with its op": (
        "func.func @f(%t: T, %i: index) -> i32 { %x = tensor.extract %t[%i] {my.tag} : T  return %x : i32 }",
        "func.func @f(%t: M, %i: index) -> i32 { %x = memref.load %t[%i] <<|{my.other}>> : M  return %x : i32 }",
        "my.other",
    ),
    "a flag on other operands": (LINEAR.format("disjoint", ""), LINEAR.format("", "<<|disjoint>>"), "disjoint"),
    "on a terminator": ("func.func @f() { return }", "func.func @f() { return <<|{my.tail}>> }", "my.tail"),
    "an unknown terminator": ("func.func @f() { return }", 'func.func @f() { <<return|"my.return"() : () -> ()>> }', "my.return"),
    "a reduction as parallel": (SUM.format('"parallel", "reduction"'), SUM.format('"reduction", "<<reduction|parallel>>"'), "argument 1"),
    "an operand's type": (
        'func.func @f() { %c = arith.constant 1 : i32  "my.op"(%c) : (i32) -> ()  return }',
        'func.func @f() { %c = arith.constant 1 : <<i32|i64>>  "my.op"(%c) : (<<i32|i64>>) -> ()  return }',
        "on the same values",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_right_output_is_proved(name):
    assert_only_the_right_one_is_proved(*PAIRS[name])


def test_a_leak_is_not_excused_by_a_mark_of_the_outputs_own():
    output = "func.func @f() { %a = memref.alloc() <<|{bufferization.manual_deallocation}>> : M  <<memref.dealloc %a : M|>>  return }"
    assert_only_the_right_one_is_proved("func.func @f() { return }", output, "manual", dealloc=True)
