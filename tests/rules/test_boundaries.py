"""What a function promises of its arguments and results."""

import pytest

import insitu
from support import PROGRAMS, bufferized, refusal, verified

PAIRINGS = ["tf.aliasing_output = {} : i32", "iree.abi.output = {} : index"]


def entry_of(done):
    return next(op for op in done.program.module.body.ops if op.name == "func.func")


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_a_result_is_built_in_the_argument_that_it_is_paired_with(pairing):
    done = verified(f"""func.func @entry(%a: T, %b: T {{{pairing.format(0)}}}) -> T {{
      %r = arith.addi %a, %a : T
      return %r : T }}""")
    assert "return %arg1" in done.text and done.report.cost == type(done.report.cost)(work=4)


def test_two_paired_arguments_can_be_swapped():
    first, second = (PAIRINGS[0].format(position) for position in (0, 1))
    done = verified(f"""func.func @entry(%a: T {{{first}}}, %b: T {{{second}}}) -> (T, T) {{
      return %b, %a : T, T }}""")
    assert "return %arg0, %arg1" in done.text and done.report.cost.copied == 48


@pytest.mark.parametrize("name", ["adam", "decode_flat", "generate", "train"])
def test_jax_gets_its_state_back_in_the_buffers_that_it_gave(name):
    function = entry_of(insitu.bufferize(PROGRAMS / "jax" / f"{name}_tiny.mlir"))
    marks = zip(function.body.arguments, function.get("arg_attrs"), strict=True)
    paired = {mark["iree.abi.output"]: argument for argument, mark in marks if mark}
    returned = function.body.terminator.operands
    assert paired and all(returned[position] is argument for position, argument in paired.items())


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ("tf.aliasing_output = 2", "names no result"),
        ("tf.aliasing_output = 1", "names a i32, not a tensor<4xi32>"),
        ("tf.aliasing_output = 0, bufferization.writable = false", "contradicts"),
    ],
)
def test_a_pairing_that_cannot_be_kept_is_refused(marks, cause):
    text = f"func.func @entry(%a: T {{{marks}}}, %v: i32) -> (T, i32) {{ return %a, %v : T, i32 }}"
    assert cause in refusal(text)


@pytest.mark.parametrize(("mark", "copied"), [("", 16), ("{bufferization.writable = true}", 0)])
def test_keep_arguments_spares_a_destination_that_is_not_donated(mark, copied):
    text = f"""func.func @entry(%t: T {mark}, %v: i32, %i: index) -> T {{
      %u = tensor.insert %v into %t[%i] : T
      return %u : T }}"""
    assert verified(text, keep_arguments=True).report.cost.copied == copied
    assert bufferized(text).report.cost.copied == 0


def test_each_owned_result_is_an_allocation_of_its_own():
    text = """func.func @entry(%t: T) -> (T, T, T, T, H, H) {
      %c = arith.constant dense<[1, 2, 3, 4]> : T
      %a = arith.addi %t, %t : T
      %b = arith.muli %t, %t : T
      %low = tensor.extract_slice %b[0] [2] [1] : T to H
      %high = tensor.extract_slice %b[2] [2] [1] : T to H
      return %c, %t, %a, %a, %low, %high : T, T, T, T, H, H }"""
    done = verified(text, results_owned=True)
    assert (done.report.cost.copied, done.report.cost.allocs) == (56, 6)
    assert bufferized(text).report.cost.copied == 0


@pytest.mark.parametrize("mark", PAIRINGS)
def test_an_owned_result_is_not_said_to_be_in_its_argument(mark):
    text = f"func.func @entry(%t: T {{{mark.format(0)}}}) -> T {{ return %t : T }}"
    assert mark.format(0) in verified(text).text
    assert mark.format(0) not in verified(text, results_owned=True).text


def test_a_callee_does_not_return_its_result_in_an_argument_that_nobody_donated():
    done = verified("""func.func @twice(%a: T {iree.abi.output = 0 : index}) -> T {
      %r = arith.addi %a, %a : T
      return %r : T }
    func.func @entry(%a: T) -> T { %r = call @twice(%a) : (T) -> T  return %r : T }""")
    assert done.report.cost.copied == 16


def test_out_parameters_take_paired_results_too():
    first, second = (PAIRINGS[0].format(position) for position in (0, 1))
    text = f"""func.func @entry(%a: T {{{first}}}, %b: T {{{second}}}) -> (T, T, T) {{
      return %b, %a, %a : T, T, T }}"""
    verified(text, strategy="top-down", results_to_out_params=True)


def test_a_donated_destination_keeps_what_a_branch_put_in_it():
    verified("""func.func @entry(%a: T, %d: T {bufferization.writable = true}, %p: i1, %i: index) -> i32 {
      scf.if %p { %m = bufferization.materialize_in_destination %a in %d : (T, T) -> T }
      %y = arith.muli %a, %a : T
      %z = tensor.extract %y[%i] : T
      return %z : i32 }""")
