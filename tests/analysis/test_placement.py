"""Reuse, hoisting, rotation and arenas."""

import pytest
from planning import draft_of, planned, run, schedule_of

from insitu.analysis.memory import Policy, plan_memory
from insitu.analysis.memory.pools import Reach, with_arenas
from insitu.rewrite.memory import apply_schedule
from insitu.rules.options import Options
from support import named

CHAIN = "new %a new %b step %a %b new %d step %b %d new %e step %d %e use %e"
TEMPORARY = "new %a use %a"
STENCIL = """
  new %first
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> B {
    new %next
    step %old %next
    scf.yield %next : B
  }
  use %last
"""


def in_loop(body, stop="%n"):
    return f"scf.for %i = %c0 to {stop} step %c1 {{ {body} }}"


def test_a_chain_needs_two_buffers():
    assert run(draft_of(CHAIN)).allocated == 32
    assert run(draft_of(CHAIN), moves="inplace").allocated == 64


def test_the_programs_own_allocations_stay_as_they_are():
    draft = draft_of(CHAIN)
    assert apply_schedule(draft, plan_memory(draft, [], Options())) is draft
    assert with_arenas(draft, [], Options(arena=True), Policy(), {}, Reach.MODULE).program is draft


def test_a_view_keeps_its_buffer_from_being_reused():
    body = """new %a
      %v = memref.subview %a[1] [2] [1] : B to memref<2xi32,strided<[1],offset:1>>
      new %b use %b use %v : memref<2xi32,strided<[1],offset:1>>"""
    assert run(draft_of(body)).allocs == 2


def test_a_slot_grows_to_its_largest_tenant_of_any_element_type():
    body = "new %a use %a new %b : memref<5xi64> use %b : memref<5xi64> new %d use %d"
    counts = run(draft_of(body))
    assert (counts.allocs, counts.allocated) == (1, 40)


def test_memory_spaces_share_nothing():
    body = "new %a use %a new %b : memref<4xi32,3> use %b : memref<4xi32,3>"
    for options in ({}, {"arena": True}):
        assert len(named(planned(draft_of(body), **options), "memref.alloc")) == 2


def test_dynamic_buffers_share_when_their_sizes_are_equal():
    pair = "new %a : memref<?xi32> use %a : memref<?xi32>"
    assert run(draft_of(f"{pair} {pair.replace('%a', '%b')}")).allocs == 1


def test_a_result_is_never_part_of_a_larger_allocation():
    body = "new %a : memref<9xi32> use %a : memref<9xi32> new %b return %b : B"
    for options in ({}, {"arena": True}):
        program = planned(draft_of(body, "B"), **options)
        (returned,) = named(program, "func.return")[0].operands
        assert returned in [op.result for op in named(program, "memref.alloc")]


def test_reuse_gives_way_to_the_peak_when_buffers_are_freed():
    large = "new %b : memref<8xi32> new %d : memref<8xi32> use %b : memref<8xi32> use %d : memref<8xi32>"
    draft = draft_of(f"new %a : memref<4xi32,3> use %a : memref<4xi32,3> {large} new %e : memref<4xi32,3> use %e : memref<4xi32,3>")  # fmt: skip
    assert run(draft, dealloc=True).peak == 64
    assert run(draft, dealloc=True, objective="allocated").allocated == 80


@pytest.mark.parametrize("n", [0, 1, 3])
def test_a_temporary_leaves_its_loops(n):
    nest = in_loop(in_loop(TEMPORARY).replace("%i", "%j"))
    assert run(draft_of(nest), n=n).allocs == 1


def test_a_temporary_leaves_a_while_loop():
    body = f"""scf.while (%i = %c0) : (index) -> index {{
        %more = arith.cmpi ult, %i, %n : index
        scf.condition(%more) %i : index
      }} do {{ ^body(%j: index):
        {TEMPORARY}
        %k = arith.addi %j, %c1 : index
        scf.yield %k : index
      }}"""
    assert run(draft_of(body), dealloc=True).allocs == 1


def test_a_size_from_outside_the_loop_lets_a_buffer_leave_it():
    assert run(draft_of(in_loop("new %a : memref<?xi32> use %a : memref<?xi32>"))).allocs == 1


def test_a_size_that_grows_leaves_its_loop_at_its_largest():
    body = """%size = arith.addi %i, %c1 : index
      %a = memref.alloc(%size) : memref<?xi32>
      linalg.fill ins(%seven : i32) outs(%a : memref<?xi32>)
      use %a : memref<?xi32>"""
    assert run(draft_of(in_loop(body)), dealloc=True).allocated == 12


@pytest.mark.parametrize("options", [{}, {"dealloc": True, "arena": True}])
def test_each_parallel_iteration_keeps_its_own_buffer(options):
    body = "scf.forall (%i) in (4) { new %a new %b step %a %b }"
    assert run(draft_of(body), **options).allocs == 8


@pytest.mark.parametrize("n", [0, 1, 4, 5])
@pytest.mark.parametrize("dealloc", [False, True])
def test_a_stencil_takes_turns_with_two_buffers(n, dealloc):
    assert run(draft_of(STENCIL), n=n, dealloc=dealloc).allocs == 2


def test_rotation_is_a_move_that_can_be_switched_off():
    assert run(draft_of(STENCIL), n=5, moves="reuse").allocs == 6


@pytest.mark.parametrize("n", range(5))
def test_two_steps_of_history_make_a_ring_of_three(n):
    body = """new %a new %b
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%older = %a, %old = %b) -> (B, B) {
        new %next
        linalg.add ins(%older, %old : B, B) outs(%next : B)
        scf.yield %old, %next : B, B
      }
      use %r#0 return %r#1 : B"""
    assert run(draft_of(body, "B"), n=n, dealloc=True).allocs == 3


def test_an_arena_holds_all_temporaries_at_aligned_offsets():
    draft = draft_of(
        CHAIN + " %f = memref.alloc() {alignment = 64} : B step %e %f use %f new %r return %r : B",
        "B",
    )
    assert run(draft, arena=True, dealloc=True).allocs == 2
    *temporaries, _ = schedule_of(draft, arena=True).buffers
    assert {buffer.offset for buffer in temporaries} == {0, 64}
    assert len({buffer.allocation for buffer in temporaries}) == 1


def test_a_lone_dynamic_buffer_stays_out_of_the_arena():
    draft = draft_of(f"new %z : memref<?xi32> {CHAIN} use %z : memref<?xi32>")
    counts = run(draft, arena=True, dealloc=True)
    assert (counts.allocs, counts.allocated) == (2, 12 + 32)


def test_the_schedule_gives_each_buffers_size_and_lifetime():
    first, second, third, _ = schedule_of(draft_of(CHAIN)).buffers
    assert (first.function, first.size) == ("entry", 16)
    assert first.first_step < second.first_step <= first.last_step < third.first_step
    assert first.allocation == third.allocation != second.allocation
