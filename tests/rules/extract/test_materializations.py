"""What is materialized in a destination stays there."""

import re

import pytest

import insitu
from support import program, verified


@pytest.mark.parametrize(
    "read",
    [
        "%s = tensor.extract_slice %m[0] [2] [1] : T to H  %x = tensor.extract %s[%c0] : H",
        "%s = vector.transfer_read %m[%c0], %v : T, vector<4xi32>  "
        "%x = vector.extract %s[0] : i32 from vector<4xi32>",
    ],
)
def test_a_materialized_value_that_is_only_read_stays_in_its_destination(read):
    source = f"""func.func @entry(%a: T, %v: i32, %w: i32) -> (i32, i32) {{
      %c0 = arith.constant 0 : index
      %t = tensor.splat %v : T
      %m = bufferization.materialize_in_destination %t in %a : (T, T) -> T
      {read}
      %u = tensor.insert %w into %t[%c0] : T
      %y = tensor.extract %u[%c0] : T
      return %x, %y : i32, i32 }}"""
    verified(source, objective="refilled,peak")


def test_a_paired_argument_may_be_materialized_in_a_memref():
    verified("""func.func @entry(%t: T {tf.aliasing_output = 1 : i32}, %m: memref<4xi32>) -> (T, T) {
      %old = bufferization.to_tensor %m restrict writable : memref<4xi32> to T
      bufferization.materialize_in_destination %t in writable %m : (T, memref<4xi32>) -> ()
      return %t, %old : T, T }""")


MADE = (
    "%t = tensor.splat %v : T  %m = bufferization.materialize_in_destination %t in %a : (T, T) -> T"
)

THEN_UPDATED = {
    "the result goes to a callee": f"{MADE}  %x = call @first(%m) : (T) -> i32  %u = UPDATE(%t)",
    "the result goes to a select": f"""{MADE}  %s = arith.select %yes, %m, %b : T
        %x = tensor.extract %s[%c0] : T  %u = UPDATE(%t)""",
    "in the next block": f"{MADE}  cf.br ^next  ^next: %u = UPDATE(%t)",
    "after a branch": f"""%r = scf.if %yes -> T {{ {MADE}  scf.yield %t : T }}
        else {{ scf.yield %b : T }}  %u = UPDATE(%r)""",
    "on the next trip": f"""%u = scf.for %i = %c0 to %c2 step %c1 iter_args(%it = %b) -> T {{
        %next = UPDATE(%it)  %is_first = arith.cmpi eq, %i, %c0 : index
        %r = scf.if %is_first -> T {{ {MADE}  scf.yield %t : T }} else {{ scf.yield %next : T }}
        scf.yield %r : T }}""",
    "an earlier result is the destination": f"""
        %old = bufferization.materialize_in_destination %b in %a : (T, T) -> T
        {MADE.replace("in %a", "in %old")}  %u = UPDATE(%t)""",
}


@pytest.mark.parametrize("name", THEN_UPDATED)
def test_an_argument_keeps_a_materialized_value_that_is_updated_later(name):
    body = re.sub(r"UPDATE\((%\w+)\)", r"tensor.insert %w into \1[%c0] : T", THEN_UPDATED[name])
    source = program(f"""func.func private @first(%t: T) -> i32 {{
      %c0 = arith.constant 0 : index  %x = tensor.extract %t[%c0] : T  return %x : i32 }}
    func.func @entry(%a: T, %b: T, %v: i32, %w: i32, %yes: i1) -> i32 {{
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c2 = arith.constant 2 : index
      {body}
      %y = tensor.extract %u[%c0] : T
      return %y : i32 }}""")
    ran = insitu.run(verified(source).program, inputs=[[1, 2, 3, 4], [5, 6, 7, 8], 9, 10, True])
    assert ran.results[0] == 10
    assert ran.buffers[0].tolist() == [9, 9, 9, 9]
    assert insitu.prove(source).verdict == "proved"


@pytest.mark.parametrize("onward", ["", "%u = tensor.insert %v into %r[%i] : T"])
def test_a_materialized_result_leaves_its_block_and_is_updated_in_place(onward):
    done = verified(f"""func.func @entry(%a: T, %v: i32, %i: index) -> T {{
      %r = scf.execute_region -> T {{ {MADE}  scf.yield %m : T }}
      {onward}
      return {"%u" if onward else "%r"} : T }}""")
    assert "memref.alloc" not in done.text
    assert "memref.copy" not in done.text
