"""What a buffer program owes its caller, each with an output that fails to give it."""

import json

import numpy as np
import pytest
from peers import needs_llvm, one_shot

import insitu
from insitu.ir import parse, read, run_passes
from insitu.verify.check import check
from insitu.verify.outcome import Counts
from support import CASES, MODELS, stem

ONE_SHOT_IS_WRONG = {
    "argument_written_in_second_block",
    "callee_returns_constant",
    "callee_returns_one_tensor_twice",
    "generic_writes_only_diagonal",
    "global_load_outlives_store",
    "map_body_reads_init",
    "vector_write_with_mask_operand",
}
ONE_SHOT_REFUSES = {"materialize_over_live_tensor", "to_tensor_without_restrict"}

T, M, STRIDED = "tensor<2xi32>", "memref<2xi32>", "memref<2xi32, strided<[?], offset: ?>>"
CONSTANTS = (
    "%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %v = arith.constant 9 : i32"
)


def function(signature, *lines, before=""):
    """Line 1 is the signature, and the others follow it one by one."""
    return parse("\n".join([f"{before} func.func @f{signature} {{ {CONSTANTS}", *lines, "}"]))


def doubling(mark=""):
    return function(f"(%t: {T} {mark}) -> {T}", f"%r = arith.addi %t, %t : {T}", f"return %r : {T}")


def add(target, type_=M):
    return f"linalg.add ins(%m, %m : {M}, {M}) outs({target} : {type_})"


ALLOC = f"%a = memref.alloc() : {M}"
DOUBLES_ASIDE = function(f"(%m: {M}) -> {M}", ALLOC, add("%a"), f"return %a : {M}")
DOUBLES_IN_PLACE = function(f"(%m: {M}) -> {M}", add("%m"), f"return %m : {M}")


def judged(source, bufferized, arguments=([1, 2],), **demands):
    outcome = check(source, bufferized, "f", arguments, **demands)
    return f"{outcome.verdict} {outcome.message}".strip()


@pytest.mark.parametrize("case", CASES, ids=stem)
def test_cases_give_the_results_that_were_worked_out_apart(case):
    known = json.loads(case.with_suffix(".json").read_text())
    results = insitu.run(case, inputs=known["args"]).results
    assert [result.tolist() for result in results] == known["results"]


@needs_llvm
@pytest.mark.parametrize("case", [c for c in CASES if c.stem not in ONE_SHOT_REFUSES], ids=stem)
def test_one_shot_gets_the_verdict_of_a_native_run(case):
    found = insitu.verify(
        case, against=one_shot(case), inputs=case.with_suffix(".json"), native=True
    )
    if case.stem in ONE_SHOT_IS_WRONG:
        assert found.verdict == "wrong"
        assert "a native run confirms it" in found.message
    else:
        assert (found.verdict, found.message) == ("right", "")


@needs_llvm
@pytest.mark.parametrize(
    "model", [m for m in MODELS if "mlp" in m.stem or "jax" in m.stem], ids=stem
)
def test_models_agree_with_native_runs(model):
    found = insitu.verify(model, against=one_shot(model), native=True, examples=1)
    assert (found.verdict, found.message) == ("right", "")


def test_an_argument_that_is_only_read_must_survive():
    assert judged(doubling(), DOUBLES_ASIDE) == "right"
    assert ":2:1: error: write to read-only storage: argument 0" in judged(
        doubling(), DOUBLES_IN_PLACE
    )


def test_a_donated_argument_need_not_survive():
    assert judged(doubling(), DOUBLES_IN_PLACE, donated=True) == "right"
    assert judged(doubling("{bufferization.writable = true}"), DOUBLES_IN_PLACE) == "right"
    kept = doubling("{bufferization.writable = false}")
    assert "writable = false" in judged(kept, DOUBLES_IN_PLACE, donated=True)


