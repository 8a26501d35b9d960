"""The moves together: chains, early offsets, views for copies, partial copies and globals."""

import pytest

import insitu
from insitu.rules.options import MOVES
from support import PROGRAMS, bufferized, program, verified

WASTEFUL = PROGRAMS / "wasteful"
W = "tensor<32xi32>"


def without(move):
    return [other for other in MOVES if other != move]


@pytest.mark.parametrize(
    ("name", "options", "copied", "allocated"),
    [
        ("concat_of_dynamic_results", {"assume_size": 16}, 0, 256),
        ("decode_step_keeps_cache_in_a_global", {}, 0, 64),
        ("insert_leaves_few_elements", {}, 4096, 4096),
        ("layer_result_in_callers_buffer", {"results_to_out_params": True}, 0, 256),
        ("offset_computed_after_producer", {}, 0, 0),
        ("products_plus_input_then_concat", {}, 0, 128),
        ("update_outlives_clearing_of_input", {}, 80, 64),
        ("guarded_store_as_select", {"allow": "guard"}, 0, 0),
    ],
)
def test_a_program_moves_no_more_than_a_person_would(name, options, copied, allocated):
    report = verified(WASTEFUL / f"{name}.mlir", **options).report
    assert (report.cost.copied, report.cost.allocated) == (copied, allocated)
    assert report.status == "optimal"


def test_a_decoder_writes_only_the_new_rows_of_its_cache():
    done = verified(PROGRAMS / "jax" / "generate_tiny.mlir")
    assert done.report.cost.copied == 192 and done.report.moves_chosen["elide"]


def test_a_division_that_may_fail_is_not_run_early():
    text = """func.func @entry(%t: T, %x: H, %n: index, %k: index) -> T {
      %y = arith.addi %x, %x : H
      %i = arith.remui %n, DIVISOR : index
      %u = tensor.insert_slice %y into %t[%i] [2] [1] : H into T
      return %u : T }"""
    by_constant = text.replace("%i =", "%c3 = arith.constant 3 : index %i =")
    assert verified(by_constant.replace("DIVISOR", "%c3")).report.cost.copied == 0
    assert bufferized(text.replace("DIVISOR", "%k")).report.cost.copied == 8


def test_two_reads_of_one_element_are_one_offset():
    text = """func.func @entry(%t: T, %at: tensor<index>) -> T {
      %i = tensor.extract %at[] : tensor<index>
      %s = tensor.extract_slice %t[%i] [2] [1] : T to H
      %y = linalg.add ins(%s, %s : H, H) outs(%s : H) -> H
      %j = tensor.extract %at[] : tensor<index>
      %u = tensor.insert_slice %y into %t[%j] [2] [1] : H into T
      return %u : T }"""
    assert verified(text, moves="inplace").report.cost.copied == 0


COPIES = {
    "copy": ("T", "linalg.copy ins(%x : T) outs(%e : T) -> T"),
    "broadcast": ("tensor<1x4xi32>", "linalg.broadcast ins(%x : T) outs(%e : R) dimensions = [0]"),
}


@pytest.mark.parametrize(("type_", "op"), COPIES.values(), ids=COPIES)
def test_an_op_that_only_copies_is_a_view_that_leaves_an_argument_alone(type_, op):
    text = f"""func.func @entry(%x: T) -> R {{
      %e = tensor.empty() : R
      %c = {op}
      %r = arith.addi %c, %c : R
      return %r : R }}""".replace("R", type_)
    done = verified(text)
    assert op.split()[0] not in done.text and done.report.cost.allocated == 16
    assert done.report.cost.traffic == 0
    assert op.split()[0] in verified(text, moves=without("elide")).text
    assert verified(text, donate_arguments=True).report.cost.allocated == 0


def test_a_public_function_still_returns_a_copy_that_it_spells_out():
    text = """func.func @entry(%x: T) -> T {
      %e = tensor.empty() : T
      %c = linalg.copy ins(%x : T) outs(%e : T) -> T
      return %c : T }"""
    assert verified(text).report.cost.copied == 16


def test_what_nobody_reads_is_not_copied():
    text = f"""func.func @entry(%t: {W}, %v: i32, %i: index) -> ({W}, T) {{
      %u = tensor.insert %v into %t[%i] : {W}
      %s = tensor.extract_slice %u[8] [4] [1] : {W} to T
      return %t, %s : {W}, T }}"""
    assert verified(text).report.cost.copied == 16
    assert verified(text, moves=without("disjoint")).report.cost.copied == 128


def test_what_later_inserts_overwrite_is_not_copied():
    part = "tensor<12xi32>"
    text = f"""func.func @entry(%t: {W}, %p: {part}) -> ({W}, {W}) {{
      %u = tensor.insert_slice %p into %t[2] [12] [1] : {part} into {W}
      %w = tensor.insert_slice %p into %u[16] [12] [1] : {part} into {W}
      return %t, %w : {W}, {W} }}"""
    done = verified(text)
    assert (done.report.cost.copied, done.report.cost.copies) == (128, 5)
    assert done.text.count("memref.copy") == 5
    fewest = verified(text, objective="copies").report
    assert (fewest.cost.copies, fewest.lower_bound["copies"]) == (3, 3)


