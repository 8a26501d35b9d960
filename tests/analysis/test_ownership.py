"""`--dealloc`: who frees what, and when a flag is needed."""

import pytest
from planning import draft_of, leaked, planned, run

from insitu.analysis.memory import plan_memory
from insitu.ir import write
from insitu.rewrite.memory import apply_schedule
from insitu.rules.options import Options
from support import named

FREE = {"dealloc": True, "moves": "inplace"}
EITHER = """%r = scf.if %c -> B { new %a scf.yield %a : B } else { scf.yield %out : B }"""


def guarded_frees(program):
    ifs = named(program, "scf.if")
    return sum(op.body.ops[-2].name == "memref.dealloc" for op in ifs if not op.regions[1])


def test_a_buffer_is_freed_right_after_its_last_use():
    assert run(draft_of("new %a use %a new %b use %b"), **FREE).peak == 16


def test_results_and_arguments_are_the_callers():
    draft = draft_of("new %a return %a, %out, %a : B, B, B", "B, B, B")
    assert not named(planned(draft, **FREE), "memref.dealloc")


@pytest.mark.parametrize("c", [False, True])
def test_no_flag_where_both_arms_give_a_buffer_up(c):
    draft = draft_of("""new %b
      %r = scf.if %c -> B { new %a scf.yield %a : B } else { scf.yield %b : B } use %r""")
    assert run(draft, c=c, **FREE).peak == 16
    assert guarded_frees(planned(draft, **FREE)) == 0


@pytest.mark.parametrize("c", [False, True])
def test_a_flag_where_only_one_arm_allocates(c):
    draft = draft_of(f"{EITHER} use %r")
    assert run(draft, c=c, **FREE).allocs == c
    assert guarded_frees(planned(draft, **FREE)) == 1


@pytest.mark.parametrize("c", [False, True])
def test_the_buffer_that_a_select_does_not_return_is_freed(c):
    draft = draft_of("new %a new %b %r = arith.select %c, %a, %b : B return %r : B", "B")
    assert run(draft, c=c, **FREE).allocs == 2


@pytest.mark.parametrize("n", [0, 1, 4])
def test_a_loop_frees_what_the_trip_before_made(n):
    body = """%r = scf.for %i = %c0 to %n step %c1 iter_args(%old = %out) -> B {
        new %next step %old %next scf.yield %next : B
      } use %r"""
    assert run(draft_of(body), n=n, **FREE).peak == 16 * min(n, 2)


@pytest.mark.parametrize("c", [False, True])
def test_a_buffer_is_freed_on_the_edge_that_no_longer_needs_it(c):
    body = """new %a cf.cond_br %c, ^reads, ^join
      ^reads: use %a cf.br ^join
      ^join: new %b use %b"""
    assert run(draft_of(body), c=c, **FREE).peak == 16


@pytest.mark.parametrize("c", [False, True])
@pytest.mark.parametrize("visibility", ["private", "public"])
def test_a_callee_says_whether_its_result_is_new(c, visibility):
    callee = f"func.func {visibility} @f(%out: B, %c: i1) -> B {{ {EITHER} return %r : B }}"
    draft = draft_of("%r = call @f(%out, %c) : (B, i1) -> B use %r", functions=callee)
    assert run(draft, c=c, **FREE).allocs == c
    types = {op.get("sym_name"): op.get("function_type") for op in named(planned(draft, **FREE), "func.func")}  # fmt: skip
    assert len(types["f"].results) == (1 if visibility == "public" else 2)


def test_what_the_program_frees_or_marks_is_left_to_it():
    draft = draft_of("""new %a memref.dealloc %a : B
      %b = memref.alloc() {bufferization.manual_deallocation} : B""")
    assert apply_schedule(draft, plan_memory(draft, [], Options(dealloc=True))) is draft


def test_the_programs_own_forgotten_buffers_are_freed():
    draft = draft_of("new %a use %a")
    program = apply_schedule(draft, plan_memory(draft, [], Options(dealloc=True)))
    arguments = [[0] * 4, True, 1]
    assert (leaked(draft, arguments), leaked(program, arguments)) == (1, 0)


def test_an_unknown_op_keeps_only_the_buffers_that_it_sees():
    draft = draft_of('new %a new %b "other.keep"(%a) : (B) -> () use %b')
    program = apply_schedule(draft, plan_memory(draft, [], Options(dealloc=True)))
    (free,) = named(program, "memref.dealloc")
    assert free.operands[0] is named(program, "memref.alloc")[1].result, write(program)


def test_an_external_function_borrows_its_arguments_and_keeps_its_results():
    body = "new %a %r = call @external(%a) : (B) -> B use %r"
    draft = draft_of(body, functions="func.func private @external(B) -> B")
    program = planned(draft, dealloc=True)
    (free,), (alloc,) = named(program, "memref.dealloc"), named(program, "memref.alloc")
    names = [op.name for op in program.module.walk()]
    assert free.operands[0] is alloc.result
    assert names.index("memref.load") < names.index("memref.dealloc")