@pytest.mark.parametrize(
    ("route", "verdict"),
    [
        (f"%d = tensor.cast %t : {T} to {T}", "right"),
        (f"%d = tensor.extract_slice %t[0] [2] [1] : {T} to {T}", "right"),
        (f"%d = func.call @same(%t) : ({T}) -> {T}", "right"),
        (f"%d = scf.execute_region -> {T} {{ scf.yield %t : {T} }}", "right"),
        (f"cf.br ^next(%t : {T}) ^next(%d: {T}):", "right"),
        (f"%d = bufferization.alloc_tensor() copy(%t) : {T}", "wrong"),
    ],
)
def test_a_destination_may_be_written_through_its_views(route, verdict):
    source = function(
        f"(%t: {T}) -> {T}",
        route,
        f"%r = linalg.add ins(%t, %t : {T}, {T}) outs(%d : {T}) -> {T}",
        f"return %r : {T}",
        before=f"func.func private @same(%t: {T}) -> {T} {{ return %t : {T} }}",
    )
    assert judged(source, DOUBLES_IN_PLACE).startswith(verdict)


def test_the_callers_arrays_are_left_alone():
    given = np.array([1, 2], np.int32)
    assert judged(doubling(), DOUBLES_IN_PLACE, [given], donated=True) == "right"
    assert given.tolist() == [1, 2]


def test_an_argument_has_gaps_where_its_layout_allows():
    same = function(f"(%t: {T}) -> {T}", f"return %t : {T}")
    honest = function(f"(%m: {STRIDED}) -> {STRIDED}", f"return %m : {STRIDED}")
    hopeful = function(
        f"(%m: {STRIDED}) -> {M}", f"%r = memref.cast %m : {STRIDED} to {M}", f"return %r : {M}"
    )
    assert judged(same, honest) == "right"
    assert "a buffer with offset 3 and strides [2] is not a memref<2xi32>" in judged(same, hopeful)


def test_undefined_may_become_anything_but_not_the_reverse():
    empty = function(f"(%t: {T}) -> {T}", f"%r = tensor.empty() : {T}", f"return %r : {T}")
    fresh = function(f"(%m: {M}) -> {M}", ALLOC, f"return %a : {M}")
    assert judged(empty, DOUBLES_ASIDE) == judged(empty, fresh) == "right"
    assert "result 0 at [0] is undefined, and should be 0" in judged(doubling(), fresh, [[0, 0]])


def test_a_wrong_result_shows_the_element_the_write_and_the_input():
    source = function(
        f"(%t: {T}) -> i32",
        f"%u = tensor.insert %v into %t[%c1] : {T}",
        f"%x = tensor.extract %t[%c1] : {T}",
        "return %x : i32",
    )
    in_place = function(
        f"(%m: {M}) -> i32",
        f"memref.store %v, %m[%c1] : {M}",
        f"memref.store %v, %m[%c0] : {M}",
        f"%x = memref.load %m[%c1] : {M}",
        "return %x : i32",
    )
    error, write, read_, given = judged(source, in_place).splitlines()
    assert error.endswith(":5:1: error: result 0 is 9, and should be 2")
    assert ":2:1: note: this 'memref.store' spoiled it" in write
    assert ":4:6: note: that this 'memref.load' still had to read" in read_
    assert given.endswith('called with {"args": [[1, 2]]}')


def test_a_leak_counts_only_on_request():
    def with_spare(*ending):
        return function(
            f"(%m: {M}) -> {M}",
            f"%b = memref.alloc() : {M}",
            ALLOC,
            add("%a"),
            *ending,
            f"return %a : {M}",
        )

    assert judged(doubling(), with_spare()) == "right"
    assert ":2:6: error: leak: these 8 bytes" in judged(doubling(), with_spare(), leaks=True)
    assert judged(doubling(), with_spare(f"memref.dealloc %b : {M}"), leaks=True) == "right"
    assert "use after free" in judged(doubling(), with_spare(f"memref.dealloc %a : {M}"))
    assert "which the caller owns" in judged(doubling(), with_spare(f"memref.dealloc %m : {M}"))


def test_a_result_may_not_live_on_the_stack():
    stacked = function(
        f"(%m: {M}) -> {M}", f"%a = memref.alloca() : {M}", add("%a"), f"return %a : {M}"
    )
    assert "its stack frame ended" in judged(doubling(), stacked)


