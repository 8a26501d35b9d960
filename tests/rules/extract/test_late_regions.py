"""Regions that may run later than their op: tasks, and those of unknown ops."""

import pytest

import insitu
from support import PROGRAMS, UNFOLDED, bufferized, results, verified

FAULTS = PROGRAMS / "faults"


@pytest.mark.parametrize("visibility", ["public", "called"])
def test_what_a_task_captures_is_not_written_later(visibility):
    text = (FAULTS / "async_reads_later.mlir").read_text()
    if visibility == "called":
        caller = "func.func @outer() -> i32 { %r = call @main() : () -> i32  return %r : i32 }"
        text = text.replace("}) : () -> ()\n})", f"}}) : () -> ()\n{caller}\n}})")
    ops = list(bufferized(text, moves=UNFOLDED).program.module.walk())
    (task,) = (op for op in ops if op.name == "async.execute")
    (store,) = (op for op in ops if op.name == "memref.store")
    assert task.body.ops[0].operands[0] is not store.operands[1]


def test_a_paired_result_does_not_overwrite_what_a_task_has_yet_to_read():
    result = bufferized("""
      func.func @f(%t: T {tf.aliasing_output = 1 : i32}, %s: T) -> (!async.value<i32>, T) {
        %c0 = arith.constant 0 : index
        %done, %x = "async.execute"() <{operandSegmentSizes = array<i32: 0, 0>}> ({
          %first = tensor.extract %t[%c0] : T
          "async.yield"(%first) : (i32) -> ()
        }) : () -> (!async.token, !async.value<i32>)
        return %x, %s : !async.value<i32>, T }""")
    ops = list(result.program.module.walk())
    (load,) = (op for op in ops if op.name == "memref.load")
    saved, returned = (op for op in ops if op.name == "memref.copy")
    assert load.operands[0] is saved.operands[1] is not returned.operands[1]


def test_a_task_may_hold_a_constant():
    verified("""func.func @entry(%i: index) -> i32 {
      %done, %x = "async.execute"() <{operandSegmentSizes = array<i32: 0, 0>}> ({
        %table = arith.constant dense<[5, 6, 7, 8]> : T
        %found = tensor.extract %table[%i] : T
        "async.yield"(%found) : (i32) -> ()
      }) : () -> (!async.token, !async.value<i32>)
      %y = "async.await"(%x) : (!async.value<i32>) -> i32
      return %y : i32 }""")


@pytest.mark.parametrize("is_inside", [False, True])
def test_an_unknown_region_in_a_branch_may_read_a_constant(is_inside):
    table = "%table = arith.constant dense<[5, 6, 7, 8]> : T"
    done = bufferized(f"""func.func @entry(%i: index, %yes: i1) -> i32 {{
      {table}
      scf.if %yes {{
        "my.scope"() ({{
          {table.replace("%table", "%own")}
          %found = tensor.extract {"%own" if is_inside else "%table"}[%i] : T
          "my.yield"(%found) : (i32) -> ()
        }}) : () -> ()
      }}
      %x = tensor.extract %table[%i] : T
      return %x : i32 }}""")
    assert results(insitu.parse(done.text), [2, False]) == [7]
