"""`--dealloc` frees each buffer that insitu allocates, or refuses the program."""

import pytest

import insitu
from support import UNFOLDED, bufferized, named, refusal, verified


def test_what_a_reduction_reads_of_its_iteration_is_freed():
    program = insitu.parse("""func.func @f(%t: tensor<4xi32>, %v: i32) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %sum = scf.parallel (%i) = (%c0) to (%c3) step (%c1) init (%v) -> i32 {
        %own = tensor.insert %v into %t[%i] : tensor<4xi32>
        scf.reduce(%v : i32) {
        ^bb0(%total: i32, %term: i32):
          %x = tensor.extract %own[%c1] : tensor<4xi32>
          %more = arith.addi %total, %x : i32
          scf.reduce.return %more : i32
        }
      }
      return %sum : i32
    }""")
    options = insitu.Options(dealloc=True)
    done = insitu.bufferize(program, options)
    assert done.text.count("memref.dealloc") == 1 and done.report.cost.peak == 16
    assert insitu.run(done.program, inputs=[[1, 2, 3, 4], 10]).results[0] == 24
    assert insitu.verify(program, options, examples=3).verdict == "right"
    assert insitu.prove(program, options).verdict == "proved"


def test_a_task_that_reads_what_a_loop_leaves_does_not_keep_every_trips_buffer():
    done = verified(
        """func.func @entry(%t: T, %n: index, %i: index) -> i32 {
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %r = scf.for %k = %c0 to %n step %c1 iter_args(%it = %t) -> T {
        %e = tensor.empty() : T
        %next = linalg.generic {iterator_types = ["parallel"],
            indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>]}
            ins(%it : T) outs(%e : T) { ^bb0(%x: i32, %y: i32): linalg.yield %x : i32 } -> T
        scf.yield %next : T }
      %done, %x = "async.execute"() <{operandSegmentSizes = array<i32: 0, 0>}> ({
        %found = tensor.extract %r[%i] : T
        "async.yield"(%found) : (i32) -> ()
      }) : () -> (!async.token, !async.value<i32>)
      %y = "async.await"(%x) : (!async.value<i32>) -> i32
      return %y : i32 }""",
        dealloc=True,
        moves="inplace",
    )
    assert insitu.run(done.program, inputs=[[1, 2, 3, 4], 9, 0]).counts.peak == 32


PARTIAL = {"dealloc": True, "allow_unknown_ops": True}
TASK = """%done = "async.execute"() <{operandSegmentSizes = array<i32: 0, 0>}> ({
  %found = tensor.extract %t[%i] : T  vector.print %found : i32
  "async.yield"() : () -> () }) : () -> !async.token"""
AWAIT = '"async.await"(%done) : (!async.token) -> ()'
GROUP = '%all = "async.create_group"(%i) : (index) -> !async.group'
JOIN = '%rank = "async.add_to_group"(%done, %all) : (!async.token, !async.group) -> index'
AWAIT_ALL = '"async.await_all"(%all) : (!async.group) -> ()'
LAST_USES = {
    "my.log": '"my.log"(%t) : (T) -> ()',
    "my.last": '%u = "my.same"(%t) : (T) -> T  "my.last"(%u) : (T) -> ()',
    "my.open": '%u = "my.box"(%t) : (T) -> !my.box  "my.open"(%u) : (!my.box) -> ()',
    "memref.load": '%u = "my.same"(%t) : (T) -> T  %x = tensor.extract %u[%i] : T',
    "async.await": f"{TASK}  {AWAIT}",
    "async.await_all": f"{GROUP}  affine.for %k = 0 to 3 {{ {TASK}  {JOIN} }}  {AWAIT_ALL}",
    "my.yield": '"my.scope"() ({ %x = tensor.extract %t[%i] : T  "my.yield"() : () -> () }) : () -> ()',
}


def using(body):
    return f"func.func @entry(%v: i32, %i: index) {{ %t = tensor.splat %v : T  {body}  return }}"


@pytest.mark.parametrize("last", LAST_USES)
def test_a_buffer_is_freed_after_all_that_may_hold_it(last):
    done = bufferized(using(LAST_USES[last]), moves=UNFOLDED, **PARTIAL)
    names = [op.name for op in done.program.module.walk()]
    assert names.count("memref.alloc") == names.count("memref.dealloc") == 1
    assert names.index(last) < names.index("memref.dealloc")


def test_each_trip_frees_what_it_gives_to_an_unknown_op():
    body = """affine.for %k = 1 to 9 { %own = tensor.splat %v[%k] : tensor<?xi32>
      "my.log"(%own) : (tensor<?xi32>) -> () }"""
    assert bufferized(using(body), **PARTIAL).report.cost.peak == 32


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (TASK, "not sure to be awaited"),
        (f"{GROUP}  {TASK}  {AWAIT_ALL}  {JOIN}", "not sure to be awaited"),
        (
            '%m = bufferization.to_buffer %t : T to memref<4xi32>  "my.keep"(%m) : (memref<4xi32>) -> ()',
            "'my.keep' may keep it",
        ),
        (
            '%r = "my.scope"() ({ %own = tensor.splat %v : T  "my.yield"(%own) : (T) -> () }) : () -> T',
            "out of its block",
        ),
    ],
)
def test_a_buffer_that_cannot_be_freed_is_refused(body, cause):
    assert cause in refusal(using(body), **PARTIAL)
    assert "memref.dealloc" not in bufferized(using(body), allow_unknown_ops=True).text


def test_a_tensor_that_is_returned_takes_only_its_own_buffer_along():
    text = """func.func @entry(%v: i32, %c: i1) -> T {
      %a = tensor.splat %v : T  %b = arith.addi %a, %a : T
      %r = arith.select %c, %a, %b : T
      return %r : T }"""
    done = bufferized(text, dealloc=True, bufferize_function_boundaries=False)
    assert len(named(done.program, "memref.alloc")) == 2
    assert len(named(done.program, "memref.dealloc")) == len(named(done.program, "scf.if")) == 2
    caller = "func.func @outer(%v: i32, %c: i1) { call @entry(%v, %c) : (i32, i1) -> T  return }"
    assert "cannot free" in refusal(
        text + caller, dealloc=True, bufferize_function_boundaries=False
    )


def test_the_program_may_free_what_either_arm_of_a_branch_makes():
    text = """func.func @entry(%t: T, %v: i32, %c: i1) {
      %r = scf.if %c -> T { %a = tensor.splat %v : T  scf.yield %a : T }
      else { %b = arith.addi %t, %t : T  scf.yield %b : T }
      %m = bufferization.to_buffer %r : T to memref<4xi32>
      memref.dealloc %m : memref<4xi32>
      return }"""
    assert verified(text, dealloc=True).text.count("memref.dealloc") == 1
