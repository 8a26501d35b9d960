"""One arena for a module's calls, for dynamic sizes, and outside loops."""

import numpy as np
import pytest
from planning import counts, draft_of, run

import insitu
from insitu.ir import run_passes
from support import PROGRAMS, bufferized, named, verified

DEALLOCATION = "ownership-based-buffer-deallocation,buffer-deallocation-simplification,canonicalize"
LEAST = {"dealloc": True, "arena": True, "objective": "allocated,traffic"}


def least_allocated(name, *shapes):
    """The counts of one run on arguments of these shapes."""
    source = insitu.parse((PROGRAMS / "wasteful" / f"{name}.mlir").read_text())
    output = insitu.parse(insitu.bufferize(source, insitu.Options(**LEAST)).text)
    arguments = [(np.arange(rows * n).reshape(rows, n) % 5).tolist() for rows, n in shapes]
    found = counts(source, output, arguments, freed=True)
    return found.allocs, found.allocated


def test_one_pool_serves_all_calls_and_their_results():
    name = "layer_function_workspace_in_one_pool"
    assert least_allocated(name, (4, 4), (4, 32), (32, 4)) == (2, 640)


def test_dynamic_buffers_get_offsets_that_are_formulas():
    shapes = (8, 4), (4, 16), (16, 8), (8, 12), (12, 6), (6, 2)
    assert least_allocated("dynamic_batch_layers_of_several_widths", *shapes) == (2, 832)


@pytest.mark.parametrize("n", [1, 2, 3, 7])
@pytest.mark.parametrize("dealloc", [False, True])
def test_such_offsets_keep_buffers_apart_at_any_size(n, dealloc):
    a, b, d = "memref<?xi8>", "memref<?xi64>", "memref<?xi16>"
    body = f"new %a : {a} new %b : {b} use %a : {a} new %d : {d} use %b : {b} use %d : {d}"
    assert run(draft_of(body), n=n, arena=True, dealloc=dealloc).allocs == 1


def test_no_allocation_stays_in_a_loop_for_a_few_bytes():
    big = "tensor<256xi32>"
    text = f"""func.func @entry(%v: i32, %j: index) -> i32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c9 = arith.constant 9 : index
      %first = tensor.from_elements %v, %v : H
      %r = scf.for %i = %c0 to %c9 step %c1 iter_args(%old = %first) -> H {{
        %x = tensor.extract %old[%c1] : H
        %wide = tensor.splat %x : {big}
        %changed = tensor.insert %v into %wide[%i] : {big}
        %y = tensor.extract %changed[%c1] : {big}
        %new = tensor.from_elements %x, %y : H
        scf.yield %new : H
      }}
      %z = tensor.extract %r[%c0] : H
      return %z : i32
    }}"""
    options = {"dealloc": True, "moves": "inplace,reuse,rotate"}
    plain, pooled = bufferized(text, **options), verified(text, arena=True, **options)
    assert plain.report.cost.allocs > 9 > pooled.report.cost.allocs
    assert pooled.report.cost.peak <= 1.02 * plain.report.cost.peak


def test_an_arena_survives_the_deallocation_of_mlir():
    big = "tensor<4096xf32>"
    text = f"""func.func @entry(%v: f32, %w: f32, %i: index) -> (f32, f32) {{
      %a = tensor.splat %v : {big}
      %b = tensor.splat %w : {big}
      %x = tensor.extract %a[%i] : {big}
      %y = tensor.extract %b[%i] : {big}
      return %x, %y : f32, f32
    }}"""
    done = bufferized(text, arena=True, results_owned=True, moves="inplace")
    assert len({view.operands[0] for view in named(done.program, "memref.view")}) == 2
    freed = run_passes(insitu.parse(done.text), DEALLOCATION)
    assert len(named(freed, "memref.alloc")) == len(named(freed, "bufferization.dealloc")) == 1
    assert not named(freed, "bufferization.clone")


def test_a_size_that_a_branch_guards_is_not_allocated_ahead():
    small = "memref<?xi8>"
    body = f"""%a = memref.alloc(%c2) : {small}
      scf.if %c {{ new %b : {small} use %b : {small} }}
      memref.copy %a, %a : {small} to {small}"""
    assert run(draft_of(body), c=False, n=1 << 40, arena=True, dealloc=True).allocated == 2
