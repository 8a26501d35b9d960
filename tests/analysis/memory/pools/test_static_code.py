"""Under `--static` one workspace serves callees, loops, branches and threads."""

import pytest
from planning import counts, draft_of, planned

import insitu
from insitu.ir.workspace import workspace_bytes, workspaces
from support import bufferized, named, program, refusal, verified

REVERSED = """func.func private @reversed(%a: T) -> T {
  %c3 = arith.constant 3 : index
  %r = tensor.generate { ^bb0(%k: index):
    %j = arith.subi %c3, %k : index
    %x = tensor.extract %a[%j] : T
    tensor.yield %x : i32
  } : T
  return %r : T
}
func.func private @twice(%a: T) -> T {
  %b = call @reversed(%a) : (T) -> T
  %c = call @reversed(%b) : (T) -> T
  return %c : T
}"""
CHAIN = f"""{REVERSED}
func.func @entry(%a: T) -> T {{
  %b = call @twice(%a) : (T) -> T
  %c = call @twice(%b) : (T) -> T
  return %c : T
}}"""


def entry(output):
    return next(op for op in named(output, "func.func") if op.get("sym_name") == "entry")


def workspace_of(body, functions="", arguments=(True, 3), **options):
    """Its bytes, for a draft that static code must compute the same as."""
    draft = draft_of(body, functions=functions)
    output = planned(draft, static=True, **options)
    assert counts(draft, output, [[1, 2, 3, 4], *arguments]).allocs == 0
    assert not named(output, "memref.dealloc")
    return workspace_bytes(entry(output))


def test_calls_share_a_frame_and_the_report_gives_the_exact_size():
    done = verified(CHAIN, static=True)
    assert workspace_bytes(entry(done.program)) == done.report.cost.peak == 64 + 16
    assert (done.report.cost.allocs, done.report.cost.copied) == (0, 0)
    assert insitu.prove(program(CHAIN), insitu.Options(static=True)).verdict == "proved"


def test_the_limit_holds_for_the_workspace_with_its_padding():
    assert bufferized(CHAIN, static=True, memory_limit=80).report.cost.peak == 80
    message = refusal(CHAIN, static=True, memory_limit=79)
    assert (
        "this buffer of 16 bytes is live at the peak" in message
        and "48 bytes are padding" in message
    )
    assert (
        bufferized(CHAIN, static=True, memory_limit=32, buffer_alignment=0).report.cost.peak == 32
    )


def test_a_cache_is_updated_in_place_through_a_callee():
    text = """func.func private @put(%cache: T, %v: i32) -> T {
      %c1 = arith.constant 1 : index
      %r = tensor.insert %v into %cache[%c1] : T
      return %r : T
    }
    func.func @entry(%cache: T {tf.aliasing_output = 0 : i32}, %v: i32) -> T {
      %r = call @put(%cache, %v) : (T, i32) -> T
      return %r : T
    }"""
    done = verified(text, static=True)
    assert done.report.cost.copied == 0
    assert len(entry(done.program).body.arguments) == 2  # no out-parameter and no workspace


def test_each_memory_space_has_its_workspace():
    draft = draft_of("new %a : memref<9xi32,3> new %b use %a : memref<9xi32,3> use %b")
    function = entry(planned(draft, static=True))
    types = [str(function.body.arguments[at].type) for at in workspaces(function)]
    assert types == ["memref<16xi8>", "memref<36xi8, 3 : i64>"]


def test_what_a_loop_reads_lasts_to_its_end():
    assert workspace_of("new %a scf.for %i = %c0 to %n step %c1 { use %a new %b use %b }") == 32


@pytest.mark.parametrize("taken", [False, True])
def test_the_arms_of_a_branch_make_their_result_in_one_place(taken):
    body = """%r = scf.if %c -> B { new %a scf.yield %a : B } else { new %b scf.yield %b : B }
      use %r"""
    assert workspace_of(body, arguments=(taken, 0)) == 16


@pytest.mark.parametrize("trips", range(6))
def test_a_loop_may_keep_a_buffer_for_any_number_of_trips(trips):
    body = """new %first
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%best = %first) -> B {
        new %next step %best %next use %best
        %rest = arith.remui %i, %c3 : index
        %better = arith.cmpi eq, %rest, %c0 : index
        %kept = arith.select %better, %next, %best : B
        scf.yield %kept : B
      }
      use %r"""
    assert workspace_of(body, arguments=(True, trips)) == 48


def test_each_thread_has_its_own_part():
    body = "scf.parallel (%i, %j) = (%c1, %c0) to (%c5, %c3) step (%c2, %c1) { new %a }"
    assert workspace_of(body) == 2 * 3 * 16


def test_threads_do_not_race_in_a_callee():
    text = f"""{REVERSED}
    func.func @entry(%a: tensor<12xi32>) -> tensor<12xi32> {{
      %e = tensor.empty() : tensor<12xi32>
      %r = scf.forall (%i) = (0) to (12) step (4) shared_outs(%o = %e) -> tensor<12xi32> {{
        %s = tensor.extract_slice %a[%i] [4] [1] : tensor<12xi32> to T
        %t = func.call @twice(%s) : (T) -> T
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %t into %o[%i] [4] [1] : T into tensor<12xi32>
        }}
      }}
      return %r : tensor<12xi32>
    }}"""
    assert verified(text, static=True, buffer_alignment=0).report.cost.peak == 3 * 16


def test_the_programs_own_buffer_moves_in_and_loses_its_free():
    text = """func.func @entry(%v: i32) -> i32 {
      %m = memref.alloc() : memref<i32>
      memref.store %v, %m[] : memref<i32>
      %x = memref.load %m[] : memref<i32>
      memref.dealloc %m : memref<i32>
      return %x : i32
    }"""
    done = verified(text, static=True)
    assert done.report.cost.peak == 4 and "alloc" not in done.text


def test_a_lent_buffer_of_the_programs_lasts_until_it_was_freed():
    text = """func.func private @start(memref<4xi32>)
    func.func @entry(%v: i32, %i: index) -> i32 {
      %m = memref.alloc() : memref<4xi32>
      call @start(%m) : (memref<4xi32>) -> ()
      %t = tensor.splat %v : T
      %u = tensor.insert %v into %t[%i] : T
      %x = tensor.extract %u[%i] : T
      memref.dealloc %m : memref<4xi32>
      return %x : i32
    }"""
    done = bufferized(text, static=True, buffer_alignment=0, moves="inplace")
    assert done.report.cost.peak == 32 and "dealloc" not in done.text


def test_the_report_and_the_explanation_name_the_buffers():
    found = insitu.explain(program(CHAIN), insitu.Options(static=True))
    assert [buffer.bytes for buffer in found.peak.live] == [16, 16]
    buffers = bufferized(CHAIN, static=True).report.buffers
    assert sorted((each.function, each.size) for each in buffers) == [("entry", 16), ("twice", 16)]