def test_bytes_are_counted_for_each_trip():
    looping = function(
        f"(%m: {M}) -> {M}",
        ALLOC,
        "affine.for %i = 0 to 3 {",
        f"%b = memref.alloc() : {M}",
        add("%b"),
        f"linalg.copy ins(%b : {M}) outs(%a : {M})",
        f"memref.copy %b, %a : {M} to {M}",
        f"memref.dealloc %b : {M} }}",
        f"return %a : {M}",
    )
    counts = check(doubling(), looping, "f", [[1, 2]]).counts
    assert counts == Counts(copied=48, allocated=32, peak=16, copies=6, allocs=4)


@pytest.mark.parametrize("native", [False, pytest.param(True, marks=needs_llvm)])
def test_results_may_come_back_in_out_parameters(native):
    source = function(
        f"(%t: {T}) -> ({T}, i32)", f"%r = arith.addi %t, %t : {T}", f"return %r, %v : {T}, i32"
    )
    signature = f"(%m: {M}, %out: {STRIDED} {{bufferize.result}}) -> i32"
    filled = function(signature, add("%out", STRIDED), "return %v : i32")
    assert judged(source, filled, native=native) == "right"
    assert "result 0 at [0] is undefined" in judged(
        source, function(signature, "return %v : i32"), native=native
    )
    assert [x.tolist() for x in insitu.run(filled, inputs=[[1, 2]]).results] == [9, [2, 4]]


@pytest.mark.parametrize("native", [False, pytest.param(True, marks=needs_llvm)])
def test_signatures_may_stay_tensors(native):
    def bridged(target):
        return function(
            f"(%t: {T}) -> {T}",
            f"%m = bufferization.to_buffer %t : {T} to {M}",
            ALLOC,
            add(target),
            f"%r = bufferization.to_tensor {target} : {M} to {T}",
            f"return %r : {T}",
        )

    assert judged(doubling(), bridged("%a"), native=native) == "right"
    assert "write to read-only storage: argument 0" in judged(
        doubling(), bridged("%m"), native=native
    )


@pytest.mark.parametrize(
    "name", ["call_with_tensor_argument", "same_tensor_passed_twice", "loop_swaps_two_tensors"]
)
def test_one_shot_passes_without_function_boundaries(name):
    (case,) = (case for case in CASES if case.stem == name)
    output = run_passes(read(str(case)), "one-shot-bufferize{allow-return-allocs-from-loops}")
    assert insitu.verify(case, against=output, examples=10).verdict == "right"


def test_the_signature_must_correspond():
    assert "no longer matches" in judged(doubling(), function(f"(%m: {M})", "return"))
    assert "@f is gone" in judged(doubling(), parse("module {}"))


def test_effects_count_as_well_as_results():
    glob = f'memref.global "private" @g : {M} = dense<0>'
    effects = {
        "argument 0": f"memref.store %v, %m[%c0] : {M}",
        "global @g": f"%g = memref.get_global @g : {M}  memref.store %v, %g[%c0] : {M}",
        "printed value 0": "vector.print %v : i32",
    }
    nothing = function(f"(%m: {M})", "return", before=glob)
    for name, effect in effects.items():
        acting = function(f"(%m: {M})", effect, "return", before=glob)
        assert judged(acting, acting) == "right"
        assert f"error: {name}" in judged(acting, nothing)
        assert f"error: {name}" in judged(nothing, acting)


def test_an_input_on_which_the_source_faults_proves_nothing():
    source = function(
        f"(%t: {T}, %i: index) -> i32", f"%x = tensor.extract %t[%i] : {T}", "return %x : i32"
    )
    assert judged(source, source, [[1, 2], 2]).startswith("discarded")


def test_an_output_that_never_ends_is_not_right():
    forever = function(f"(%m: {M}) -> {M}", "cf.br ^again", "^again: cf.br ^again")
    assert judged(doubling(), forever).startswith("undecided")
