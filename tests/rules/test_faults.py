"""Programs on which a careless reading of an op's definition or lowering gives wrong results."""

import json
import re

import numpy as np
import pytest

import insitu
from insitu.ir import run_passes
from support import PROGRAMS, bufferized, program, refusal, stem, verified

FAULTS = PROGRAMS / "faults"
NEXT_PASSES = ["canonicalize", "fold-memref-alias-ops", "expand-strided-metadata"]


def results(output, arguments):
    return [np.asarray(each).tolist() for each in insitu.run(output, inputs=arguments).results]


def after_next_passes(done):
    output = insitu.parse(done.text)
    return [output, *(run_passes(output, f"builtin.module({name})") for name in NEXT_PASSES)]


@pytest.mark.parametrize("dealloc", [False, True])
@pytest.mark.parametrize("path", sorted(FAULTS.glob("*.json")), ids=stem)
def test_a_fault_gives_its_right_value(path, dealloc):
    given = json.loads(path.read_text())
    done = insitu.bufferize(path.with_suffix(".mlir"), insitu.Options(dealloc=dealloc))
    assert "tensor<" not in done.text
    for output in after_next_passes(done):
        assert results(output, given["args"]) == given["results"]


@pytest.mark.parametrize(
    "view",
    [
        "tensor.expand_shape %t [[0, 1]] output_shape [2, 8] : tensor<16xi32> into tensor<2x8xi32>",
        "tensor.extract_slice %t[4] [4] [1] : tensor<16xi32> to T",
    ],
)
def test_a_layout_without_strides_is_copied_before_it_is_viewed(view):
    layout = "affine_map<(i) -> ((i mod 4) * 4 + i floordiv 4)>"
    type_ = view.split()[-1]
    text = f"""func.func @entry(%t: tensor<16xi32> {{bufferization.buffer_layout = {layout}}})
        -> {type_} {{ %x = {view}  return %x : {type_} }}"""
    assert bufferized(text).report.cost.copied == 64


@pytest.mark.parametrize("rows", [2, 3])
def test_a_slice_keeps_the_unit_dimension_that_its_type_says(rows):
    wide, narrow = "tensor<?x?x?x?xi32>", "tensor<1x3x2xi32>"
    text = f"""func.func @entry(%t: {wide}, %x: {narrow}) -> ({narrow}, {wide}) {{
      %s = tensor.extract_slice %t[1, 0, 1, 0] [1, 3, 1, 2] [1, 1, 1, 1] : {wide} to {narrow}
      %a = arith.addi %s, %x : {narrow}
      %u = tensor.insert_slice %x into %t[0, 0, 1, 0] [1, 3, 1, 2] [1, 1, 1, 1]
        : {narrow} into {wide}
      return %a, %u : {narrow}, {wide} }}"""
    arguments = [np.arange(12 * rows).reshape(2, 3, rows, 2).tolist(), [[[7, 8]] * 3]]
    for output in after_next_passes(bufferized(text)):
        assert results(output, arguments) == results(program(text), arguments)


@pytest.mark.parametrize(
    "parts",
    [
        "tensor.concat dim(0) %t, %none : (T, tensor<0xi32>) -> T",
        """tensor.pad %none low[4] high[0] { ^bb0(%i: index): tensor.yield %v : i32 }
           : tensor<0xi32> to T""",
    ],
    ids=["concat", "pad"],
)
def test_an_empty_part_at_the_end_needs_no_view(parts):
    verified(
        f"func.func @entry(%t: T, %none: tensor<0xi32>, %v: i32) -> T {{ %r = {parts} return %r : T }}"
    )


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


def test_nothing_is_built_in_a_slice_whose_stride_may_be_zero():
    text = """func.func @entry(%t: T, %x: H, %k: index) -> T {
      %one = arith.constant dense<1> : H
      %a = linalg.map ins(%x : H) outs(%one : H) (%in: i32, %old: i32) {
        %sum = arith.addi %in, %old : i32
        linalg.yield %sum : i32 }
      %u = tensor.insert_slice %a into %t[0] [2] [%k] : H into T
      return %u : T }"""
    assert results(insitu.parse(bufferized(text).text), [[0] * 4, [5, 5], 0]) == [[6, 0, 0, 0]]


@pytest.mark.parametrize("layout", ["strided<[-1]>", "strided<[0]>"])
def test_a_layout_that_no_allocation_can_have_is_refused(layout):
    text = f"""func.func private @callee(T {{bufferization.buffer_layout = {layout}}})
    func.func @entry(%t: T) {{ func.call @callee(%t) : (T) -> ()  return }}"""
    assert "no allocation can hold each element" in refusal(text)


def test_a_tensor_is_bitcast_to_an_unranked_one():
    verified("""func.func @entry(%t: T) -> tensor<4xf32> {
      %u = tensor.bitcast %t : T to tensor<*xf32>
      %r = tensor.cast %u : tensor<*xf32> to tensor<4xf32>
      return %r : tensor<4xf32> }""")


@pytest.mark.parametrize("visibility", ["public", "called"])
def test_what_a_task_captures_is_not_written_later(visibility):
    text = (FAULTS / "async_reads_later.mlir").read_text()
    if visibility == "called":
        caller = "func.func @outer() -> i32 { %r = call @main() : () -> i32  return %r : i32 }"
        text = text.replace("}) : () -> ()\n})", f"}}) : () -> ()\n{caller}\n}})")
    ops = list(bufferized(text).program.module.walk())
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


def test_a_task_may_hold_a_constant():
    verified("""func.func @entry(%i: index) -> i32 {
      %done, %x = "async.execute"() <{operandSegmentSizes = array<i32: 0, 0>}> ({
        %table = arith.constant dense<[5, 6, 7, 8]> : T
        %found = tensor.extract %table[%i] : T
        "async.yield"(%found) : (i32) -> ()
      }) : () -> (!async.token, !async.value<i32>)
      %y = "async.await"(%x) : (!async.value<i32>) -> i32
      return %y : i32 }""")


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


def test_a_place_in_a_buffer_without_strides_is_not_taken():
    source = f"""func.func @entry(%t: H, %v: i32, %i: index, %a: T {SHUFFLED}) -> H {{
      %u = tensor.insert %v into %t[%i] : H
      %s = tensor.extract_slice %a[1] [2] [1] : T to H
      %r = tensor.insert_slice %u into %s[0] [2] [1] : H into H
      return %r : H }}"""
    verified(source, results_owned=True, allow="all")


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
