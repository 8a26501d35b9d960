"""What a task reads may be written or freed once it has been awaited, and no sooner."""

import pytest
from proving import assert_only_the_right_one_is_proved

AWAIT = '%y = "async.await"(%later) : (!async.value<i32>) -> i32'
FREE = "memref.dealloc %u : M"
STORE = "memref.store %v, %u[%i] : M"


def loop(type_, before, read, after):
    return f"""func.func @f(%t: {type_}, %v: i32, %n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      scf.for %i = %c0 to %n step %c1 {{
        {before}
        %done, %later = "async.execute"() <{{operandSegmentSizes = array<i32: 0, 0>}}> ({{
          %x = {read}[%i] : {type_}
          "async.yield"(%x) : (i32) -> ()
        }}) : () -> (!async.token, !async.value<i32>)
        {after}
      }}
      return }}"""


@pytest.mark.parametrize(
    ("awaiting", "after", "cause"),
    [
        (AWAIT, f"<<|{STORE}>>\n{AWAIT}\n{STORE}", "no task may yet read what it writes"),
        (AWAIT, f"<<|{FREE}>>\n{AWAIT}\n<<{FREE}|>>", "what the task reads has not been freed"),
        (f"<<{AWAIT}|>>", f"<<{AWAIT}|>>", "its block does not await it"),
    ],
    ids=["write", "free", "no await"],
)
def test_a_task_in_a_loop_reads_until_it_is_awaited(awaiting, after, cause):
    source = loop("T", "", "tensor.extract %t", awaiting)
    copy = "%u = memref.alloc() : M  memref.copy %t, %u : M to M"
    assert_only_the_right_one_is_proved(source, loop("M", copy, "memref.load %u", after), cause)
