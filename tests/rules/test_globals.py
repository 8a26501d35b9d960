"""Code that insitu cannot see may store to a global: by its name, or by calling back."""

import pytest
from properties.plans import graph_of

import insitu
from support import program, results, verified

STORES = """func.func @bump(%v: i32) {
  %t = tensor.splat %v : T
  ml_program.global_store @g = %t : T
  return }"""
READS = """ml_program.global VISIBILITY mutable @g(dense<1> : T) : T
func.func private @outside(T {bufferization.access = "read"}, i32)
func.func @entry(%v: i32, %i: index) -> i32 {
  %old = ml_program.global_load @g : T
  %other = tensor.splat %v : T
  BETWEEN
  %r = tensor.extract %old[%i] : T
  return %r : i32 }
"""
UNSEEN = {
    "a call": "func.call @outside(%other, %v) : (T, i32) -> ()",
    "a call that is lent the global": "func.call @outside(%old, %v) : (T, i32) -> ()",
    "an op without tensors": '"my.op"(%v) : (i32) -> ()',
    "an op on the global": '"my.op"(%old) : (T) -> ()',
}


def reading(between, visibility="private", rest=STORES):
    return program(READS.replace("BETWEEN", between).replace("VISIBILITY", visibility) + rest)


def test_a_loaded_tensor_outlives_an_external_function_that_calls_back():
    text = insitu.bufferize(reading(UNSEEN["a call"])).text
    declaration = next(line for line in text.splitlines() if "private @outside" in line)
    definition = """func.func private @outside(%m: memref<4xi32>, %v: i32) {
      func.call @bump(%v) : (i32) -> ()
      return }"""
    assert results(insitu.parse(text.replace(declaration, definition)), [7, 0]) == [1]


@pytest.mark.parametrize("between", UNSEEN)
@pytest.mark.parametrize(("visibility", "rest"), [("private", STORES), ("public", "")])
def test_a_loaded_tensor_is_proved_to_outlive_unseen_code(between, visibility, rest):
    options = insitu.Options(allow_unknown_ops=between == "an op on the global")
    proof = insitu.prove(reading(UNSEEN[between], visibility, rest), options, search=False)
    assert proof.verdict == "proved", proof.message


@pytest.mark.parametrize(
    ("between", "visibility"),
    [(UNSEEN["a call that is lent the global"], "private"), ("", "public")],
)
def test_a_global_that_nothing_can_store_to_meanwhile_is_not_copied(between, visibility):
    assert insitu.bufferize(reading(between, visibility, "")).report.cost.copied == 0


def test_a_global_is_not_updated_in_place_before_unseen_code():
    update = """%new = tensor.insert %v into %old[%i] : T
    "my.op"() : () -> ()
    ml_program.global_store @g = %new : T"""
    source = program(
        READS.replace("VISIBILITY", "public")
        .replace("BETWEEN", update)
        .replace("extract %old", "extract %other")
    )
    assert insitu.prove(source, search=False).verdict == "proved"


def test_a_global_is_held_by_the_functions_that_reach_it_through_calls():
    text = """
    ml_program.global private mutable @g(dense<1> : T) : T
    func.func private @inner(%t: T) {
      ml_program.global_store @g = %t : T
      return }
    func.func private @middle(%t: T) {
      call @inner(%t) : (T) -> ()
      return }
    func.func private @apart(%t: T) -> T { return %t : T }
    func.func @entry(%t: T) -> T {
      %old = ml_program.global_load @g : T
      %same = call @apart(%old) : (T) -> T
      call @middle(%t) : (T) -> ()
      return %same : T }"""
    signatures = graph_of(program(text), insitu.Options()).signatures.values()
    held = {each.op.get("sym_name"): len(each.ambient) for each in signatures}
    assert held == {"inner": 1, "middle": 1, "apart": 0, "entry": 1}
    assert results(verified(text).program, [[5, 6, 7, 8]]) == [[1, 1, 1, 1]]