def test_a_concat_does_not_extend_another_where_that_raises_the_peak():
    whole, prefix = "tensor<68xi32>", "tensor<64xi32>"
    text = f"""func.func @entry(%a: {W}, %b: {W}, %c: T, %i: index) -> ({whole}, i32) {{
      %p = tensor.concat dim(0) %a, %b : ({W}, {W}) -> {prefix}
      %x = tensor.extract %p[%i] : {prefix}
      %t = tensor.splat %x : tensor<128xi32>
      %y = tensor.extract %t[%i] : tensor<128xi32>
      %q = tensor.concat dim(0) %a, %b, %c : ({W}, {W}, T) -> {whole}
      return %q, %y : {whole}, i32 }}"""
    assert verified(text).report.cost.copied == 272
    lowest = verified(text, dealloc=True, objective="peak").report
    assert (lowest.cost.peak, lowest.status) == (512, "optimal")


def test_a_fill_is_credited_only_once():
    text = """func.func @entry(%t: T, %v: i32, %i: index) -> (T, i32) {
      %z = tensor.splat %v : H
      %x = tensor.extract %t[%i] : T
      %u = tensor.insert_slice %z into %t[0] [2] [1] : H into T
      %w = tensor.insert_slice %z into %u[2] [2] [1] : H into T
      return %w, %x : T, i32 }"""
    done = verified(text)
    assert (done.report.cost.refilled, done.text.count("linalg.fill")) == (8, 2)


GLOBAL = "ml_program.global private mutable @g(dense<1> : T) : T\n"
STEP = """%old = ml_program.global_load @g : T
  %new = tensor.insert %v into %old[%i] : T
  BETWEEN
  ml_program.global_store @g = %new : T"""


@pytest.mark.parametrize(
    ("between", "after", "copied"),
    [
        ("", "%r = arith.addi %new, %new : T", 0),
        ("", "%r = tensor.insert %v into %new[%j] : T", 16),
        ("", "%r = ml_program.global_load @g : T", 16),
        ("%seen = ml_program.global_load @g : T", "%r = arith.addi %seen, %new : T", 32),
    ],
    ids=["read", "updated", "returned", "loaded meanwhile"],
)
def test_a_global_is_updated_where_it_lies_unless_that_shows(between, after, copied):
    head = "func.func @entry(%v: i32, %i: index, %j: index) -> T"
    text = f"{GLOBAL}{head} {{ {STEP.replace('BETWEEN', between)}\n{after}\nreturn %r : T }}"
    found = verified(text).report.cost.copied
    assert found == copied or (between and found > copied)


def test_a_private_function_takes_an_out_parameter_of_dynamic_size():
    text = """func.func private @twice(%x: D) -> D { %r = arith.addi %x, %x : D  return %r : D }
    func.func @entry(%x: D) -> D {
      %a = call @twice(%x) : (D) -> D
      %j = tensor.concat dim(0) %a, %x : (D, D) -> D
      return %j : D }""".replace("D", "tensor<?xi32>")
    done = verified(text, results_to_out_params=True, assume_size=4)
    assert (done.report.cost.copied, done.report.cost.allocs) == (16, 1)


def test_a_cap_that_drops_a_place_withholds_the_proof():
    count, big = 140, "tensor<280xi32>"
    made = [f"%p{k} = arith.addi %x, %x : H" for k in range(count)]
    insert = f"%t{{}} = tensor.insert_slice %p{{}} into %t{{}}[{{}}] [2] [1] : H into {big}"
    made += [insert.format(k + 1, k, k, 2 * k) for k in range(count)]
    text = f"func.func @entry(%t0: {big}, %x: H) -> {big} {{ {' '.join(made)} return %t{count} : {big} }}"
    report = insitu.bufferize(program(text)).report
    assert report.lower_bound["traffic"] == 0
    assert (report.status == "optimal") == (report.cost.traffic == 0)


def test_a_pad_waits_for_the_tensor_that_it_is_inserted_into():
    text = f"""func.func @entry(%x: H, %v: i32, %i: index) -> {W} {{
      %p = tensor.pad %x low[1] high[1] {{ ^bb0(%j: index): tensor.yield %v : i32 }} : H to T
      %t = tensor.splat %v : {W}
      %u = tensor.insert_slice %p into %t[%i] [4] [1] : T into {W}
      return %u : {W} }}"""
    cost = verified(text).report.cost
    assert (cost.copied, cost.allocated) == (8, 128)


def test_an_operand_of_a_call_that_is_refilled_is_not_held_until_the_call():
    text = f"""func.func private @read(%t: {W}, %i: index) -> i32 {{
      %x = tensor.extract %t[%i] : {W}
      return %x : i32 }}
    func.func @entry(%v: i32, %i: index) -> (i32, i32) {{
      %t = tensor.splat %v : {W}
      %x = tensor.extract %t[%i] : {W}
      %s = tensor.splat %x : {W}
      %y = tensor.extract %s[%i] : {W}
      %z = call @read(%t, %i) : ({W}, index) -> i32
      return %y, %z : i32, i32 }}"""
    lowest = verified(text, dealloc=True, objective="peak").report
    assert (lowest.cost.peak, lowest.status) == (128, "optimal")
